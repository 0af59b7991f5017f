"""The `parquet` format: miniImageNet as Hugging Face distributes it in timm/mini-imagenet.

That download is split by image, not by class. Its `train` and `validation` shards together contain
the 600 images of each class, so they are merged and then split by class. Its `test` shards come
from ImageNet's validation set, and are not read.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import Entries, Entry, sort_entries
from salprep.datasets.mini_imagenet import SPLIT_BY_LABEL
from salprep.errors import InputError
from salprep.io.file_names import is_ignored_file

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_BATCH_SIZE = 64  # Smaller than ARCHIVE_BATCH_SIZE, because the shards hold full-size photos.
_READ_BUFFER_BYTES = 2**20


def _list_parquet_files(directory: Path) -> list[Path]:
    """Return the sorted, non-hidden Parquet files in `directory` and in `directory`/data."""
    paths = [*directory.glob("*.parquet"), *directory.glob("data/*.parquet")]
    return sorted(path for path in paths if not is_ignored_file(path.name))


def _matches_directory(directory: Path) -> bool:
    """Return whether `directory` or `directory`/data contains a Parquet file."""
    return bool(_list_parquet_files(directory))


def _find_shards(directory: Path, prefix: str) -> list[Path]:
    """Return the files in `directory` that are named <prefix>-<index>-of-<count>.parquet.

    Raises:
        InputError: If no file starts with `prefix`, or the number of files differs from <count>.
    """
    shard_paths = [
        path for path in _list_parquet_files(directory) if re.match(rf"{prefix}\b", path.name)
    ]
    if not shard_paths:
        raise InputError(
            f"{directory} has no {prefix}-*.parquet file. Download both the train and the "
            "validation shards."
        )
    count_match = re.search(r"-of-(\d+)", shard_paths[0].name)
    if count_match and int(count_match[1]) != len(shard_paths):
        raise InputError(
            f"Expected {int(count_match[1])} {prefix}-*.parquet files in {directory}, but found "
            f"{len(shard_paths)}. Download the complete set of shards."
        )
    return shard_paths


@contextmanager
def _open_shard(path: Path) -> Iterator["ParquetFile"]:
    """Yield the opened Parquet file at `path`.

    Raises:
        InputError: If pyarrow is not installed, the file lacks the column `image.bytes` or `label`,
            or reading the file fails, including inside the `with` block.
    """
    try:
        from pyarrow import ArrowException, parquet  # Only this format requires pyarrow.
    except ImportError:
        raise InputError(f"Reading {path} requires pyarrow. Run `pip install pyarrow`.") from None
    try:
        with parquet.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as shard:
            column_names = [column.path for column in shard.schema]
            if "image.bytes" not in column_names or "label" not in column_names:
                raise InputError(
                    f"Expected the columns 'image.bytes' and 'label' in {path}, but got "
                    f"{column_names}."
                )
            yield shard
    except (ArrowException, OSError) as error:
        raise InputError(
            f"{path} is a truncated or corrupt Parquet file ({error}). Download it again."
        ) from None


def _read_class_names(shard: "ParquetFile") -> list[str]:
    """Return the class name for each integer value of the `label` column of `shard`.

    The names come from the file's Hugging Face metadata, so that the caller can reject a dataset
    other than miniImageNet. If the metadata has no names, miniImageNet's sorted names are returned.
    """
    schema_metadata = shard.schema_arrow.metadata or {}
    hugging_face_metadata = json.loads(schema_metadata.get(b"huggingface", "{}"))
    label_feature = hugging_face_metadata.get("info", {}).get("features", {}).get("label", {})
    return label_feature.get("names") or sorted(SPLIT_BY_LABEL)


def _iter_shard_entries(directory: Path, shard_path: Path) -> Iterator[Entry]:
    """Yield an entry for each row of the Parquet file `shard_path` in the dataset `directory`.

    Each `entry.path` is the image's file name without directories, or "" if the row has no name.

    Raises:
        InputError: If the file cannot be read, or a label is not a class of miniImageNet.
    """
    with _open_shard(shard_path) as shard:
        class_name_by_index = dict(enumerate(_read_class_names(shard)))
        records = shard.read(["image.path", "label"]).to_pylist()
    archive = shard_path.relative_to(directory).as_posix()
    for row_index, record in enumerate(records):
        # The `label` column contains either class indices or class names.
        label = class_name_by_index.get(record["label"], record["label"])
        if label not in SPLIT_BY_LABEL:
            raise InputError(
                f"{shard_path}, row {row_index}: '{label}' is not a class of miniImageNet, which "
                "is the only dataset that can be read from Parquet files."
            )
        image = record.get("image") or {}
        file_name = (image.get("path") or "").rpartition("/")[2]
        yield Entry(SPLIT_BY_LABEL[label], label, file_name, archive=archive, archive_row=row_index)


def _list_entries(directory: Path) -> Entries:
    """List the images of the train and validation shards in `directory`.

    Each entry gets a unique path of the form <split>/<label>/<file name>.
    """
    shard_paths = _find_shards(directory, "train") + _find_shards(directory, "validation")
    entries = [entry for path in shard_paths for entry in _iter_shard_entries(directory, path)]
    name_counts = Counter((entry.label, entry.path) for entry in entries)
    for index, entry in enumerate(entries):
        # Paths must be unique, so `index` replaces a missing or duplicate file name.
        has_unique_name = entry.path and name_counts[entry.label, entry.path] == 1
        file_name = entry.path if has_unique_name else f"{index:06}.jpg"
        entries[index] = entry._replace(path=f"{entry.split}/{entry.label}/{file_name}")
    return sort_entries(directory, sorted(entries))


def _iter_archive_images(shard_path: Path) -> Iterator[bytes]:
    """Yield the encoded image in each row of `shard_path`. A null value yields empty bytes."""
    with _open_shard(shard_path) as shard:
        for batch in shard.iter_batches(_BATCH_SIZE, columns=["image.bytes"]):
            for image in batch["image"].to_pylist():
                yield (image or {}).get("bytes") or b""


FORMAT = DatasetFormat(
    name="parquet",
    matches_directory=_matches_directory,
    list_entries=_list_entries,
    iter_archive_images=_iter_archive_images,
)
