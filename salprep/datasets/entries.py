"""The list of a dataset's images, independent of the dataset's format."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from salprep.datasets.label_spelling import check_label_spellings
from salprep.errors import InputError

SPLITS = ("train", "val", "test")
LAYOUT_HINT = (
    "Expected a dataset directory with the layout '<class>/<image>' or "
    "'{train,val,test}/<class>/<image>', or with the images and a file 'labels.csv' that has the "
    "columns 'filename' and 'label', or with a download of miniImageNet."
)

_ITERATION_BATCH_SIZE = 4096  # The number of entries converted to Python objects at a time.

# A (split, label) pair, which identifies a class.
type ClassKey = tuple[str, str]


class Entry(NamedTuple):
    """One image of a dataset.

    A store's fingerprint hashes these values in order, so adding or reordering a field would
    make every existing store stale.

    Attributes:
        split: The name of the image's split.
        label: The name of the image's class.
        path: The image file, relative to the dataset's directory. For an image in an archive,
            `path` is a unique name that does not exist on disk.
        photo: The ID of the photo that the image was cropped from, if the dataset has crops.
        archive: The HDF5, pickle or Parquet file that contains the image, if there is one.
        archive_row: The image's row index in `archive`.
    """

    split: str
    label: str
    path: str
    photo: str = ""
    archive: str = ""
    archive_row: int = 0

    @property
    def file(self) -> str:
        """The relative path of the file that contains the image."""
        return self.archive or self.path


class Entries:
    """An immutable list of entries, grouped by class and stored as NumPy columns.

    As Python objects, the entries of a large dataset would take more memory than the rest of an
    ingest. Here an entry takes 16 bytes plus its file name. The values that repeat (split, label,
    class directory, photo and archive) are dictionary-encoded. The path suffixes, which follow the
    class directory, share one byte buffer.

    Args:
        entries: The entries to store. The order within each class is preserved.
        sort_key: The key function that sorts the classes. The default order is by first appearance.

    Attributes:
        class_sizes: The number of images in each class.
        class_keys: The classes, in iteration order.
    """

    def __init__(
        self, entries: Iterable[Entry], sort_key: Callable[[ClassKey], Any] | None = None
    ) -> None:
        self._encode_columns(entries)

        # An entry's code is the index of its dictionary-encoded values in `_repeated_values`.
        class_key_by_code = [(split, label) for split, label, *_ in self._repeated_values]
        self.class_sizes: Counter[ClassKey] = Counter()
        for class_key, count in zip(class_key_by_code, np.bincount(self._codes), strict=True):
            self.class_sizes[class_key] += int(count)
        self.class_keys = (
            sorted(self.class_sizes, key=sort_key) if sort_key else list(self.class_sizes)
        )

        # `_order` lists the entry indices, grouped by class in the order of `class_keys`.
        class_ranks = {class_key: rank for rank, class_key in enumerate(self.class_keys)}
        rank_by_code = np.array([class_ranks[key] for key in class_key_by_code], np.uint32)
        self._order = np.argsort(rank_by_code[self._codes], kind="stable").astype(np.uint32)

    def _encode_columns(self, entries: Iterable[Entry]) -> None:
        """Store `entries` in this object's NumPy columns, with one entry in memory at a time.

        Each path is split after its class directory into a prefix and a suffix. Each distinct tuple
        (split, label, prefix, photo, archive) is stored once in `_repeated_values`, and `_codes`
        holds each entry's index into that list. The suffixes are concatenated in `_suffix_buffer`,
        and `_suffix_offsets` holds their boundaries.
        """
        code_by_values: dict[tuple[str, str, str, str, str], int] = {}
        codes, archive_rows, suffix_offsets = array("I"), array("I"), array("I", [0])
        suffix_buffer = bytearray()
        for split, label, path, photo, archive, archive_row in entries:
            suffix = path.rpartition(f"{label}/")[2]
            repeated_values = (split, label, path.removesuffix(suffix), photo, archive)
            codes.append(code_by_values.setdefault(repeated_values, len(code_by_values)))
            archive_rows.append(archive_row)
            # A file name that is not UTF-8 contains surrogates, which must be preserved for error
            # messages. NumPy's StringDType and Arrow's string type both reject surrogates.
            suffix_buffer += suffix.encode("utf-8", "surrogatepass")
            suffix_offsets.append(len(suffix_buffer))
        self._repeated_values = list(code_by_values)
        self._codes = np.asarray(codes)
        self._archive_rows = np.asarray(archive_rows)
        self._suffix_offsets = np.asarray(suffix_offsets)
        self._suffix_buffer = suffix_buffer

    @property
    def splits(self) -> set[str]:
        """The names of the splits that have at least one image."""
        return {split for split, _ in self.class_keys}

    def add_path_prefix(self, path_prefix: str) -> "Entries":
        """Return a copy in which `path_prefix` is prepended to the `file` of every entry."""
        prefixed_entries = copy(self)
        prefixed_entries._repeated_values = [
            (split, label, prefix, photo, path_prefix + archive)
            if archive
            else (split, label, path_prefix + prefix, photo, archive)
            for split, label, prefix, photo, archive in self._repeated_values
        ]
        return prefixed_entries

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Entry]:
        for batch_start in range(0, len(self), _ITERATION_BATCH_SIZE):
            indices = self._order[batch_start : batch_start + _ITERATION_BATCH_SIZE]
            for code, archive_row, suffix_start, suffix_end in zip(
                self._codes[indices].tolist(),
                self._archive_rows[indices].tolist(),
                self._suffix_offsets[indices].tolist(),
                self._suffix_offsets[indices + 1].tolist(),
                strict=True,
            ):
                split, label, prefix, photo, archive = self._repeated_values[code]
                encoded_suffix = self._suffix_buffer[suffix_start:suffix_end]
                path = prefix + encoded_suffix.decode("utf-8", "surrogatepass")
                yield Entry(split, label, path, photo, archive, archive_row)


def sort_entries(directory: Path, entries: Iterable[Entry]) -> Entries:
    """Sort entries into the row order of a store: by split as in `SPLITS`, then by label.

    Args:
        directory: The dataset's directory, for the error message.
        entries: The entries to sort.

    Raises:
        InputError: If a class is in more than one split, or has more than one spelling.
    """

    def get_sort_key(class_key: ClassKey) -> tuple[int, str]:
        """Return a key that orders classes by the index of the split in SPLITS, then by label."""
        split, label = class_key
        return SPLITS.index(split), label

    sorted_entries = Entries(entries, get_sort_key)
    split_counts = Counter(label for _, label in sorted_entries.class_keys)
    duplicate_labels = sorted(label for label, count in split_counts.items() if count > 1)
    if duplicate_labels:
        raise InputError(
            f"In {directory}, these classes are in more than one split: "
            f"{', '.join(duplicate_labels)}. Few-shot learning requires that splits share no "
            "classes, so put all images of a class in one split. Alternatively, use only the "
            "training images as the dataset, and SalNet assigns their classes to splits."
        )
    check_label_spellings(directory, split_counts.keys())
    return sorted_entries
