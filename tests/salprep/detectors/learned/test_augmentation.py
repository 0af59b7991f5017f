"""The augmentation of a detector's training images."""

import pytest
import torch
from torch.nn import functional as F

from salprep.detectors.learned.augmentation import apply_affine_transforms, sample_affine_transforms


@pytest.mark.usefixtures("rng")
def test_apply_affine_transforms_keeps_tensors_of_different_sizes_aligned():
    coordinates = torch.linspace(0, 1, 64)
    gradient_image = torch.stack(torch.meshgrid(coordinates, coordinates, indexing="ij"))
    images = gradient_image.expand(8, -1, -1, -1)
    transforms = sample_affine_transforms(8, images.device)
    expected = F.avg_pool2d(apply_affine_transforms(images, transforms, 48), 2)
    actual = apply_affine_transforms(F.avg_pool2d(images, 2), transforms, 24)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.02)
