"""Tests of the `parquet` format."""

import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from salprep.io.store import open_store
from salprep.stages.ingest import ingest_dataset

TRAIN_SHARD = "data/train-00001-of-00002.parquet"
VALIDATION_SHARD = "data/validation-00000-of-00001.parquet"


def run_ingest_without_pyarrow(dataset_directory, store_path):
    code = "import sys; sys.modules['pyarrow'] = None; from salprep.cli import main; main()"
    command = [sys.executable, "-c", code, "ingest", dataset_directory, store_path]
    return subprocess.run(command, capture_output=True, text=True)


def corrupt_image(shard_path, row_index):
    """Overwrite the image at `row_index` in `shard_path`, and return the image's file name."""
    records = parquet.read_table(shard_path).to_pylist()
    records[row_index]["image"]["bytes"] = b"<html>"
    parquet.write_table(pa.Table.from_pylist(records), shard_path)
    return records[row_index]["image"]["path"]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="Hugging Face"),
        pytest.param({"has_file_names": False, "class_names": None}, id="no metadata"),
    ],
)
def test_ingest_with_parquet_shards_stores_mini_imagenet(
    options, write_sample, assert_ingest_stores_mini_imagenet
):
    write_sample("parquet", **options)
    assert_ingest_stores_mini_imagenet("parquet")


def test_ingest_of_parquet_without_pyarrow_reports_missing_package(
    write_sample, dataset_directory, store_path
):
    write_sample("parquet")
    assert "requires pyarrow" in run_ingest_without_pyarrow(dataset_directory, store_path).stderr


def test_ingest_of_other_format_without_pyarrow_succeeds(
    write_sample, dataset_directory, store_path
):
    write_sample("parquet")
    write_sample("split_folders")  # This format takes precedence in the registry.
    assert run_ingest_without_pyarrow(dataset_directory, store_path).returncode == 0


@pytest.mark.parametrize(
    ("shard_name", "message_pattern"),
    [(TRAIN_SHARD, "Expected 2 train-.* but found 1"), (VALIDATION_SHARD, "has no validation-")],
)
def test_ingest_with_missing_shard_raises_input_error(
    shard_name, message_pattern, write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("parquet")
    (dataset_directory / shard_name).unlink()
    assert_ingest_fails(message_pattern)


def test_ingest_with_truncated_shard_raises_input_error(
    write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("parquet")
    path = dataset_directory / TRAIN_SHARD
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_ingest_fails("truncated or corrupt Parquet file")


def test_ingest_with_corrupt_image_raises_with_shard_and_row(
    write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("parquet")
    corrupt_image(dataset_directory / TRAIN_SHARD, row_index=7)
    assert_ingest_fails(f"{TRAIN_SHARD}, row 7: not an image")


def test_ingest_with_skip_bad_images_omits_only_corrupt_row(
    write_sample, dataset_directory, store_path
):
    write_sample("parquet")
    file_name = corrupt_image(dataset_directory / TRAIN_SHARD, row_index=7)
    ingest_dataset(dataset_directory, store_path, size=16, skip_bad_images=True)
    with open_store(store_path) as store:
        stored_paths = list(store["paths"].asstr())
    assert len(stored_paths) == 35
    assert not any(path.endswith(file_name) for path in stored_paths)


def test_ingest_with_classes_of_another_dataset_raises_input_error(
    write_sample, assert_ingest_fails
):
    write_sample("parquet", class_names=["cat"] * 100)
    assert_ingest_fails("'cat' is not a class of miniImageNet")
