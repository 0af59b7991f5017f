"""Random crops and flips of images and masks."""

import numpy as np
import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.method import Architecture
from salnet_train.config.protocol import Subset
from salnet_train.data.augmentation import augment_batch, sample_crop_parameters, split_images
from salnet_train.data.reader import Batch, StoreReader
from salnet_train.models.femn import Femn


@pytest.fixture
def reader(store_directory):
    with StoreReader(store_directory / "rbd.h5", Subset("train"), torch.device("cpu")) as reader:
        yield reader


@pytest.fixture
def femn(reader):
    femn = Femn(Architecture(), Backend())
    femn.mean, femn.std = reader.compute_pixel_statistics()
    return femn


def test_augment_batch_with_full_crop_returns_image_or_its_flip(reader, femn, rng):
    batch = reader.read_batch(np.arange(12))
    crop_parameters = torch.from_numpy(sample_crop_parameters(rng, 12, min_area=1))
    is_flipped = (crop_parameters[:, 0] < 0).view(12, 1, 1, 1)
    assert 0 < is_flipped.sum() < 12
    flipped_batch = Batch(*(torch.where(is_flipped, tensor.flip(2), tensor) for tensor in batch))
    images, masks = augment_batch(batch, crop_parameters, 32, femn.mean, femn.std)
    actual = split_images(images, images, masks)
    torch.testing.assert_close(actual, femn.standardize_crops(*flipped_batch), atol=0.02, rtol=0)


def test_augment_batch_crops_same_window_of_image_and_mask(reader, femn):
    batch = reader.read_batch(np.arange(2))
    top_right_parameters = torch.tensor([[0.5, 0.5, 0.5, -0.5]] * 2)
    top_right_batch = Batch(*(tensor[:, :16, 16:] for tensor in batch))
    images, masks = augment_batch(batch, top_right_parameters, 16, femn.mean, femn.std)
    actual = split_images(images, images, masks)
    torch.testing.assert_close(actual, femn.standardize_crops(*top_right_batch), atol=0.02, rtol=0)


def test_sample_crop_parameters_stays_inside_image(rng):
    half_sides, centers = np.hsplit(sample_crop_parameters(rng, 2000, min_area=0.3), 2)
    assert (np.abs(half_sides) + np.abs(centers)).max() <= 1 + 1e-6


def test_sample_crop_parameters_covers_areas_from_min_area_to_one(rng):
    areas = np.abs(sample_crop_parameters(rng, 2000, min_area=0.3)[:, :2]).prod(1)
    assert 0.3 - 1e-6 <= areas.min() < 0.32
    assert areas.max() > 0.95
