"""The refinement of noisy labels."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from salprep.detectors.learned.refinement import LabelRefiner
from salprep.io.transforms import resize_image

IMAGE_COUNT = 48


def stack_resized_arrays(arrays):
    """Resize each of `arrays` to 64×64 pixels, and stack the results into one tensor."""
    return torch.from_numpy(np.stack([resize_image(array, 64, 64) for array in arrays]))


@pytest.fixture
def examples(generate_examples):
    """`IMAGE_COUNT` demo images, and their masks."""
    return generate_examples(IMAGE_COUNT)


@pytest.fixture
def masks(examples):
    """The (count, 1, 64, 64) ground-truth masks, from 0 to 1."""
    _, masks = examples
    return stack_resized_arrays(masks)[:, None].float()


@pytest.fixture
def refiner(examples, masks):
    """A refiner whose noisy patch features separate the object from the background."""
    images, _ = examples
    object_fractions = F.avg_pool2d(masks, 4).permute(0, 2, 3, 1)
    features = torch.randn(IMAGE_COUNT, 16, 16, 8) / 4 + object_fractions
    return LabelRefiner(
        stack_resized_arrays(images).permute(0, 3, 1, 2), features - features.mean()
    )


@pytest.fixture
def incomplete_labels(masks):
    """Two uint8 labels per image. Each label omits a random half of the object."""
    is_block_kept = torch.rand(IMAGE_COUNT, 2, 8, 8) > 0.5
    return (255 * masks * F.interpolate(is_block_kept.float(), 64)).byte()


def compute_label_error(labels, masks):
    """Return the mean absolute error of the uint8 `labels` against `masks`, from 0 to 1."""
    return (labels / 255 - masks).abs().mean()


def test_refine_with_head_halves_error_of_incomplete_labels(refiner, incomplete_labels, masks):
    refined_labels = refiner.refine_with_head(incomplete_labels, round_count=2)
    initial_error = compute_label_error(incomplete_labels, masks)
    assert compute_label_error(refined_labels, masks) < initial_error / 2


def test_refine_with_predictions_halves_error_of_incomplete_labels(
    refiner, incomplete_labels, masks
):
    refined_labels = refiner.refine_with_predictions(incomplete_labels, 0.1 + 0.8 * masks)
    initial_error = compute_label_error(incomplete_labels, masks)
    assert compute_label_error(refined_labels, masks) < initial_error / 2
