"""Conversion of the `path,label` rows of a CSV file to photo files and class names."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from salnet_train.review.label_matching import LabelMatcher
from salprep.datasets.label_spelling import check_label_spellings
from salprep.errors import InputError
from salprep.io.csv_reader import CsvRow

LABEL_COLUMNS = "path", "label"


class LabelledPhotos(NamedTuple):
    """The photos that a CSV file lists."""

    label_by_path: dict[Path, str]  # The paths are absolute, with symbolic links resolved.
    missing_rows: list[CsvRow]  # The rows whose path is not a file.


def resolve_rows(
    csv_path: Path,
    rows: Iterable[CsvRow],
    class_names: Sequence[str],
    extra_directories: Sequence[Path] = (),
) -> LabelledPhotos:
    """Find the photo and the class of each of `rows`.

    Args:
        csv_path: The file that contains `rows`.
        rows: Rows whose first two values are a path and a label.
        class_names: The classifier's classes, to which the labels are matched.
        extra_directories: Directories that a path may be relative to, in addition to the working
            directory and the directory of `csv_path`.

    Raises:
        InputError: A path or a label is ambiguous, or two rows give one photo different labels.
    """
    base_directories = [Path(), csv_path.parent, *extra_directories]
    matcher = LabelMatcher(class_names)
    label_by_path: dict[Path, str] = {}
    line_number_by_path: dict[Path, int] = {}
    missing_rows = []
    for row in rows:
        location = format_location(csv_path, row)
        path = _find_photo(row.values[0], base_directories, location)
        if path is None:
            missing_rows.append(row)
            continue
        label = matcher.match_label(row.values[1], location)
        if label_by_path.setdefault(path, label) != label:
            raise InputError(
                f"{location}: {row.values[0]} has the label {label!r}, but line "
                f"{line_number_by_path[path]} gives the same photo the label "
                f"{label_by_path[path]!r}. Delete one of the two rows."
            )
        line_number_by_path[path] = row.line_number
    check_label_spellings(csv_path, sorted(set(label_by_path.values()).difference(class_names)))
    return LabelledPhotos(label_by_path, missing_rows)


def format_location(csv_path: Path, row: CsvRow) -> str:
    """Return the file and the line number of `row`, for the start of an error message."""
    return f"{csv_path}, line {row.line_number}"


def _find_photo(path_text: str, base_directories: list[Path], location: str) -> Path | None:
    """Return the resolved path of the file at `path_text`, or None if there is no file.

    Args:
        path_text: A `file:` URI, an absolute path, or a path relative to one of
            `base_directories`. Its Unicode form and separators may be those of another system.
        base_directories: The directories to search.
        location: The file and line of `path_text`, for the error message.

    Raises:
        InputError: `path_text` resolves to different files in two of `base_directories`.
    """
    if path_text.startswith("file:///"):
        path_text = str(Path.from_uri(path_text))
    posix_text = path_text.replace("\\", "/")
    nfc_text = unicodedata.normalize("NFC", posix_text)
    nfd_text = unicodedata.normalize("NFD", posix_text)
    for spelling in path_text, posix_text, nfc_text, nfd_text:
        candidates = {directory / spelling for directory in base_directories}
        paths = sorted({path.resolve() for path in filter(os.path.isfile, candidates)})
        if len(paths) > 1:
            raise InputError(
                f"{location}: the relative path {path_text} matches both {paths[0]} and "
                f"{paths[1]}. Replace it with an absolute path."
            )
        if paths:
            return paths[0]
    return None
