"""Writing and reading of a result table's CSV file."""

import csv
import io
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveInt, ValidationError

from salnet_train.config.columns import (
    DEFAULT_FRAMING,
    DEFAULT_QUERY_BACKGROUNDS,
    NOT_RECORDED,
    Framing,
    QueryBackgrounds,
)
from salnet_train.reports.rows import Row, get_backbone_name, list_default_columns
from salnet_train.runs.records import Blank
from salprep.errors import InputError
from salprep.io.csv_writer import unescape_csv_formula, write_csv
from salprep.io.text import read_text


class _TableRow(BaseModel):
    """The columns that plots and formatted tables use. A table may lack those with a default."""

    model_config = ConfigDict(allow_inf_nan=False)

    dataset: str
    split: str
    part: str
    way: PositiveInt
    shot: PositiveInt
    queries: PositiveInt
    episodes: PositiveInt
    protocol: str
    detector: str
    size: PositiveInt
    framing: Framing = DEFAULT_FRAMING
    query_backgrounds: QueryBackgrounds = DEFAULT_QUERY_BACKGROUNDS
    object_detector: str = ""
    source_size: str
    radii: str
    method: str
    backbone: str = ""
    encoder: str
    alpha: float
    beta: float
    tau: float
    method_changes: str = NOT_RECORDED
    recipe: str
    recipe_changes: str = NOT_RECORDED
    run: str
    trainings: PositiveInt
    train_dataset: str
    train_part: str
    train_detector: str
    train_size: PositiveInt
    train_framing: Framing = DEFAULT_FRAMING
    train_way: PositiveInt
    train_shot: PositiveInt
    accuracy: float
    ci95: NonNegativeFloat
    baseline: str
    difference: float | Blank
    difference_ci95: float | Blank
    paper: float | Blank = ""
    paper_ci95: float | Blank = ""


def write_table(rows: list[Row], path: Path) -> None:
    """Write `rows` to `path` as CSV, without the optional columns that have only defaults."""
    omitted_columns = list_default_columns(rows)
    write_csv(path, [{key: row[key] for key in row if key not in omitted_columns} for row in rows])


def read_table(path: Path) -> list[Row]:
    """Read the result table at `path`, which may be edited or from an earlier release.

    Raises:
        InputError: If the file has no rows, lacks a column or has an invalid cell.
    """
    reader = csv.DictReader(io.StringIO(read_text(path), newline=""))
    rows = []
    try:
        for cells in reader:
            # A line with too few or too many cells has values that are not strings.
            values = {
                column: unescape_csv_formula(cell)
                for column, cell in cells.items()
                if isinstance(cell, str)
            }
            row = _TableRow.model_validate(values).model_dump()
            rows.append(row | {"backbone": get_backbone_name(row)})
    except csv.Error as error:
        raise InputError(f"{path} is not a valid CSV file: {error}.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        column = first_error["loc"][0]
        problem = f"has the invalid value {first_error['input']!r}"
        if first_error["type"] == "missing":
            problem = "is missing"
        raise InputError(
            f"{path}, line {reader.line_num}: the column '{column}' {problem}. Expected a "
            "comma-separated table that `salnet table` or `salnet run` wrote."
        ) from None
    if not rows:
        raise InputError(f"Expected at least one row of results in {path}, but it has none.")
    return rows
