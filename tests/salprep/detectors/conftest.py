"""Fixtures for the tests of the detectors."""

import numpy as np
import pytest

from salprep.datasets.demo import generate_demo_image

DEMO_CLASS_COUNT = 40


@pytest.fixture
def generate_examples(rng):
    """A function that returns `count` demo images, and their masks with values from 0 to 1."""

    def generate_images_and_masks(count):
        examples = [generate_demo_image(index % DEMO_CLASS_COUNT, rng) for index in range(count)]
        images, masks = zip(*examples, strict=True)
        return list(images), np.stack(masks)

    return generate_images_and_masks
