"""Reading a user's corrections from the gallery's CSV file, or from an edited `labels.csv`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from salnet_train.review.label_matching import LabelMatcher
from salnet_train.review.labelled_photos import LABEL_COLUMNS, format_location, resolve_rows
from salnet_train.review.rows import UNKNOWN_LABEL, ResultRow, get_example_class
from salprep.errors import InputError
from salprep.io.csv_reader import CsvRow, open_table, read_columns
from salprep.io.path_summaries import format_count, format_examples

_RESULT_COLUMNS = *LABEL_COLUMNS, "runner_up", "nearest_example"
_PREDICTION_COLUMNS = frozenset(ResultRow._fields).difference(LABEL_COLUMNS)
_PLAIN_FILE_ADVICE = (
    "To use labels as corrections whether or not you edited them, delete the rows that you have "
    "not checked, and all columns except 'path' and 'label'."
)


def read_corrections(csv_path: Path, class_names: Sequence[str]) -> dict[Path, str]:
    """Read the labels that a user has assigned to photos.

    Every row of a file with the columns `path` and `label` is a correction. In a file that also
    has the other columns of `labels.csv`, only the rows with an edited label are corrections,
    because the other rows hold the classifier's own predictions.

    Args:
        csv_path: The CSV file. A relative path in it is resolved against the working directory or
            the directory of `csv_path`.
        class_names: The classifier's classes.

    Returns:
        The label of each photo, by resolved path and in the order of the rows. A label is one of
        `class_names`, UNKNOWN_LABEL, or the name of a new class.

    Raises:
        InputError: The file is missing or has no corrections, a corrected photo does not exist, or
            a row is invalid, is ambiguous or conflicts with another row.
    """
    if not csv_path.exists():
        raise InputError(
            f"Expected a CSV file of corrections, but {csv_path} does not exist. If you saved it "
            "from the gallery, look in the browser's download directory."
        )
    label_by_path, missing_rows = resolve_rows(
        csv_path, _read_correction_rows(csv_path, class_names), class_names
    )
    if missing_rows:
        raise InputError(
            f"Cannot find {format_count(len(missing_rows), 'photo', 'photos')} that {csv_path} "
            f"lists: {format_examples([row.values[0] for row in missing_rows])}. The first is on "
            f"line {missing_rows[0].line_number}. Relative paths are resolved against the working "
            "directory or the CSV file's directory. Correct the paths, or delete the rows."
        )
    return label_by_path


def _read_correction_rows(csv_path: Path, class_names: Sequence[str]) -> list[CsvRow]:
    """Return the rows of `csv_path` that are corrections. See `read_corrections`."""
    table = open_table(csv_path, LABEL_COLUMNS)
    if _PREDICTION_COLUMNS.isdisjoint(table.header):
        if rows := list(table.rows):
            return rows
        raise InputError(f"Expected corrections in {csv_path}, but the file has only a header.")
    if missing_columns := [column for column in _RESULT_COLUMNS if column not in table.header]:
        raise InputError(
            f"{csv_path} contains predictions, but its edited rows cannot be identified without "
            f"these columns: {format_examples(missing_columns)}. {_PLAIN_FILE_ADVICE}"
        )
    result_rows = read_columns(csv_path, _RESULT_COLUMNS)
    if rows := list(_filter_edited_rows(csv_path, result_rows, class_names)):
        return rows
    raise InputError(
        f"Expected an edited label in {csv_path}, but every label is the classifier's prediction. "
        f"{_PLAIN_FILE_ADVICE}"
    )


def _filter_edited_rows(
    csv_path: Path, rows: Sequence[CsvRow], class_names: Sequence[str]
) -> Iterator[CsvRow]:
    """Yield the `rows` whose label differs from the label that `salnet predict` wrote.

    The original label is reconstructed from the other columns. The best class is the class of
    `nearest_example`. If `runner_up` is the best class, the original label is UNKNOWN_LABEL.
    Otherwise the original label is the best class.

    Args:
        csv_path: The file that contains `rows`, for error messages.
        rows: Rows with the values of _RESULT_COLUMNS.
        class_names: The classifier's classes, which may have changed since the prediction.
    """
    best_classes = [get_example_class(row.values[-1]) for row in rows]
    matcher = LabelMatcher({*class_names, *best_classes})
    for row, best_class in zip(rows, best_classes, strict=True):
        _, label, runner_up, nearest_example = row.values
        location = format_location(csv_path, row)
        if not best_class:
            raise InputError(
                f"{location}: expected 'nearest_example' to have the form <class>/<name>, but got "
                f"{nearest_example!r}. Edit only the column 'label'."
            )
        if runner_up not in class_names:
            runner_up = matcher.match_label(runner_up, location)
        original_label = UNKNOWN_LABEL if runner_up == best_class else best_class
        if label != original_label and matcher.match_label(label, location) != original_label:
            yield row
