"""FEMN's standardization and encoding."""

import torch
from torch import nn

from salnet_train.backends.base import Backend
from salnet_train.config.method import Architecture
from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader
from salnet_train.models.femn import Crops, Femn


def test_standardize_crops_equals_standardizing_before_masking(store_directory, rng):
    femn = Femn(Architecture(), Backend())
    dilated_paths = [store_directory / "r1.h5", store_directory / "r2.h5"]
    device = torch.device("cpu")
    with StoreReader(store_directory / "rbd.h5", Subset("train"), device, dilated_paths) as reader:
        femn.mean, femn.std = reader.compute_pixel_statistics()
        batch = reader.read_batch(rng.permutation(len(reader)))
    images = (batch.images - femn.mean) / femn.std
    assert images.mean().abs() < 1e-3
    assert (images.std() - 1).abs() < 1e-3

    masks = batch.masks.movedim(-1, 0)[..., None] / 255
    expected = Crops(images * masks[0], images * (1 - masks[0]), images * (1 - masks[1:]))
    max_rounding_error = 0.51 / femn.std.min().item()  # A store rounds its crops to integers.
    actual = femn.standardize_crops(*batch)
    torch.testing.assert_close(actual, expected, atol=max_rounding_error, rtol=0)


def test_shared_encoder_has_same_statistics_in_training_and_evaluation():
    femn = Femn(Architecture(shared_encoder=True), Backend())
    crops = Crops(torch.randn(8, 24, 24, 3), 3 + torch.randn(8, 24, 24, 3) / 9)
    for module in femn.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    expected = femn.encode_crops(crops).summed_maps
    actual = femn.eval().encode_crops(crops).summed_maps
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0.01)


def test_femn_with_mirrors_in_training_mode_encodes_one_view():
    femn = Femn(Architecture(), Backend(), mirrors=True)
    assert femn(Crops(*torch.randn(2, 2, 20, 20, 3))).shape == (2, 3, 3, 64)
