"""Creating and opening HDF5 stores, which are written once. docs/formats.md has their layout."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from salprep.errors import CorruptFileError, InputError
from salprep.io.format_version import check_format
from salprep.io.hashing import hash_json
from salprep.io.hdf5 import create_hdf5_file
from salprep.io.suffixes import check_suffix
from salprep.runtime.progress import track_progress

FORMAT_VERSION = 1
# The HDF5 datasets that identify the images. Every store except a shard has them.
INDEX_COLUMNS = ("labels", "classes", "splits", "paths", "photos")
# The HDF5 attributes that describe the ingested dataset. A derived store inherits them.
ORIGIN_ATTRIBUTES = ("source_size", "form", "skipped_images")
# A store of photos that were cropped around their objects also has the whole photos, in this HDF5
# dataset. Copies of a photo are identified by these pixels, which no detector affects.
UNCROPPED_COLUMN = "uncropped_images"
# The key of the settings under which a store of composites describes its source.
COMPOSITE_KEY = "composite"
BLOCK_BYTES = 2**24  # The number of bytes of pixels that are read or written at a time.
# The number of rows of an index column that are read or written at a time. The ingest stage hashes
# the index block by block, so changing this value changes the fingerprints of multi-block stores.
INDEX_BLOCK_LENGTH = 4096


def copy_index(source: h5py.File, destination: h5py.File, first_row: int = 0) -> None:
    """Copy INDEX_COLUMNS from `source` to `destination`, in blocks to limit memory use.

    The images before the row index `first_row` are omitted, but all class names are kept.
    """
    for name in INDEX_COLUMNS:
        source_column = source[name]
        offset = 0 if name == "classes" else first_row
        shape = (len(source_column) - offset,)
        column = destination.create_dataset(name, shape, source_column.dtype)
        for start in range(0, len(column), INDEX_BLOCK_LENGTH):
            stop = start + INDEX_BLOCK_LENGTH
            column[start:stop] = source_column[offset + start : offset + stop]


@contextmanager
def create_store(
    path: Path, kind: str, settings: dict[str, Any], source: h5py.File | None = None
) -> Iterator[h5py.File]:
    """Yield a new, writable HDF5 store, and move it to `path` if the `with` block succeeds.

    The attributes `format_version`, `kind`, `settings` and `fingerprint` are set after the block.

    Args:
        path: The file to create or replace.
        kind: The store's `kind` attribute: "images", "shard", "saliency" or "dilated".
        settings: The settings of the stage that writes the store.
        source: The store from which the new store is derived. The new store inherits the settings
            and ORIGIN_ATTRIBUTES of `source`, and also INDEX_COLUMNS unless `kind` is "shard". If
            `source` is None, the caller must write INDEX_COLUMNS, ORIGIN_ATTRIBUTES and the
            attribute `inputs`.

    Raises:
        InputError: `path` has the suffix of another format, or cannot be written.
    """
    check_suffix(path, ".h5", ".hdf5", ".hd5")
    with create_hdf5_file(path) as store:
        if source is not None:
            settings = read_store_settings(source) | settings
            store.attrs.update(read_store_origin(source), inputs=source.attrs["fingerprint"])
            if kind != "shard":
                copy_index(source, store)
        yield store
        store.attrs.update(
            format_version=FORMAT_VERSION,
            kind=kind,
            settings=json.dumps(settings),
            fingerprint=hash_json([kind, settings, store.attrs["inputs"]]),
        )


def open_store(path: Path, expected_kind: str | None = None) -> h5py.File:
    """Open a store for reading.

    No file lock is taken: locks fail on some network file systems, and a store never changes.

    Args:
        path: The HDF5 file.
        expected_kind: The required `kind` attribute, or None to accept any store.

    Raises:
        CorruptFileError: The file is not valid HDF5.
        InputError: The file is missing, is not a store, is too new or has another `kind`.
    """
    if not path.is_file():
        raise InputError(f"There is no store at {path}.")
    try:
        store = h5py.File(path, "r", locking=False)
    except OSError as error:
        if error.errno:  # h5py sets errno only if a system call failed, not for invalid content.
            raise
        raise CorruptFileError(f"{path} is truncated or corrupt: {error}") from None
    check_format(path, store.attrs, expected_kind or store.attrs.get("kind"), FORMAT_VERSION)
    return store


def read_store_settings(store: h5py.File) -> dict[str, Any]:
    """Return the merged settings of the stage that wrote `store` and of all earlier stages."""
    return json.loads(store.attrs["settings"])


def read_store_origin(store: h5py.File) -> dict[str, Any]:
    """Return the ORIGIN_ATTRIBUTES of `store` as Python scalars."""
    return {name: np.asarray(store.attrs[name]).item() for name in ORIGIN_ATTRIBUTES}


def check_derived_from(store: h5py.File, source: h5py.File) -> None:
    """Raise InputError unless `store` was created from a store with the fingerprint of `source`."""
    if store.attrs["inputs"] != source.attrs["fingerprint"]:
        raise InputError(
            f"{store.filename} was not created from {source.filename}. "
            f"Create {store.filename} again with {source.filename} as the input."
        )


def split_into_blocks(dataset: h5py.Dataset, indices: range | None = None) -> list[slice]:
    """Return slices that divide the rows of `dataset` into blocks of about BLOCK_BYTES each.

    BLOCK_BYTES is large enough for fast reads and small enough to keep in memory.

    Args:
        dataset: An HDF5 dataset with one row for each image.
        indices: The consecutive row indices to cover. The default is all rows.
    """
    if indices is None:
        indices = range(len(dataset))
    block_length = max(1, BLOCK_BYTES * len(dataset) // dataset.nbytes)
    return [
        slice(start, min(start + block_length, indices.stop)) for start in indices[::block_length]
    ]


def write_batches(dataset: h5py.Dataset, batches: Iterable[list[np.ndarray]], label: str) -> None:
    """Write `batches` of rows to `dataset` in order, and report the progress under `label`."""
    start = 0
    with track_progress(label, len(dataset)) as progress:
        for batch in batches:
            dataset[start : start + len(batch)] = np.stack(batch)
            start += len(batch)
            progress.update(len(batch))
