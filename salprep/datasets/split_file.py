"""The CSV file that saves a generated split, so that a later ingest reassigns no class."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from salprep.datasets.entries import Entries
from salprep.datasets.split_names import parse_split_name
from salprep.errors import InputError
from salprep.io.csv_reader import CsvRow, read_columns
from salprep.io.csv_writer import write_csv
from salprep.io.hashing import hash_file
from salprep.io.path_summaries import format_examples
from salprep.runtime.names import normalize_name

_HEADER_LINE = b"class,split\n"


def get_split_file_path(store_path: Path, dataset_name: str) -> Path:
    """Return the default path of the split file for the dataset's store at `store_path`.

    The file is next to the store, so nothing is written into the user's dataset directory. The
    stores in `<dataset_name>/size<N>/` share the split file in `<dataset_name>/`.
    """
    directory = store_path.parent
    if re.fullmatch(r"size\d+", directory.name) and directory.parent.name == dataset_name:
        directory = directory.parent
    if directory.name == dataset_name:
        return directory / "split.csv"
    return directory / f"{dataset_name}_split.csv"


def read_split(split_file: Path | None, labels: Collection[str]) -> dict[str, str]:
    """Read the saved split of each class.

    Users may edit the file, so names are matched regardless of letter case, word separators and
    (for a class name) leading zeros.

    Args:
        split_file: A CSV file with the columns `class` and `split`. It need not exist.
        labels: The dataset's class labels.

    Returns:
        The split of each class in the file, keyed by an element of `labels`.

    Raises:
        InputError: If a class name is ambiguous or matches none of `labels`, a split name is
            unknown, or a class is in two splits.
    """
    if split_file is None or not split_file.exists():
        return {}
    split_by_label: dict[str, str] = {}
    unmatched_rows = []
    for row in read_columns(split_file, ("class", "split")):
        class_name, split_name = row.values
        location = f"{split_file}, line {row.line_number}"
        split = parse_split_name(split_name)
        if split is None:
            raise InputError(
                f"{location}: expected the split 'train', 'val' or 'test', but got '{split_name}'."
            )
        label = _match_label(class_name, labels, location)
        if label is None:
            unmatched_rows.append(row)
            continue
        previous_split = split_by_label.setdefault(label, split)
        if previous_split != split:
            raise InputError(
                f"{location}: class '{label}' is assigned to {split}, but an earlier line assigns "
                f"it to {previous_split}. Remove one of the lines."
            )
    if unmatched_rows:
        labels_without_row = [label for label in labels if label not in split_by_label]
        raise InputError(_describe_unmatched_rows(split_file, unmatched_rows, labels_without_row))
    return split_by_label


def save_split(split_file: Path, entries: Entries) -> list[str]:
    """Add the new classes of `entries` to the CSV file `split_file`, and return their labels."""
    split_by_label = {label.strip(): split for split, label in entries.class_keys}
    saved_splits = read_split(split_file, labels=split_by_label.keys())
    new_splits = {
        label: split for label, split in split_by_label.items() if label not in saved_splits
    }
    if not new_splits:
        return []

    if split_file.exists() and not split_file.read_bytes().startswith(_HEADER_LINE):
        # The user may have added a title or columns, which the rewritten file will not have.
        backup_path = split_file.with_suffix(f".{hash_file(split_file)[:8]}.csv")
        shutil.copy(split_file, backup_path)
    rows = [
        {"class": label, "split": split} for label, split in (saved_splits | new_splits).items()
    ]
    # A concurrent ingest at another image size writes the same rows to the same temporary file,
    # and may rename that file first.
    with suppress(FileNotFoundError):
        write_csv(split_file, rows)
    return list(new_splits)


def _describe_unmatched_rows(
    split_file: Path, rows: list[CsvRow], labels_without_row: list[str]
) -> str:
    """Return the error message for the `rows` of `split_file` that match no class of the dataset.

    Args:
        split_file: The split file.
        rows: The unmatched rows, each with a class name and a split name.
        labels_without_row: The dataset's classes that have no row. A misspelt row probably
            refers to one of these classes.
    """
    lines = [f"These rows of {split_file} match no class of the dataset:"]
    for line_number, (class_name, split_name) in rows:
        similar_labels = get_close_matches(class_name, labels_without_row, n=1)
        suggestion = f" Did you mean '{similar_labels[0]}'?" if similar_labels else ""
        lines.append(f"  line {line_number}: '{class_name}' in the split {split_name}.{suggestion}")
    if labels_without_row:
        lines.append(f"These classes have no row: {format_examples(labels_without_row)}.")
    lines.append(
        "If a class is misspelt or was renamed, correct its row. If you removed a class, delete "
        "its row. Do not delete the file, because it keeps the other classes in their splits."
    )
    return "\n".join(lines)


def _match_label(class_name: str, labels: Collection[str], location: str) -> str | None:
    """Return the element of `labels` that matches `class_name`, or None if none matches.

    Args:
        class_name: A class name as it is written in the split file.
        labels: The dataset's class labels.
        location: The file name and line number of `class_name`, for the error message.

    Raises:
        InputError: If `class_name` matches no label exactly, but several after normalization.
    """
    if class_name in labels:
        return class_name
    normalized_name = _normalize_label(class_name)
    matching_labels = [label for label in labels if _normalize_label(label) == normalized_name]
    if len(matching_labels) > 1:
        raise InputError(
            f"{location}: class '{class_name}' is ambiguous, because it matches "
            f"{' and '.join(matching_labels)}. Use the exact name of the class directory."
        )
    return matching_labels[0] if matching_labels else None


def _normalize_label(label: str) -> str:
    """Return `normalize_name(label)` without leading zeros, since spreadsheets save 007 as 7."""
    return normalize_name(label).lstrip("0")
