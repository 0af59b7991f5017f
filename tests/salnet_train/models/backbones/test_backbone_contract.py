"""The contract that every entry of BACKBONES must meet."""

from copy import deepcopy

import pytest
import torch

from salnet_train.backends.base import Backend, set_backend
from salnet_train.backends.selection import select_backend
from salnet_train.config.registries import BACKBONES
from salnet_train.models.components import create_backbone
from salnet_train.training.optimizer import select_muon_parameters

MAX_ERROR_PER_CONVOLUTION = 2.5e-6  # The rounding errors of Winograd's algorithm accumulate.


@pytest.fixture(params=BACKBONES.entries)
def backbone(request):
    return create_backbone(request.param)


def copy_with_backend(backbone, backend):
    backbone = deepcopy(backbone).to(backend.dtype)
    set_backend(backbone, backend)
    return backbone


def create_images(count, size, dtype=torch.float32):
    """Return (count, 3, size, size) images that are channels-last in memory, as FEMN's are."""
    return torch.randn(count, size, size, 3, dtype=dtype).movedim(3, 1)


@pytest.mark.parametrize("size", [32, 45, 84])
def test_backbone_returns_square_maps_with_declared_channel_count(backbone, size):
    maps = backbone(create_images(2, size))
    side = maps.shape[2]
    assert maps.shape == (2, backbone.out_channels, side, side)
    assert maps.isfinite().all()


def test_backbone_gives_every_parameter_a_gradient(backbone):
    backbone(create_images(3, 32)).square().mean().backward()
    for name, parameter in backbone.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert parameter.grad.any(), name


def test_backbone_has_filters_that_muon_updates(backbone):
    assert select_muon_parameters(backbone)


def test_backbone_in_evaluation_mode_is_independent_of_chunking(backbone):
    images = create_images(5, 32)
    backbone.eval()
    actual = torch.cat([backbone(chunk) for chunk in images.split([1, 4])])
    torch.testing.assert_close(actual, backbone(images))


def test_backbone_with_optimized_backend_matches_reference_gradients(
    backbone, compute_relative_error
):
    images = create_images(3, 32, torch.float64)

    def compute_gradients(optimized):
        network = copy_with_backend(backbone, Backend(torch.float64, optimized))
        network(images).square().mean().backward()
        return [parameter.grad for parameter in network.parameters()]

    actual, expected = compute_gradients(optimized=True), compute_gradients(optimized=False)
    assert compute_relative_error(actual, expected) < 1e-9


@pytest.mark.parametrize("size", [32, 45])
@pytest.mark.parametrize("training", [False, True])
@torch.no_grad()
def test_backbone_with_fused_kernels_matches_reference_maps(
    backbone, compute_relative_error, size, training
):
    images = create_images(3, size)
    backbone.train(training)
    fused_backbone = copy_with_backend(backbone, select_backend(images.device, torch.float32))
    convolution_count = sum(weight.shape[2:] == (3, 3) for weight in backbone.parameters())
    max_error = MAX_ERROR_PER_CONVOLUTION * convolution_count
    assert compute_relative_error([fused_backbone(images)], [backbone(images)]) < max_error
