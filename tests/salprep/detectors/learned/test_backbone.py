"""timm models as backbones, with their batch normalisation folded."""

import pytest
import torch

from salprep.detectors.learned.mnl import Mnl
from salprep.detectors.learned.rfcn import Rfcn
from salprep.errors import InputError
from salprep.learning.timm_models import create_timm_model

MODEL_NAMES = [
    "mobilenetv3_small_050",
    "tf_mobilenetv3_small_075",
    "test_resnet",
    "repvit_m0_9",
    "test_convnext",
    "test_vit",
    "swin_tiny_patch4_window7_224",
]


@pytest.mark.usefixtures("rng")
@pytest.mark.parametrize("model_name", MODEL_NAMES)
@torch.no_grad()
def test_backbone_with_extra_channel_preserves_pretrained_features_and_fits_decoder(model_name):
    network = Rfcn(model_name, 96, passes=2, pretrained=True)
    original_model = create_timm_model(model_name, True, 96, features_only=True).eval()
    images, priors = torch.randn(2, 3, 96, 96), torch.rand(2, 1, 96, 96)

    expected = original_model(images)[-1]
    if model_name.startswith("swin"):
        expected = expected.permute(0, 3, 1, 2)  # Swin returns the channels last.
    actual = network.backbone(torch.cat([images, priors], dim=1))[0]
    assert (actual - expected).norm() < 1e-4 * expected.norm()

    logits = network(torch.rand(1, 4, 64, 64))[-1]
    assert logits.shape[:2] == (1, 1)
    assert logits.isfinite().all()


def test_backbone_with_unknown_model_name_raises_input_error():
    with pytest.raises(InputError, match="resnet1000"):
        Mnl("resnet1000", 64, pretrained=False)


def test_backbone_with_too_small_input_size_raises_input_error():
    with pytest.raises(InputError, match="inception_v3 does not support inputs of 64×64"):
        Mnl("inception_v3", 64, pretrained=False)
