"""The enlargement of a saliency map along the edges of its photo."""

import cv2
import numpy as np
import pytest

from salprep.detectors.upsampling import upsample_map
from salprep.io.transforms import resize_image


def test_upsample_map_with_blurred_map_recovers_edge_between_equally_bright_colors():
    y, x = np.mgrid[:300, :500]
    is_object = np.hypot(y - 140, x - 270) + 5 * np.sin(x / 3) < 90
    image = np.where(is_object[..., None], (200, 60, 60), (60, 130, 70)).astype(np.uint8)
    small_map = cv2.GaussianBlur(resize_image(is_object * np.uint8(255), 64, 64), (0, 0), 0.7)

    guided_errors = (upsample_map(small_map, image) > 127) != is_object
    bilinear_errors = (resize_image(small_map, 300, 500) > 127) != is_object

    assert guided_errors.sum() < bilinear_errors.sum() / 10


@pytest.mark.parametrize("level", [0, 1, 100, 128, 254, 255])
@pytest.mark.parametrize("shape", [(90, 70), (1, 200), (200, 3)], ids=str)
def test_upsample_map_with_constant_map_preserves_level(rng, shape, level):
    image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    actual = upsample_map(np.full((32, 32), level, np.uint8), image)
    assert np.array_equal(actual, np.full(shape, level))


@pytest.mark.parametrize("shape", [(84, 84), (128, 128), (20, 128)], ids=str)
def test_upsample_map_with_image_no_larger_than_map_only_resizes(rng, shape):
    saliency_map = rng.integers(256, size=(128, 128), dtype=np.uint8)
    image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    assert np.array_equal(upsample_map(saliency_map, image), resize_image(saliency_map, *shape))
