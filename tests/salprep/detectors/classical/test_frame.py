"""The detection of a frame around a photo."""

import numpy as np
import pytest

from salprep.detectors import load_detector
from salprep.detectors.classical.frame import measure_frame


@pytest.fixture
def framed_image(image):
    """`image` inside a black frame that is 8 pixels wide."""
    return np.pad(image, ((8, 8), (8, 8), (0, 0)))


def test_measure_frame_with_black_frame_returns_frame_width(framed_image):
    assert all(8 <= width <= 10 for width in measure_frame(framed_image))


def test_measure_frame_with_one_straight_edge_returns_zero_widths(image):
    image[:10] = 0
    assert measure_frame(image) == (0, 0, 0, 0)


def test_rbd_on_framed_image_returns_padded_map_of_unframed_image(image, framed_image):
    unframed_map, framed_map = load_detector("rbd")([image, framed_image])
    assert not framed_map[:8].any()
    assert np.corrcoef(framed_map[8:-8, 8:-8].ravel(), unframed_map.ravel())[0, 1] > 0.9
