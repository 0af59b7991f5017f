"""`--truth`: reading the true labels, and matching them to the predicted photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from salnet_train.review.label_matching import LabelMatcher
from salnet_train.review.labelled_photos import LABEL_COLUMNS, resolve_rows
from salprep.datasets.class_entries import iter_class_entries
from salprep.errors import InputError
from salprep.io.csv_reader import read_columns
from salprep.io.hashing import hash_file
from salprep.io.path_summaries import format_examples


def read_truth(
    truth_path: Path, photo_paths: Sequence[Path], class_names: Sequence[str], query_path: Path
) -> dict[Path, str]:
    """Find the true label of each of `photo_paths`.

    A photo gets the label that `truth_path` gives to the same file, or else to a copy of the file.

    Args:
        truth_path: A CSV file with the columns `path` and `label`, or a directory that is laid out
            as <class>/<photo>.
        photo_paths: The photos that are predicted.
        class_names: The classifier's classes, to which the true labels are matched.
        query_path: The value of `--query`. A path in the CSV file may be relative to it.

    Returns:
        The true labels by element of `photo_paths`. A photo without a true label is omitted.

    Raises:
        InputError: `truth_path` is invalid, gives a photo two labels, or matches no photo.
    """
    if not truth_path.exists():
        raise InputError(
            f"Expected --truth to be a CSV file or a directory, but {truth_path} does not exist."
        )
    if truth_path.is_dir():
        label_by_file = _read_class_directories(truth_path, class_names)
    else:
        rows = read_columns(truth_path, LABEL_COLUMNS)
        label_by_file = resolve_rows(truth_path, rows, class_names, [query_path]).label_by_path
    true_labels = {
        path: label_by_file[resolved_path]
        for path in photo_paths
        if (resolved_path := path.resolve()) in label_by_file
    }
    if unmatched_paths := [path for path in photo_paths if path not in true_labels]:
        true_labels |= _match_by_content(unmatched_paths, label_by_file)
    if not true_labels:
        raise InputError(
            f"--truth {truth_path} labels none of the photos in {query_path}. Expected it to list "
            "or contain those files, or exact copies of them. Check the paths."
        )
    return true_labels


def _read_class_directories(directory: Path, class_names: Sequence[str]) -> dict[Path, str]:
    """Return the class of each photo under `directory`, by resolved path.

    Raises:
        InputError: The layout is invalid, or two class directories link to the same photo.
    """
    matcher = LabelMatcher(class_names)
    label_by_file: dict[Path, str] = {}
    for entry in iter_class_entries(directory, "", "", f"Use {directory}/<class>/<photo>."):
        path = (directory / entry.path).resolve()
        label = matcher.match_directory_name(entry.label)
        if label_by_file.setdefault(path, label) != label:
            raise _create_conflict_error(path, [label_by_file[path], label])
    return label_by_file


def _match_by_content(
    photo_paths: Sequence[Path], label_by_file: Mapping[Path, str]
) -> dict[Path, str]:
    """Return the label of each of `photo_paths` that has an exact copy in `label_by_file`."""
    photo_sizes = {path.stat().st_size for path in photo_paths}
    labels_by_hash = defaultdict(set)
    for path, label in label_by_file.items():
        if path.stat().st_size in photo_sizes:
            labels_by_hash[hash_file(path)].add(label)
    true_labels = {}
    for path in photo_paths:
        labels = sorted(labels_by_hash[hash_file(path)])
        if len(labels) > 1:
            raise _create_conflict_error(path, labels)
        if labels:
            true_labels[path] = labels[0]
    return true_labels


def _create_conflict_error(photo_path: Path, labels: Sequence[str]) -> InputError:
    return InputError(
        f"Expected one true label for {photo_path}, but --truth has copies of this photo with the "
        f"labels {format_examples(labels)}. Remove the copies that have a wrong label."
    )
