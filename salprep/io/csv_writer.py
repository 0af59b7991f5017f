"""Writing CSV files in which a spreadsheet evaluates no value as a formula."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from salprep.io.atomic import write_atomically

_FORMULA_PATTERN = re.compile(
    r"""
    '*\s*                                # Leading quotes match too, so escaping is reversible.
    (?!([-+]?\d+(\.\d+)?([ ]|\Z))+\Z)    # Signed numbers separated by spaces are not a formula.
    [=+@-]                               # A spreadsheet starts a formula at these characters.
    """,
    re.VERBOSE,
)


def escape_csv_formula(value: Any) -> Any:
    """Return `value`, prefixed with a single quote if a spreadsheet could read it as a formula.

    A leading single quote makes a spreadsheet treat the cell as text.
    """
    if isinstance(value, str) and _FORMULA_PATTERN.match(value):
        return f"'{value}"
    return value


def unescape_csv_formula(value: str) -> str:
    """Return `value` without the leading single quote that `escape_csv_formula` may have added."""
    if value.startswith("'") and _FORMULA_PATTERN.match(value):
        return value[1:]
    return value


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Write `rows` to `path` atomically as UTF-8 CSV. The first row's keys are the header."""
    with (
        write_atomically(path) as temporary_path,
        # With surrogateescape, a file name that is not valid UTF-8 keeps its original bytes.
        temporary_path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.DictWriter(file, fieldnames=list(rows[0]), lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({column: escape_csv_formula(value) for column, value in row.items()})
