"""Fixtures for the tests of the classical detectors."""

import pytest

from salprep.datasets.demo import generate_demo_image
from salprep.detectors.classical.superpixels import SuperpixelGraph
from salprep.io.transforms import resize_image


@pytest.fixture
def image(rng):
    """A demo image that is 150 pixels high and 200 wide."""
    demo_image, _ = generate_demo_image(3, rng)
    return resize_image(demo_image, 150, 200)


@pytest.fixture
def graph(image):
    """The superpixel graph of `image`."""
    return SuperpixelGraph(image)
