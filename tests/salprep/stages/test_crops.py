"""Merging shards into a saliency store."""

import h5py
import numpy as np
import pytest

from salprep.detectors import load_detector
from salprep.errors import InputError
from salprep.io.store import read_store_settings
from salprep.stages.crops import write_crops
from salprep.stages.detection import detect_shard


def test_write_crops_with_two_shards_aligns_every_row_with_image_store(store_directory):
    with (
        h5py.File(store_directory / "images.h5") as image_store,
        h5py.File(store_directory / "rbd.h5") as store,
    ):
        images = image_store["images"][:]
        np.testing.assert_array_equal(store["foregrounds"][:] + store["backgrounds"][:], images)
        np.testing.assert_array_equal(store["masks"][:], load_detector("rbd")(images))
        np.testing.assert_array_equal(store["paths"][:], image_store["paths"][:])


def test_write_crops_with_rbd_shards_records_dataset_and_detector_settings(store_directory):
    expected_settings = {"dataset": "toy", "size": 32, "detector": "rbd", "superpixels": 400}
    with h5py.File(store_directory / "rbd.h5") as store:
        assert read_store_settings(store) == expected_settings


@pytest.mark.parametrize("shard_indices", [[0], [1], [0, 0], [0, 1, 1]])
def test_write_crops_with_missing_or_repeated_shard_raises_input_error(
    store_directory, tmp_path, shard_indices
):
    shard_paths = [store_directory / f"shard{index}.h5" for index in shard_indices]
    with pytest.raises(InputError, match="do not cover each of the 240 images"):
        write_crops(store_directory / "images.h5", shard_paths, tmp_path / "saliency.h5")


def test_write_crops_with_shards_of_different_settings_raises_input_error(
    store_directory, tmp_path
):
    image_store_path = store_directory / "images.h5"
    shard_paths = [store_directory / "shard0.h5", tmp_path / "shard1.h5"]
    settings = {"superpixels": 20}
    detect_shard(
        "rbd", image_store_path, shard_paths[1], shard_index=1, shard_count=2, settings=settings
    )
    with pytest.raises(InputError, match="different detectors or settings"):
        write_crops(image_store_path, shard_paths, tmp_path / "saliency.h5")
