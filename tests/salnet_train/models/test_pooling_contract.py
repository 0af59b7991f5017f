"""The contract that every entry of POOLINGS must meet. A pooling does not use the backend."""

import pytest
import torch

from salnet_train.config.registries import POOLINGS
from salnet_train.models.components import create_pooling

MAP_SIDE = 5

pytestmark = pytest.mark.parametrize("channel_count", [8, 13, 64])


@pytest.fixture(params=POOLINGS.entries)
def pooling(request, channel_count):
    return create_pooling(request.param, channel_count)


def create_maps(batch_shape, channel_count, view_count=1):
    return torch.rand(*batch_shape, view_count * MAP_SIDE, MAP_SIDE, channel_count)


@pytest.mark.parametrize("batch_shape", [(3,), (2, 3)], ids=str)
@pytest.mark.parametrize("view_count", [1, 2])
def test_pooling_returns_its_descriptor_shape(pooling, channel_count, batch_shape, view_count):
    descriptors = pooling(create_maps(batch_shape, channel_count, view_count))
    expected_shape = *batch_shape, *pooling.descriptor_shape
    for actual_length, expected_length in zip(descriptors.shape, expected_shape, strict=True):
        assert expected_length in (actual_length, -1)


def test_compute_embeddings_returns_vectors_of_embedding_size(pooling, channel_count):
    embeddings = pooling.compute_embeddings(create_maps([3], channel_count))
    assert embeddings.shape == (3, pooling.embedding_size)


def test_pooling_propagates_gradients_to_every_map(pooling, channel_count):
    maps = create_maps([3], channel_count).requires_grad_()
    pooling(maps).square().sum().backward()
    assert maps.grad.isfinite().all()
    assert maps.grad.flatten(1).any(1).all()


def test_pooling_of_all_zero_maps_has_finite_values_and_gradients(pooling, channel_count):
    maps = torch.zeros_like(create_maps([2], channel_count), requires_grad=True)
    descriptors = pooling(maps)
    descriptors.sum().backward()
    assert descriptors.isfinite().all()
    assert maps.grad.isfinite().all()


def test_pooling_in_evaluation_mode_is_independent_of_chunking(pooling, channel_count):
    maps = create_maps([5], channel_count, view_count=2)
    pooling.eval()
    actual = torch.cat([pooling(chunk) for chunk in maps.split([1, 4])])
    torch.testing.assert_close(actual, pooling(maps))


def test_pooling_gives_equal_results_for_channels_first_and_channels_last(pooling, channel_count):
    channels_last = create_maps([3], channel_count)
    channels_first = channels_last.movedim(3, 1).contiguous().movedim(1, 3)
    torch.testing.assert_close(pooling(channels_last), pooling(channels_first))


def test_pooling_of_bfloat16_maps_adds_no_rounding_error(pooling, channel_count):
    maps = create_maps([3], channel_count).bfloat16()
    torch.testing.assert_close(pooling(maps).float(), pooling(maps.float()))
