"""The ingest stage, which decodes a dataset of any format into an image store."""

import hashlib
import re
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from salprep.datasets import get_dataset_format, list_dataset
from salprep.datasets.entries import Entries
from salprep.datasets.image_sources import LocatedImage, decode_image, iter_image_sources
from salprep.datasets.split_file import get_split_file_path, save_split
from salprep.datasets.summary import summarize_dataset
from salprep.errors import InputError
from salprep.io.hashing import hash_json
from salprep.io.image_validation import collect_errors, log_skipped, report_skipped
from salprep.io.store import INDEX_BLOCK_LENGTH, create_store
from salprep.stages.image_columns import write_image_columns

if TYPE_CHECKING:
    from salprep.stages.framing import ObjectCropper

# Python decodes each byte of a file name that is not valid UTF-8 to one of these surrogates.
_UNDECODABLE_BYTE_PATTERN = re.compile("[\udc80-\udcff]")


def ingest_dataset(
    directory: Path,
    output_path: Path,
    size: int = 84,
    name: str = "",
    split_file: Path | None = None,
    skip_bad_images: bool = False,
    stamp: str = "",
    cropper: "ObjectCropper | None" = None,
) -> list[str]:
    """Resize every image of a dataset to a square, and write the images to a new store.

    Args:
        directory: The dataset's directory, in any registered format.
        output_path: The HDF5 store to write.
        size: The side of the stored images, in pixels.
        name: The dataset's name. The default is the name of `directory`.
        split_file: The CSV file that saves the split, if the format has no predefined split. The
            default is next to `output_path`.
        skip_bad_images: Whether to omit unreadable images and list them next to `output_path`,
            instead of failing.
        stamp: A value to record in the store. The workflow uses it to detect a stale store.
        cropper: The object that crops each photo before it is resized, or None to keep all of it.

    Returns:
        The lines of a report for the user.

    Raises:
        InputError: If the dataset is invalid or has unreadable images. No store is written.
    """
    name = name or directory.resolve().name
    split_file = split_file or get_split_file_path(output_path, name)
    dataset_format = get_dataset_format(directory)
    all_entries = list_dataset(directory, split_file)
    _check_paths_are_utf8(all_entries)

    report_lines = [f"Dataset format: {dataset_format.name}"]
    settings = {"dataset": name, "size": size} | (cropper.store_settings if cropper else {})
    with create_store(output_path, "images", settings) as store:
        entries = all_entries
        error_by_path: dict[str, str] = {}
        if skip_bad_images:
            entries, error_by_path = _filter_readable_entries(directory, all_entries)
        pixel_hashes = write_image_columns(store, directory, entries, size, cropper)
        index_hash = write_index(store, entries)
        store.attrs.update(
            form=dataset_format.name,
            inputs=hash_json([index_hash, hashlib.sha256(pixel_hashes.data).hexdigest()]),
            skipped_images=len(error_by_path),
            stamp=stamp,
        )
        if dataset_format.generates_split:
            new_labels = save_split(split_file, all_entries)
            if new_labels:
                report_lines.append(f"Added these classes to {split_file}: {', '.join(new_labels)}")
    report_skipped(output_path, error_by_path)
    return report_lines + summarize_dataset(directory, dataset_format, entries, pixel_hashes)


def write_index(store: h5py.File, entries: Entries) -> str:
    """Write the `classes`, `labels`, `photos`, `splits` and `paths` columns of a store.

    Args:
        store: A store that is open for writing.
        entries: The entry of each row.

    Returns:
        A hash of `entries`. Each block of `INDEX_BLOCK_LENGTH` entries is hashed together with
        the previous block's hash, so changing that length would change the stores' fingerprints.
    """
    class_names = list(dict.fromkeys(label for _, label in entries.class_keys))
    class_index_by_label = {label: index for index, label in enumerate(class_names)}
    store.create_dataset("classes", data=class_names, dtype=h5py.string_dtype())
    shape = (len(entries),)
    label_column = store.create_dataset("labels", shape, np.int32)
    photo_column = store.create_dataset("photos", shape, np.int32)
    split_column = store.create_dataset("splits", shape, h5py.string_dtype())
    path_column = store.create_dataset("paths", shape, h5py.string_dtype())

    # The `photos` column identifies a photo by the row index of the photo's first crop. An image
    # that is not a crop has its own row index.
    first_index_by_photo: dict[str, int] = {}
    index_hash = ""
    for block in batched(enumerate(entries), INDEX_BLOCK_LENGTH):
        start_index, _ = block[0]
        row_slice = slice(start_index, start_index + len(block))
        label_column[row_slice] = [class_index_by_label[entry.label] for _, entry in block]
        photo_column[row_slice] = [
            first_index_by_photo.setdefault(entry.photo, row_index) if entry.photo else row_index
            for row_index, entry in block
        ]
        split_column[row_slice] = [entry.split for _, entry in block]
        path_column[row_slice] = [entry.path for _, entry in block]
        index_hash = hash_json([index_hash, block])
    return index_hash


def _check_paths_are_utf8(entries: Entries) -> None:
    """Raise InputError if any path in `entries` is not valid UTF-8, which a store requires.

    Unpacking a ZIP file that uses a legacy encoding is a common cause.
    """
    invalid_paths = [
        ascii(entry.path) for entry in entries if _UNDECODABLE_BYTE_PATTERN.search(entry.path)
    ]
    if invalid_paths:
        heading = "These file names are not UTF-8. Rename the files:"
        raise InputError("\n  ".join([heading, *invalid_paths]))


def _filter_readable_entries(directory: Path, entries: Entries) -> tuple[Entries, dict[str, str]]:
    """Decode the image of each of `entries` in `directory`, and omit the unreadable entries.

    Returns:
        The readable entries, and the error message of each unreadable entry, keyed by path.

    Raises:
        InputError: If a split has no readable image.
    """
    # `collect_errors` reports positions in read order, which for an archive is not entry order.
    entry_index_by_position = np.empty(len(entries), int)

    def check_image(position_and_image: tuple[int, LocatedImage]) -> None:
        """Record the entry index at a read position. Raise InputError if decoding fails."""
        position, image = position_and_image
        entry_index_by_position[position] = image.entry_index
        decode_image(image, min_size=1)

    images = iter_image_sources(directory, entries)
    error_by_position = collect_errors(enumerate(images), len(entries), check_image)
    error_by_index = {
        entry_index_by_position[position]: error for position, error in error_by_position.items()
    }
    log_skipped(error_by_index.values())

    readable_entries = Entries(
        entry for index, entry in enumerate(entries) if index not in error_by_index
    )
    empty_splits = entries.splits - readable_entries.splits
    if empty_splits:
        raise InputError(
            f"No image of the {min(empty_splits)} split of {directory} can be read. Repair or "
            "replace the files that are listed above."
        )
    error_by_path = {
        entry.path: error_by_index[index]
        for index, entry in enumerate(entries)
        if index in error_by_index
    }
    return readable_entries, error_by_path
