"""The grouping of result rows into the series of a plot, or the rows of a pivot table."""

from collections.abc import Iterable, Sequence

from salnet_train.config.columns import NO_DETECTOR, SERIES_COLUMNS, TASK_COLUMNS
from salnet_train.reports.rows import Row

# These columns form separate series only where two points would otherwise coincide.
TIE_BREAKING_COLUMNS = (
    "train_shot",
    "train_way",
    "alpha",
    "beta",
    "tau",
    "train_part",
    "train_detector",
    "train_size",
    "train_framing",
    "radii",
    "method_changes",
    "recipe_changes",
    "run",
)
LABEL_TEMPLATES = {
    "way": "{}-way",
    "shot": "{}-shot",
    "size": "size {}",
    "framing": "framing {}",
    "query_backgrounds": "{} backgrounds",
} | {column: column + " {}" for column in TIE_BREAKING_COLUMNS if not column.endswith("_changes")}


def list_distinct_values(rows: Iterable[Row], column: str) -> list[str]:
    """Return the distinct cells of `column` as text, except for empty cells and NO_DETECTOR."""
    cells = dict.fromkeys(str(row[column]) for row in rows)
    return [cell for cell in cells if cell not in ("", NO_DETECTOR)]


def select_series_columns(rows: list[Row], x_column: str) -> list[str]:
    """Return the columns that distinguish those `rows` that share a task and a value of `x_column`.

    The result has the SERIES_COLUMNS that vary among `rows`, except `x_column`. A column of
    TIE_BREAKING_COLUMNS is added if it separates rows that the columns so far do not distinguish.
    """
    series_columns = [
        column
        for column in SERIES_COLUMNS
        if column != x_column and len(list_distinct_values(rows, column)) > 1
    ]
    for column in TIE_BREAKING_COLUMNS:
        key_columns = [*TASK_COLUMNS, x_column, *series_columns]
        if len(group_rows(rows, [*key_columns, column])) > len(group_rows(rows, key_columns)):
            series_columns.append(column)
    return series_columns


def format_label(row: Row, columns: Iterable[str]) -> str:
    """Return a label such as "inter 5-way" from the values of `row` in `columns`."""
    words = [LABEL_TEMPLATES.get(column, "{}").format(row[column]) for column in columns]
    return " ".join(word for word in words if word)


def group_rows(rows: Iterable[Row], columns: Sequence[str]) -> dict[str, list[Row]]:
    """Group `rows` by `format_label(row, columns)`, in the order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(format_label(row, columns), []).append(row)
    return groups
