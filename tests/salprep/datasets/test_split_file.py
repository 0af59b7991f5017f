"""Tests of how a generated split is saved and read back."""

import shutil

import numpy as np
import pytest

from salprep.datasets import list_dataset
from salprep.datasets.split_file import read_split
from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.io.store import open_store
from salprep.stages.ingest import ingest_dataset

# The first four are CSV edge cases: a split's name, quotes, a trailing space and leading zeros.
LABELS = ["train", 'cafe\u0301, "red"', "two words ", "007"]
LABELS += [f"class{index}" for index in range(10)]


def write_class_images(class_directory, image_count):
    for index in range(image_count):
        pixels = np.full((8, 9 + index, 3), index, np.uint8)
        write_image(class_directory / f"IMG {index}.JPG", pixels)


def ingest_and_read_splits(dataset_directory, store_path):
    """Ingest `dataset_directory`, and return the stored split of each class."""
    ingest_dataset(dataset_directory, store_path, size=16)
    with open_store(store_path) as store:
        assert store.attrs["form"] == "class_folders"
        labels = store["classes"].asstr()[:][store["labels"]]
        return dict(zip(labels, store["splits"].asstr(), strict=True))


@pytest.fixture
def dataset_directory(dataset_directory):
    """A dataset with one directory for each of `LABELS`."""
    for index, label in enumerate(LABELS):
        write_class_images(dataset_directory / label, image_count=1 + index % 3)
    return dataset_directory


@pytest.fixture
def split_file(store_path):
    """The default path of the split file. Its directory exists."""
    store_path.parent.mkdir(parents=True)
    return store_path.with_name("split.csv")


def test_ingest_saves_split_next_to_store_and_leaves_dataset_unchanged(
    dataset_directory, store_path
):
    original_paths = sorted(dataset_directory.rglob("*"))
    assert len(ingest_and_read_splits(dataset_directory, store_path)) == len(LABELS)
    assert sorted(dataset_directory.rglob("*")) == original_paths
    assert sorted(path.name for path in store_path.parent.iterdir()) == ["images.h5", "split.csv"]


def test_ingest_after_adding_classes_keeps_saved_splits(dataset_directory, store_path):
    original_splits = ingest_and_read_splits(dataset_directory, store_path)

    for label in ("train", "007", "new", "newer"):
        write_class_images(dataset_directory / label, image_count=5)
    other_size_store_path = store_path.parent / "size32/images.h5"
    updated_splits = ingest_and_read_splits(dataset_directory, other_size_store_path)
    final_splits = ingest_and_read_splits(dataset_directory, store_path)

    assert final_splits == updated_splits
    assert final_splits.items() >= original_splits.items()
    # A newly generated split differs, which shows that the splits came from the split file.
    regenerated_splits = {entry.label: entry.split for entry in list_dataset(dataset_directory)}
    assert final_splits != regenerated_splits


def test_ingest_after_removing_class_fails_until_row_is_deleted(
    dataset_directory, store_path, split_file
):
    expected_splits = ingest_and_read_splits(dataset_directory, store_path)
    shutil.rmtree(dataset_directory / "class0")
    with pytest.raises(InputError, match=r"(?s)'class0' in the split.*delete its row"):
        ingest_dataset(dataset_directory, store_path, size=16)

    row = f"class0,{expected_splits.pop('class0')}\n"
    split_file.write_text(split_file.read_text().replace(row, ""))
    assert ingest_and_read_splits(dataset_directory, store_path) == expected_splits


def test_read_split_with_unmatched_rows_names_each_row(split_file):
    split_file.write_text("class,split\nbluetit,test\nwren,val\n05/01/2024,test\n")
    with pytest.raises(InputError) as error_info:
        read_split(split_file, ["2024-01-05", "blue tit", "wren"])
    assert str(error_info.value).splitlines()[1:4] == [
        "  line 2: 'bluetit' in the split test. Did you mean 'blue tit'?",
        "  line 4: '05/01/2024' in the split test.",
        "These classes have no row: '2024-01-05', 'blue tit'.",
    ]


def test_ingest_of_two_datasets_into_one_directory_saves_separate_split_files(
    dataset_directory, tmp_path
):
    for name in ("a", "b"):
        ingest_dataset(dataset_directory, tmp_path / f"stores/{name}.h5", size=16, name=name)
    file_names = sorted(path.name for path in tmp_path.glob("stores/*.csv"))
    assert file_names == ["a_split.csv", "b_split.csv"]


def test_ingest_with_user_written_split_file_follows_it(dataset_directory, store_path, split_file):
    csv_text = "My split\nSplit;Class\nValidation;class1\n;\nTEST;class2\n"
    split_file.write_text(csv_text, encoding="utf-16")
    split_by_label = ingest_and_read_splits(dataset_directory, store_path)
    assert split_by_label["class1"] == "val"
    assert split_by_label["class2"] == "test"


@pytest.mark.parametrize(
    ("rows", "message_pattern"),
    [
        ("a,tset", "line 2: expected the split 'train', 'val' or 'test', but got 'tset'"),
        ("007,val\n007,test", "line 3: class '007' .* an earlier line assigns it to val"),
    ],
)
def test_ingest_with_invalid_split_file_raises_input_error(
    rows, message_pattern, dataset_directory, store_path, split_file
):
    split_file.write_text(f"class,split\n{rows}")
    with pytest.raises(InputError, match=message_pattern):
        ingest_dataset(dataset_directory, store_path, size=16)


def test_ingest_with_extra_column_in_split_file_keeps_backup(
    dataset_directory, store_path, tmp_path
):
    csv_text = "class;split;note\nclass1;test;ask the owner\n"
    split_file = tmp_path / "split.csv"
    split_file.write_text(csv_text)
    ingest_dataset(dataset_directory, store_path, size=16, split_file=split_file)
    assert "class1,test\n" in split_file.read_text()
    assert [path.read_text() for path in tmp_path.glob("split.*.csv")] == [csv_text]


def test_read_split_matches_labels_regardless_of_case_and_leading_zeros(split_file):
    split_file.write_text("class;split\n1;test\ncat;valid\n")
    expected_splits = {"001": "test", "Cat": "val"}
    assert read_split(split_file, ["001", "Cat"]) == expected_splits


def test_read_split_with_ambiguous_class_name_raises_input_error(split_file):
    split_file.write_text("class;split\n1;test\n")
    with pytest.raises(InputError, match="'1' is ambiguous, because it matches 01 and 001"):
        read_split(split_file, ["01", "001"])
