"""Tests of the ingest stage. The tests of each dataset format are in tests/salprep/datasets."""

import shutil

import numpy as np
import pytest

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.io.store import open_store
from salprep.stages.detection import detect_shard
from salprep.stages.ingest import ingest_dataset


@pytest.fixture
def dataset_directory(demo_directory, tmp_path):
    """A copy of the demo dataset that a test may modify."""
    return shutil.copytree(demo_directory, tmp_path / "toy")


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "results/images.h5"


def test_ingest_stores_each_file_with_its_class_and_split(demo_directory, store_path):
    ingest_dataset(demo_directory, store_path, size=64)
    with open_store(store_path, "images") as store:
        paths = store["paths"].asstr()[:]
        splits = store["splits"].asstr()[:]
        labels = store["classes"].asstr()[:][store["labels"]]
        assert len(paths) == 240
        assert store.attrs["source_size"] == "64x64"
        for row_index, path in enumerate(paths):
            assert path.startswith(f"{splits[row_index]}/{labels[row_index]}/")
            assert np.array_equal(store["images"][row_index], read_image(demo_directory / path))


def test_ingest_records_format_name_that_derived_stores_inherit(
    demo_directory, store_path, tmp_path
):
    ingest_dataset(demo_directory, store_path, size=16)
    detect_shard("rbd", store_path, tmp_path / "shard.h5", shard_index=0, shard_count=240)
    with open_store(tmp_path / "shard.h5") as shard:
        assert shard.attrs["form"] == "split_folders"


def test_ingest_with_unreadable_images_lists_all_and_writes_no_store(dataset_directory, store_path):
    (dataset_directory / "train/plain_red/empty.jpg").touch()
    (dataset_directory / "test/striped_red/broken_link.jpg").symlink_to("missing.jpg")
    with pytest.raises(InputError, match=r"(?s)empty\.jpg.*broken_link\.jpg"):
        ingest_dataset(dataset_directory, store_path)
    assert list(store_path.parent.iterdir()) == []


def test_ingest_reports_non_image_files_and_cross_split_duplicates(dataset_directory, store_path):
    (dataset_directory / "val/raw.cr2").touch()
    shutil.copy(
        dataset_directory / "train/plain_red/000.png",
        dataset_directory / "test/striped_red/copy.png",
    )
    assert ingest_dataset(dataset_directory, store_path, size=16) == [
        "Dataset format: split_folders",
        "The train split has 132 images of 22 classes.",
        "The val split has 54 images of 9 classes.",
        "The test split has 55 images of 9 classes.",
        f"Skipped 1 non-image file with the suffix '.cr2' in {dataset_directory / 'val'}.",
        (
            "These images are identical but in different splits: "
            "train/plain_red/000.png, test/striped_red/copy.png"
        ),
    ]
