"""Splitting images into foregrounds and backgrounds, and resizing images."""

import numpy as np
import pytest

from salprep.io.transforms import resize_image, split_image

# Together, these cover every combination of a pixel value and a mask value.
PIXEL_VALUES, MASK_VALUES = np.mgrid[:256, :256].astype(np.uint8)
IMAGE = np.dstack([PIXEL_VALUES] * 3)


def test_split_image_for_all_values_returns_crops_that_sum_to_image():
    foreground, background = split_image(IMAGE, MASK_VALUES)
    np.testing.assert_array_equal(foreground.astype(int) + background, IMAGE)


def test_split_image_for_all_values_rounds_foreground_to_nearest_integer():
    foreground, _ = split_image(IMAGE, MASK_VALUES)
    np.testing.assert_array_equal(foreground[..., 0], np.rint(PIXEL_VALUES * (MASK_VALUES / 255)))


@pytest.mark.parametrize("height", [100, 20], ids=["smaller_area", "larger_area"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)], ids=["wide", "tall"])
def test_resize_image_with_one_shrinking_axis_averages_fine_stripes(height, axes):
    stripes = np.tile(np.array([0, 255], np.uint8), (height, 500)).transpose(axes)
    resized = resize_image(stripes, 224, 224)
    assert resized.shape == (224, 224)
    assert np.abs(resized - 127.5).max() < 16
