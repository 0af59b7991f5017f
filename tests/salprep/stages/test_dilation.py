"""Properties of mask dilation."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from salprep.stages.dilation import dilate


@pytest.fixture(scope="module", params=range(8))
def random_cases(request):
    """20 seeded pairs of a sparse noise mask of random shape, and a random radius."""
    rng = np.random.default_rng(request.param)
    cases = []
    for _ in range(20):
        shape = rng.integers(4, 90, 2)
        density = rng.random() ** 4
        mask = rng.integers(256, size=shape, dtype=np.uint8) * (rng.random(shape) < density)
        cases.append((mask, rng.uniform(0, 0.5)))
    return cases


def assert_dilations_are_nested(mask, radii):
    """Assert that dilating `mask` by each of the ascending `radii` removes no foreground pixel."""
    foregrounds = [mask > 127] + [dilate(mask, radius) > 0 for radius in radii]
    for inner, outer in pairwise(foregrounds):
        assert (inner <= outer).all()


def test_dilate_smooth_mask_with_increasing_radii_returns_nested_masks(rng):
    for _ in range(50):
        coarse_mask = rng.random(rng.integers(2, 40, 2)) ** rng.uniform(1, 99)
        mask = (255 * cv2.resize(coarse_mask, (50, 37))).astype(np.uint8)
        assert_dilations_are_nested(mask, np.sort(rng.uniform(0, 0.3, 4)))


def test_dilate_noise_mask_with_increasing_radii_returns_nested_masks(random_cases, rng):
    for mask, radius in random_cases:
        assert_dilations_are_nested(mask, [rng.uniform(0, radius), radius])


def test_dilate_with_soft_mask_returns_binary_mask(random_cases):
    for mask, radius in random_cases:
        assert set(np.unique(dilate(mask, radius))) <= {0, 255}


def test_dilate_with_lower_mask_values_returns_subset(random_cases):
    for mask, radius in random_cases:
        lower_mask = mask // 2 + mask // 4
        assert (dilate(lower_mask, radius) <= dilate(mask, radius)).all()


def test_dilate_with_horizontally_flipped_mask_returns_flipped_result(random_cases):
    for mask, radius in random_cases:
        flipped_result = dilate(np.fliplr(mask).copy(), radius)
        # Floating-point rounding can change one pixel whose blurred value is at the threshold.
        assert np.count_nonzero(np.fliplr(flipped_result) != dilate(mask, radius)) <= 1


def test_dilate_with_random_mask_adds_pixels_only_near_foreground(random_cases):
    for mask, radius in random_cases:
        foreground = mask > 127
        dilated_foreground = dilate(mask, radius) > 0
        distances = distance_transform_edt(~foreground)[dilated_foreground]
        assert dilated_foreground.any() == foreground.any()
        assert (distances <= 1.5 * radius * min(mask.shape) + 1).all()


@pytest.mark.parametrize("size", [50, 100, 400])
@pytest.mark.parametrize("radius", [0, 0.04, 0.08])
def test_dilate_with_straight_edge_moves_it_by_radius_times_size(size, radius):
    mask = np.zeros((size, size), np.uint8)
    mask[:, : size // 2] = 255
    middle_row = dilate(mask, radius)[size // 2]
    assert np.count_nonzero(middle_row) == size // 2 + round(radius * size)


@pytest.mark.parametrize("value", [0, 255])
def test_dilate_with_empty_or_full_mask_returns_it_unchanged(value):
    assert (dilate(np.full((20, 30), value, np.uint8), 0.1) == value).all()
