"""Reading named columns from CSV files that were typed by hand or exported by a spreadsheet."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from salprep.errors import InputError
from salprep.io.csv_writer import unescape_csv_formula
from salprep.io.text import read_text
from salprep.runtime.names import normalize_name

_DELIMITERS = ",;\t| "
_MAX_REPORTED_HEADERS = 2


class CsvRow(NamedTuple):
    """One row of a CSV file. `line_number` is counted from 1."""

    line_number: int
    values: list[str]


class CsvTable(NamedTuple):
    """A CSV file whose header has been found.

    Attributes:
        header: The normalized names of all columns in the file.
        columns: The names of the selected columns.
        rows: The non-empty rows below the header, with the values of `columns`. Iteration raises
            InputError at an invalid row.
    """

    header: list[str]
    columns: tuple[str, ...]
    rows: Iterator[CsvRow]


def _parse_rows(path: Path, text: str, delimiter: str) -> Iterator[CsvRow]:
    """Yield the non-empty rows of `text`, with the whitespace around each value removed.

    Raises:
        InputError: `text`, which is the content of the file at `path`, cannot be parsed.
    """
    # The appended line breaks become a final empty row, unless a quote is still open there.
    lines = io.StringIO(text + "\n\n", newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    values: list[str] = []
    line_number = next_line_number = 1  # A row with quoted values can span several lines.
    try:
        for raw_values in reader:
            line_number, next_line_number = next_line_number, reader.line_num + 1
            values = [value.strip() for value in raw_values]
            if any(values):
                yield CsvRow(line_number, values)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {next_line_number}: {error}. Check the line for an unclosed quote."
        ) from None
    if values:
        raise InputError(
            f"{path}, line {line_number}: a double quote is never closed. Close or remove it."
        )


def _select_columns(
    path: Path, header: list[str], columns: tuple[str, ...], rows: Iterator[CsvRow]
) -> Iterator[CsvRow]:
    """Yield each of `rows` reduced to the values of `columns`, in the order of `columns`.

    Args:
        path: The CSV file, for error messages.
        header: The names of all columns in the file.
        columns: The names of the columns to keep.
        rows: The rows below the header.

    Raises:
        InputError: `header` repeats one of `columns`, or a row has more values than `header` has
            names, or a row has no value in one of `columns`.
    """
    for column in columns:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns named '{column}'. Remove or rename one.")
    for line_number, values in rows:
        if any(values[len(header) :]):
            raise InputError(
                f"{path}, line {line_number}: expected at most {len(header)} values, one for each "
                f"column, but got {len(values)}. Put double quotes around any value that contains "
                "the delimiter."
            )
        value_by_column = dict(zip(header, values, strict=False))
        empty_columns = [column for column in columns if not value_by_column.get(column)]
        if empty_columns:
            raise InputError(
                f"{path}, line {line_number}: expected a value for "
                f"{' and '.join(map(repr, empty_columns))}, but the row is {values}."
            )
        selected_values = [unescape_csv_formula(value_by_column[column]) for column in columns]
        yield CsvRow(line_number, selected_values)


def open_table(path: Path, *column_sets: tuple[str, ...]) -> CsvTable:
    """Find the header of a CSV file, and select some named columns.

    Each delimiter in _DELIMITERS is tried in turn. The header is the first row that contains every
    name in one of `column_sets`. Rows above the header, such as a title, are ignored.

    Args:
        path: The CSV file.
        column_sets: Alternative tuples of column names, in the form that `normalize_name` returns.
            The first tuple that matches is selected.

    Raises:
        InputError: The file is not Unicode text, or has no matching header.
    """
    text = read_text(path)
    known_names = {name for columns in column_sets for name in columns}
    for delimiter in _DELIMITERS:
        rows = _parse_rows(path, text, delimiter)
        with suppress(InputError):  # A valid file may fail to parse with the wrong delimiter.
            for row in rows:
                header = [normalize_name(value) for value in row.values]
                if known_names.isdisjoint(header):
                    continue
                columns = next(filter(set(header).issuperset, column_sets), None)
                if columns:
                    return CsvTable(header, columns, _select_columns(path, header, columns, rows))
    expected_headers = " or ".join(
        repr(",".join(columns)) for columns in column_sets[:_MAX_REPORTED_HEADERS]
    )
    actual_content = f"starts with {text[:60]!r}" if text.strip() else "is empty"
    raise InputError(
        f"Expected a header with the columns {expected_headers} in {path}, but the file "
        f"{actual_content}."
    )


def read_columns(path: Path, columns: tuple[str, ...]) -> list[CsvRow]:
    """Return the values of `columns` in each row of the CSV file `path`. See `open_table`."""
    return list(open_table(path, columns).rows)
