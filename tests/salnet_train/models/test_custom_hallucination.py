"""A user's hallucination function."""

import re

import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.models.custom_hallucination import apply_custom_hallucination
from salnet_train.models.femn import Crops, Femn
from salnet_train.models.hallucination import Hallucination
from salnet_train.models.mixer import Mixer
from salprep.errors import InputError


@torch.no_grad()
def test_custom_hallucination_with_mirrors_receives_each_view_as_square_map(write_plugin):
    write_plugin("""
        def hallucinate(mix, foregrounds, backgrounds):
            return mix(foregrounds + backgrounds.transpose(2, 3))
    """)
    method = Method(function="user_plugin:hallucinate")
    femn = Femn(method.architecture, Backend(torch.float64), mirrors=True).double().eval()
    crops = torch.randn(2, 4, 20, 20, 3).double()
    episode_shape = 1, 2, 2
    encoded = femn.encode_crops(Crops(*crops))
    result = Hallucination(femn, method, pool_each_pair=True).compute_prototypes(
        encoded.foregrounds.unflatten(0, episode_shape),
        encoded.candidate_backgrounds.unflatten(1, episode_shape),
    )

    femn.mirrors = False
    view_maps = []
    for view_crops in crops, crops.flip(3):
        view = femn.encode_crops(Crops(*view_crops))
        transposed_backgrounds = view.candidate_backgrounds[0].transpose(1, 2)
        view_maps.append(femn.mixer(view.foregrounds + transposed_backgrounds))
    descriptors = femn.pooling(torch.cat(view_maps, 1))
    torch.testing.assert_close(result.prototypes, descriptors.unflatten(0, episode_shape).mean(2))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("mix(foregrounds[..., :4])", "[..., 3, 3, 8], but it passed [2, 1, 3, 3, 4]"),
        ("mix(foregrounds)[0]", "[2, n, 3, 3, 8], but it returned the shape [1, 3, 3, 8]"),
        ("None", "[2, n, 3, 3, 8], but it returned the shape []"),
    ],
)
def test_custom_hallucination_with_wrong_shape_raises_with_both_shapes(
    write_plugin, expression, message
):
    write_plugin(f"def hallucinate(mix, foregrounds, backgrounds): return {expression}")
    maps = torch.rand(2, 1, 3, 3, 8)
    with pytest.raises(InputError, match=re.escape(message)):
        apply_custom_hallucination("user_plugin:hallucinate", Mixer(8), maps, maps)
