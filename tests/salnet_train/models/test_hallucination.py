"""Hallucination, compared with a loop over all pairs."""

from itertools import product

import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.models.femn import Femn
from salnet_train.models.hallucination import Hallucination

EPISODE_COUNT, WAY, SHOT = 2, 2, 3
MAP_SHAPE = 3, 3, 64

# With these methods, most pairs have a negligible weight and are not mixed.
SPARSE_METHODS = {
    "soft_prior": Method(mixing="inter", alpha=62),
    "hard_prior": Method(mixing="inter", alpha=1, tau=0.925, dilated=True),
    "each_pair": Method(mixing="intra", alpha=200, score_each_pair=True),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Reduce the chunk size, so that the pairs of one episode span several chunks."""
    monkeypatch.setattr("salnet_train.models.mixer.MAX_PAIRS_PER_CHUNK", 40)
    monkeypatch.setattr("salnet_train.models.hallucination.MAX_PAIRS_PER_CHUNK", 7)


def create_inputs(method):
    """Return a FEMN in evaluation mode, and random encoded foregrounds and backgrounds."""
    femn = Femn(method.architecture, Backend(optimized=True)).eval().requires_grad_(False)
    variant_count = 2 if method.dilated else 1
    foregrounds = torch.rand(EPISODE_COUNT, WAY, SHOT, *MAP_SHAPE)
    backgrounds = torch.rand(variant_count, EPISODE_COUNT, WAY, SHOT, *MAP_SHAPE)
    return femn, foregrounds, backgrounds


def compute_expected_prototypes(femn, method, pool_each_pair, foregrounds, backgrounds):
    """Apply Eq. 8 to 11 to one pair at a time."""
    foregrounds, backgrounds = foregrounds.flatten(1, 2), backgrounds.flatten(2, 3)
    prototype_count = WAY * SHOT if method.score_each_pair else WAY
    map_sums = torch.zeros(EPISODE_COUNT, prototype_count, *MAP_SHAPE)
    descriptor_sums = torch.zeros(EPISODE_COUNT, prototype_count, 64, 64)
    weight_sums = torch.zeros(EPISODE_COUNT, prototype_count, 1, 1)
    image_indices = range(WAY * SHOT)
    for variant, episode, foreground_index, background_index in product(
        backgrounds, range(EPISODE_COUNT), image_indices, image_indices
    ):
        class_index = foreground_index // SHOT
        if method.mixing == "none" and background_index != foreground_index:
            continue
        if method.mixing == "intra" and background_index // SHOT != class_index:
            continue
        background = variant[episode, background_index]
        distance = (variant[episode, foreground_index] - background).square().mean()
        prior = 2 * torch.sigmoid(-method.alpha * distance)
        weight = prior > method.tau if method.tau else prior
        mixed_map = femn.mixer((foregrounds[episode, foreground_index] + background)[None])[0]
        prototype_index = foreground_index if method.score_each_pair else class_index
        map_sums[episode, prototype_index] += weight * mixed_map
        descriptor_sums[episode, prototype_index] += weight * femn.pooling(mixed_map)
        weight_sums[episode, prototype_index] += weight
    return descriptor_sums / weight_sums if pool_each_pair else femn.pooling(map_sums)


@pytest.mark.parametrize("pool_each_pair", [False, True])
def test_compute_prototypes_matches_weighted_sum_of_pairs(segmented_method, pool_each_pair):
    femn, *maps = create_inputs(segmented_method)
    result = Hallucination(femn, segmented_method, pool_each_pair).compute_prototypes(*maps)
    expected = compute_expected_prototypes(femn, segmented_method, pool_each_pair, *maps)
    torch.testing.assert_close(result.prototypes, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("pool_each_pair", [False, True])
def test_compute_prototypes_returns_real_pairs_unless_dilated(segmented_method, pool_each_pair):
    femn, foregrounds, backgrounds = create_inputs(segmented_method)
    hallucination = Hallucination(femn, segmented_method, pool_each_pair)
    actual = hallucination.compute_prototypes(foregrounds, backgrounds).real_pairs
    summed_maps = (foregrounds + backgrounds[0]).flatten(0, 2)
    expected = None if segmented_method.dilated else femn.mixer(summed_maps)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("method", SPARSE_METHODS.values(), ids=SPARSE_METHODS)
@pytest.mark.parametrize("pool_each_pair", [False, True])
def test_compute_prototypes_with_negligible_pairs_skipped_matches_weighted_sum(
    method, pool_each_pair
):
    femn, *maps = create_inputs(method)
    result = Hallucination(femn, method, pool_each_pair).compute_prototypes(*maps)
    expected = compute_expected_prototypes(femn, method, pool_each_pair, *maps)
    torch.testing.assert_close(result.prototypes, expected, rtol=1e-4, atol=1e-4)
    assert result.real_pairs is None


@pytest.mark.parametrize("alpha", [0, 1, 62])
def test_compute_prototypes_with_grid_pooling_is_independent_of_pool_each_pair(alpha):
    """Grid pooling is linear, so pooling a weighted mean equals the weighted mean of poolings."""
    method = Method(mixing="inter", alpha=alpha, pooling="grid", head="protonet")
    femn, *maps = create_inputs(method)
    actual = Hallucination(femn, method, pool_each_pair=False).compute_prototypes(*maps)
    expected = Hallucination(femn, method, pool_each_pair=True).compute_prototypes(*maps)
    torch.testing.assert_close(actual.prototypes, expected.prototypes)
