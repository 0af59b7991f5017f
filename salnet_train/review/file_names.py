"""Directory and file names that are valid and distinct on Linux, macOS and Windows."""

import ntpath
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from salprep.errors import InputError
from salprep.io.file_names import is_ignored_file, normalize_nfc
from salprep.io.hashing import hash_json

# File systems allow 255 bytes, which must also hold the additions to a temporary file's name.
_MAX_NAME_BYTES = 200
_ESCAPED_PREFIX_LENGTH = 40  # A character takes at most 4 bytes.
_HASH_LENGTH = 8


def assign_label_directories(labels: Iterable[str], output_directory: Path) -> dict[str, Path]:
    """Return a distinct subdirectory of `output_directory` for each of `labels`.

    A subdirectory is named after its label, unless the label is not a portable name or differs
    from another label only in letter case. `_escape_name` then provides the name.

    Raises:
        InputError: A file or a symbolic link has the name of a label's subdirectory.
    """
    distinct_labels = set(labels)
    possible_names = [*distinct_labels, *map(_escape_name, distinct_labels)]
    name_counts = Counter(map(_fold_name, possible_names))
    existing_paths = {_fold_name(path.name): path for path in sorted(output_directory.iterdir())}
    directory_by_label = {}
    for label in sorted(distinct_labels):
        is_usable = _is_portable_name(label) and name_counts[_fold_name(label)] == 1
        name = label if is_usable else _escape_name(label)
        directory = existing_paths.get(_fold_name(name), output_directory / name)
        if directory.is_symlink() or (directory.exists() and not directory.is_dir()):
            raise InputError(
                f"Expected {directory} to be a directory for the label {label!r}, but it is a file "
                "or a symbolic link. Rename it, or pass another directory as --sort-into."
            )
        directory_by_label[label] = directory
    return directory_by_label


class FileNameAllocator:
    """Chooses paths that differ from each other and from existing files, in any letter case."""

    def __init__(self) -> None:
        self._used_names_by_directory: dict[Path, set[str]] = {}
        self._numbers_by_path: defaultdict[Path, Iterator[int]] = defaultdict(lambda: count(2))

    def allocate_path(self, directory: Path, file_name: str) -> Path:
        """Return an unused path in `directory`: `file_name`, or else a name such as "a-2.jpg"."""
        if directory not in self._used_names_by_directory:
            existing_names = {_fold_name(path.name) for path in directory.glob("*")}
            self._used_names_by_directory[directory] = existing_names
        used_names = self._used_names_by_directory[directory]
        stem, suffix = Path(file_name).stem, Path(file_name).suffix
        if not _is_portable_name(file_name):
            stem = _escape_name(stem)
        name = stem + suffix
        while _fold_name(name) in used_names:
            name = f"{stem}-{next(self._numbers_by_path[directory / file_name])}{suffix}"
        used_names.add(_fold_name(name))
        return directory / name


def _fold_name(name: str) -> str:
    """Return the form in which a case-insensitive file system compares `name`."""
    return normalize_nfc(name.upper().casefold())


def _is_portable_name(name: str) -> bool:
    """Return whether `name` is one visible path component that is valid on every system."""
    return (
        0 < len(os.fsencode(name)) <= _MAX_NAME_BYTES
        and not re.search(r"[/\\:]", name)
        and not ntpath.isreserved(name)
        and not is_ignored_file(name)
    )


def _escape_name(name: str) -> str:
    """Return a portable form of `name`, which ends in a hash that distinguishes similar names."""
    prefix = re.sub(r"\W", "_", name[:_ESCAPED_PREFIX_LENGTH])
    return f"{prefix}-{hash_json(name)[:_HASH_LENGTH]}"
