"""Tests of the `class_folders` format."""

import pytest

from salprep.datasets import get_dataset_format, list_dataset
from salprep.errors import InputError
from salprep.stages.ingest import ingest_dataset

LABEL = "n01532829"


@pytest.fixture(autouse=True)
def images_by_label(write_sample):
    return write_sample("class_folders")


def create_empty_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def test_get_dataset_format_with_class_named_train_returns_class_folders(dataset_directory):
    (dataset_directory / LABEL).rename(dataset_directory / "train")
    assert get_dataset_format(dataset_directory).name == "class_folders"


@pytest.mark.parametrize(
    "relative_path",
    [
        ".DS_Store",
        f"{LABEL}/._x.jpg",
        f"{LABEL}/Thumbs.db",
        f"__MACOSX/{LABEL}/x.jpg",
        "raw/a.cr2",
        "train/.ipynb_checkpoints/x.jpg",
    ],
)
def test_list_dataset_with_unrelated_file_ignores_it(dataset_directory, relative_path):
    expected_entries = list(list_dataset(dataset_directory))
    create_empty_file(dataset_directory / relative_path)
    assert list(list_dataset(dataset_directory)) == expected_entries


def test_ingest_with_non_image_file_outside_classes_reports_it(dataset_directory, store_path):
    create_empty_file(dataset_directory / "raw/a.cr2")
    report_lines = ingest_dataset(dataset_directory, store_path, size=16)
    expected_line = f"Skipped 1 non-image file with the suffix '.cr2' in {dataset_directory}."
    assert expected_line in report_lines


def test_ingest_with_unreadable_image_saves_no_split_file(dataset_directory, assert_ingest_fails):
    create_empty_file(dataset_directory / LABEL / "empty.jpg")
    assert_ingest_fails(r"empty\.jpg")


def test_list_dataset_with_consistent_metadata_csv_uses_class_directories(dataset_directory):
    expected_entries = list(list_dataset(dataset_directory))
    (dataset_directory / "metadata.csv").write_text(f"filename,label\n{LABEL}/{LABEL}_0.png,7\n")
    assert list(list_dataset(dataset_directory)) == expected_entries


def test_list_dataset_with_classes_named_like_alternative_splits_lists_them(
    dataset_directory, create_files
):
    create_files("train/a.jpg", "base/a.jpg", "novel/a.jpg", "training/2024/a.jpg")
    labels = {label for _, label in list_dataset(dataset_directory).class_keys}
    assert labels >= {"train", "base", "novel", "training", LABEL}


def test_list_dataset_with_single_class_directory_raises_input_error(dataset_directory):
    with pytest.raises(InputError, match=rf"{LABEL}_0\.png is not in a class directory"):
        list_dataset(dataset_directory / LABEL)
