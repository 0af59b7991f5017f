"""The `cub` format: CUB-200-2011 as it unpacks, with the split of FRN (Wertheimer et al., 2021)."""

import re
from collections.abc import Iterator
from pathlib import Path

from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import SPLITS, Entries, Entry, sort_entries
from salprep.errors import InputError
from salprep.io.path_summaries import format_examples
from salprep.io.text import read_text

ROOT_NAME = "CUB_200_2011"  # The directory that the archive unpacks to.

_INDEX_FILE = "images.txt"
_INDEX_LINE_PATTERN = re.compile(r"\d+\s+(?P<path>(?P<label>(?P<class_number>\d{3})\.[^/]+)/.+)")
_SPLIT_BY_REMAINDER = {0: "train", 1: "val", 2: "train", 3: "test"}  # The class number modulo 4.
_UNPACK_ADVICE = f"Unpack {ROOT_NAME}.tgz again."


def _matches_directory(directory: Path) -> bool:
    """Return whether `directory` has images.txt or classes.txt, and classes like images/001.Name/.

    The directory images/ itself does not match, so it keeps the generated split of `class_folders`.
    """
    has_list_file = any((directory / name).is_file() for name in (_INDEX_FILE, "classes.txt"))
    return has_list_file and any(directory.glob("images/[0-9][0-9][0-9].*/"))


def _iter_entries(index_path: Path) -> Iterator[Entry]:
    """Yield an entry for each line of the file images.txt at `index_path`."""
    for line_number, line in enumerate(read_text(index_path).splitlines(), 1):
        if match := _INDEX_LINE_PATTERN.fullmatch(line.strip()):
            split = _SPLIT_BY_REMAINDER[int(match["class_number"]) % 4]
            yield Entry(split, match["label"], f"images/{match['path']}")
        elif line.strip():
            raise InputError(
                f"{index_path}, line {line_number}: expected an image ID and a path, such as "
                f"'1 001.Name/image.jpg', but got '{line}'. {_UNPACK_ADVICE}"
            )


def _list_entries(directory: Path) -> Entries:
    """Return the entries in images.txt. Raise InputError if the dataset is incomplete."""
    index_path = directory / _INDEX_FILE
    if not index_path.is_file():
        raise InputError(f"{index_path} is missing. {_UNPACK_ADVICE}")
    entries = sort_entries(directory, sorted(set(_iter_entries(index_path))))
    if missing_paths := [entry.path for entry in entries if not (directory / entry.path).is_file()]:
        raise InputError(
            f"{index_path} lists images that do not exist: {format_examples(missing_paths)}. "
            f"{_UNPACK_ADVICE}"
        )
    if empty_splits := [split for split in SPLITS if split not in entries.splits]:
        raise InputError(
            f"{index_path} lists no class of the {empty_splits[0]} split. {_UNPACK_ADVICE}"
        )
    return entries


FORMAT = DatasetFormat(name="cub", matches_directory=_matches_directory, list_entries=_list_entries)
