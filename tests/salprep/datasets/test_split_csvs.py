"""Tests of the `csv` format."""

import shutil

import numpy as np
import pytest

from salprep.datasets import list_dataset
from salprep.io.images import write_image

TRAIN_LABEL = "n01532829"
BLACK_IMAGE = np.zeros((20, 24, 3), np.uint8)


def quote_cells(text):
    """Return the comma-separated `text` with double quotes around every cell."""
    quoted_lines = ['"' + line.replace(",", '","') + '"\n' for line in text.splitlines()]
    return "".join(quoted_lines)


# Each function converts the text of a plain CSV file to the bytes of an equivalent file.
CSV_CONVERTERS = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "spaces": lambda text: text.replace(",", " , ").encode(),
    "quotes": lambda text: quote_cells(text).encode(),
    "empty quoted last row": lambda text: (quote_cells(text) + '""').encode(),
    "byte-order mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "capitals": lambda text: text.replace("filename,label", "FileName,LABEL").encode(),
    "empty rows": lambda text: text.replace("\n", "\r,\r\r").encode(),
    "title": lambda text: f"sep=,\nSplit; by label, 2017\n\n{text}".encode(),
    "extra columns": lambda text: "".join(f"x,{line},\n" for line in text.split()).encode(),
    "duplicate row": lambda text: (text + text.split()[1]).encode(),
}


def test_ingest_with_ravi_layout_stores_mini_imagenet(
    write_sample, assert_ingest_stores_mini_imagenet
):
    write_sample("csv")
    assert_ingest_stores_mini_imagenet("csv")


def test_ingest_with_easyfsl_layout_stores_only_listed_images(
    write_sample, dataset_directory, assert_ingest_stores_mini_imagenet
):
    write_sample(
        "csv",
        header="class_name,image_name",
        row_template="{label},{file_name}",
        path_template="images/{label}/{file_name}",
    )
    write_image(dataset_directory / f"images/{TRAIN_LABEL}/unlisted.png", BLACK_IMAGE)
    assert_ingest_stores_mini_imagenet("csv")


@pytest.mark.parametrize("dialect", CSV_CONVERTERS)
def test_list_dataset_with_other_csv_dialect_returns_same_entries(
    dialect, write_sample, dataset_directory
):
    write_sample("csv")
    expected_entries = list(list_dataset(dataset_directory))
    csv_path = (dataset_directory / "val.csv").rename(dataset_directory / "Validation.CSV")
    csv_path.write_bytes(CSV_CONVERTERS[dialect](csv_path.read_text()))
    assert list(list_dataset(dataset_directory)) == expected_entries


@pytest.mark.parametrize(
    ("csv_text", "message_pattern"),
    [
        ("", "Expected a header .* but the file is empty"),
        (
            f"{TRAIN_LABEL}_0.png,{TRAIN_LABEL}",
            "Expected a header with the columns 'filename,label' or",
        ),
        ("filename,label", "lists no images"),
        ("filename,label,Label\na,b,c", "two columns named 'label'"),
        ("filename,label\n\na.png,", "line 3: expected a value for 'label'"),
        ("filename,label\na,b.png,c", "line 2: expected at most 2 values.* but got 3"),
        ("filename,label\nmissing.png,a", r"(?s)Cannot find 1 .*val\.csv, line 2: missing\.png"),
        (
            f"filename,label\n{TRAIN_LABEL}_0.png,a",
            f"already listed as class {TRAIN_LABEL} in the train split",
        ),
        (f"filename,label\nnew.png,{TRAIN_LABEL}", f"more than one split: {TRAIN_LABEL}"),
        (f"filename,label\nnew.png,{TRAIN_LABEL.upper()}", "differ only in letter case"),
        ("filename,label\nnew.png,café", "Save it as UTF-8"),
    ],
)
def test_ingest_with_invalid_csv_raises_with_cause(
    csv_text, message_pattern, write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("csv")
    write_image(dataset_directory / "images/new.png", BLACK_IMAGE)
    (dataset_directory / "val.csv").write_text(csv_text, encoding="cp1252")
    assert_ingest_fails(message_pattern)


def test_ingest_with_missing_csv_raises_input_error(
    write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("csv")
    (dataset_directory / "test.csv").unlink()
    assert_ingest_fails(r"has no test\.csv")


def test_ingest_with_two_csvs_for_one_split_raises_input_error(
    write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("csv")
    shutil.copy(dataset_directory / "val.csv", dataset_directory / "validation.csv")
    assert_ingest_fails("both define the val split")


def test_ingest_with_val_split_named_valid_stores_mini_imagenet(
    write_sample, dataset_directory, assert_ingest_stores_mini_imagenet
):
    write_sample("csv", header="image,class")
    (dataset_directory / "val.csv").rename(dataset_directory / "valid.csv")
    assert_ingest_stores_mini_imagenet("csv")


def test_list_dataset_with_flat_directory_for_each_split_finds_images(
    dataset_directory, create_files
):
    for split in ("train", "val", "test"):
        create_files(f"{split}/0.jpg")
        (dataset_directory / f"{split}.csv").write_text(f"filename,label\n0.jpg,{split}_class\n")
    paths = [entry.path for entry in list_dataset(dataset_directory)]
    assert paths == ["train/0.jpg", "val/0.jpg", "test/0.jpg"]
