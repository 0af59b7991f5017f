"""The layout of a result table for a paper: a row for each model, and columns for each shot."""

from itertools import batched
from typing import NamedTuple

from salnet_train.config.columns import TASK_COLUMNS
from salnet_train.reports.captions import describe_evaluation, format_heading
from salnet_train.reports.grouping import (
    format_label,
    group_rows,
    list_distinct_values,
    select_series_columns,
)
from salnet_train.reports.rows import Row, format_interval
from salprep.errors import InputError

MAX_VALUE_COLUMNS = 6  # A table with more columns of numbers would be wider than a page.
EMPTY_CELL = "–"


class _Measure(NamedTuple):
    """A mean with its confidence interval, which is shown once for each shot."""

    heading_template: str
    mean_column: str
    interval_column: str
    sign: str = ""  # "+" shows the sign of a positive mean too.


_ACCURACY = _Measure("{shot}-shot", "accuracy", "ci95")
_GAIN = _Measure("Gain", "difference", "difference_ci95", sign="+")
_PUBLISHED = _Measure("Published", "paper", "paper_ci95")


class PivotTable(NamedTuple):
    """The text of one table, without markup.

    Attributes:
        caption: The sentences that explain the table.
        headings: The heading of each column.
        rows: The cells of each row below the headings.
        label_count: The number of leading columns that identify a row. The others hold numbers.
    """

    caption: str
    headings: list[str]
    rows: list[list[str]]
    label_count: int


def pivot_rows(rows: list[Row]) -> list[PivotTable]:
    """Rearrange `rows` into tables that each have at most MAX_VALUE_COLUMNS numeric columns.

    Raises:
        InputError: If two of `rows` belong in the same cell.
    """
    label_columns = _select_label_columns(rows)
    for label, cell_rows in group_rows(rows, [*label_columns, "shot"]).items():
        if len(cell_rows) > 1:
            raise InputError(f"The table has {len(cell_rows)} rows for '{label}'. Keep only one.")
    measures = [
        measure
        for measure in (_ACCURACY, _GAIN, _PUBLISHED)
        if any(row.get(measure.mean_column, "") != "" for row in rows)
    ]
    sentences = [describe_evaluation(rows, label_columns)]
    if _GAIN in measures:
        sentences.append(_describe_baselines(rows, label_columns))
    if _PUBLISHED in measures:
        sentences.append("The published accuracies are from Zhang, Zhang and Koniusz (CVPR 2019).")

    tables: list[PivotTable] = []
    all_shots = sorted({row["shot"] for row in rows})
    for shots in batched(all_shots, MAX_VALUE_COLUMNS // len(measures)):
        headings = list(map(format_heading, label_columns))
        headings += [
            measure.heading_template.format(shot=shot) for shot in shots for measure in measures
        ]
        lines = [
            [str(result_rows[0][column]) or EMPTY_CELL for column in label_columns]
            + _format_value_cells(result_rows, shots, measures)
            for result_rows in group_rows(rows, label_columns).values()
        ]
        caption = "Continuation of the previous table." if tables else " ".join(sentences)
        tables.append(PivotTable(caption, headings, lines, len(label_columns)))
    return tables


def _select_label_columns(rows: list[Row]) -> list[str]:
    """Return the columns that distinguish `rows` with the same shot, or else just "method"."""
    task_columns = [
        column
        for column in ("train_part", *TASK_COLUMNS)
        if column != "shot" and len(list_distinct_values(rows, column)) > 1
    ]
    label_columns = dict.fromkeys(task_columns + select_series_columns(rows, "shot"))
    return list(label_columns) or ["method"]


def _format_value_cells(
    result_rows: list[Row], shots: tuple[int, ...], measures: list[_Measure]
) -> list[str]:
    """Return the numeric cells of one pivot table row: one for each (shot, measure) pair.

    `result_rows` holds the results of one model, with at most one row for each shot.
    """
    row_by_shot = {row["shot"]: row for row in result_rows}
    cells = []
    for shot in shots:
        row = row_by_shot.get(shot, {})
        for measure in measures:
            mean, interval = row.get(measure.mean_column, ""), row.get(measure.interval_column, "")
            text = format_interval(mean, interval, measure.sign)
            cells.append(text.replace("-", "−") or EMPTY_CELL)
    return cells


def _describe_baselines(rows: list[Row], label_columns: list[str]) -> str:
    """Return a sentence that says which rows the gains in `rows` are relative to.

    The sentence identifies a baseline by its values in `label_columns`, and omits each column in
    which every row equals its baseline. If a baseline's row was deleted from the CSV file, the
    sentence gives the name of the baseline's run instead.
    """
    row_by_key = {(row["run"], format_label(row, TASK_COLUMNS)): row for row in rows}
    pairs, deleted_runs = [], []
    for row in rows:
        if baseline := row_by_key.get((row["baseline"], format_label(row, TASK_COLUMNS))):
            pairs.append((row, baseline))
        elif row["baseline"]:
            deleted_runs.append(f"the run {row['baseline']}")
    compared_columns = [
        column
        for column in label_columns
        if any(row[column] != baseline[column] for row, baseline in pairs)
    ]
    names = [format_label(baseline, compared_columns) for _, baseline in pairs] + deleted_runs
    description = " or ".join(name or "the unmodified model" for name in dict.fromkeys(names))
    shared_columns = [column for column in label_columns if column not in compared_columns]
    if pairs and shared_columns:
        description += f" with the same {' and '.join(shared_columns).replace('_', ' ')}"
    return f"A gain is the difference from {description}, paired by episode."
