"""The functions `salnet.detect` and `salnet.dilate`, as a user's program calls them."""

import numpy as np
import pytest
from PIL import Image

import salnet


@pytest.fixture
def photo_path(demo_directory):
    return min(demo_directory.glob("test/*/*"))


def test_detect_returns_same_map_for_path_string_image_and_array(photo_path):
    with Image.open(photo_path) as image:
        photos = [photo_path, str(photo_path), image, np.asarray(image)]
        first_map, *other_maps = salnet.detect(photos, "rbd")
        assert first_map.shape == (image.height, image.width)
    np.testing.assert_array_equal(other_maps, [first_map] * 3)


def test_detect_with_float_array_raises_input_error():
    with pytest.raises(salnet.InputError, match="uint8 RGB"):
        salnet.detect([np.zeros((8, 8, 3))], "rbd")


def test_dilate_with_detected_map_enlarges_foreground(photo_path):
    (saliency_map,) = salnet.detect([photo_path], "rbd")
    dilated_mask = salnet.dilate(saliency_map, 0.05)
    assert np.count_nonzero(dilated_mask) > np.count_nonzero(saliency_map > 127) > 0


@pytest.mark.parametrize("dtype", [bool, float])
def test_dilate_with_other_dtype_than_uint8_raises_input_error(dtype):
    with pytest.raises(salnet.InputError, match="Expected mask to be a uint8 array"):
        salnet.dilate(np.ones((8, 8), dtype), 0.1)


def test_dilate_with_radius_in_pixels_raises_input_error():
    with pytest.raises(salnet.InputError, match=r"Expected radius to be from 0 to 0\.5"):
        salnet.dilate(np.ones((8, 8), np.uint8), 4)
