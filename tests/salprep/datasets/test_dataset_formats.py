"""The contract that every entry of `DATASET_FORMATS` must satisfy."""

import pytest
from PIL import Image

from salprep.datasets import DATASET_FORMATS, get_dataset_format, list_dataset
from salprep.errors import InputError
from salprep.io.store import open_store
from salprep.stages.ingest import ingest_dataset

# The fingerprints that the first release computes for the samples. If one changes, every store of
# that format and every run that was trained on one becomes stale.
RELEASED_FINGERPRINTS = {
    "openmic": "479ed7eda4831794",
    "split_folders": "c187d3c833e5c6a0",
    "csv": "3b83483a9050825c",
    "ren_pickles": "8b55fe7f332a6967",
    "gidaris_pickles": "ac9aad5e581371de",
    "parquet": "bbbaa26ce1bef714",
    "class_folders": "54c25587cbaae968",
}


@pytest.mark.parametrize("format_name", DATASET_FORMATS)
class TestDatasetFormatContract:
    @pytest.fixture(autouse=True)
    def images_by_label(self, format_name, write_sample):
        return write_sample(format_name)

    @pytest.fixture
    def dataset_format(self, format_name):
        return DATASET_FORMATS[format_name]

    def test_get_dataset_format_returns_registry_entry(self, dataset_directory, dataset_format):
        assert get_dataset_format(dataset_directory) is dataset_format

    def test_list_dataset_lists_each_image_once_without_decoding(
        self, dataset_directory, images_by_label, monkeypatch
    ):
        monkeypatch.setattr(Image, "open", lambda *_: pytest.fail("An image was opened."))
        entries = list(list_dataset(dataset_directory))
        image_count = sum(len(images) for images in images_by_label.values())
        assert len(entries) == image_count
        assert len({entry.path for entry in entries}) == image_count
        assert all((dataset_directory / entry.file).is_file() for entry in entries)

    def test_list_dataset_puts_each_class_in_one_split(self, dataset_directory, images_by_label):
        labels = [label for _, label in list_dataset(dataset_directory).class_keys]
        assert sorted(labels) == sorted(images_by_label)

    def test_list_dataset_uses_archives_only_if_format_reads_them(
        self, dataset_directory, dataset_format
    ):
        has_archives = any(entry.archive for entry in list_dataset(dataset_directory))
        assert has_archives == (dataset_format.iter_archive_images is not None)

    def test_list_dataset_returns_nested_splits_only_if_format_has_parts(
        self, dataset_directory, dataset_format
    ):
        splits = list_dataset(dataset_directory).splits
        if dataset_format.has_parts:
            assert {split.partition("/")[2] for split in splits} == {"train", "val"}
        else:
            assert splits == {"train", "val", "test"}

    def test_ingest_stores_pixels_and_class_of_each_image(
        self, format_name, images_by_label, assert_ingest_stores_images
    ):
        assert_ingest_stores_images(format_name, images_by_label)

    def test_ingest_of_enclosing_directory_stores_same_images(
        self, format_name, images_by_label, dataset_directory, tmp_path, assert_ingest_stores_images
    ):
        download_directory = dataset_directory.rename(tmp_path / "download")
        dataset_directory.mkdir()
        download_directory.rename(dataset_directory / "download")
        assert_ingest_stores_images(format_name, images_by_label)

    def test_ingest_saves_split_file_only_if_format_generates_split(
        self, dataset_directory, dataset_format, store_path
    ):
        ingest_dataset(dataset_directory, store_path, size=16)
        assert store_path.with_name("split.csv").exists() == dataset_format.generates_split


@pytest.mark.parametrize(("format_name", "expected_fingerprint"), RELEASED_FINGERPRINTS.items())
def test_ingest_of_sample_keeps_released_fingerprint(
    format_name, expected_fingerprint, write_sample, dataset_directory, store_path
):
    write_sample(format_name)
    ingest_dataset(dataset_directory, store_path, size=16)
    with open_store(store_path) as store:
        assert store.attrs["fingerprint"] == expected_fingerprint


def test_get_dataset_format_with_empty_directory_returns_last_entry(dataset_directory):
    assert get_dataset_format(dataset_directory) is list(DATASET_FORMATS.values())[-1]


def test_get_dataset_format_with_missing_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="missing is not a directory"):
        get_dataset_format(tmp_path / "missing")
