"""A results table as aligned text for a terminal."""

import csv
from pathlib import Path

from salnet_train.reports.rows import format_interval
from salprep.io.csv_writer import unescape_csv_formula

# These columns are shown if the table has them.
_MAIN_COLUMNS = ("method", "backbone", "detector", "framing", "query_backgrounds", "way", "shot")
# An optional column is shown only if its value differs between rows.
_OPTIONAL_COLUMNS = ("dataset", "part", "train_way", "train_shot", "size", "alpha", "beta", "tau")
_EXCLUSION_COLUMNS = ("leaked_images", "duplicate_images")  # Each is shown unless it is all zero.


def _select_columns(rows: list[dict[str, str]]) -> dict[str, list[str]]:
    """Return the cells to show for `rows`, by column heading."""
    columns = {name: [row.get(name, "") for row in rows] for name in _MAIN_COLUMNS}
    for name in _OPTIONAL_COLUMNS:
        cells = [unescape_csv_formula(row[name]) for row in rows]
        # `train_way` and `train_shot` usually just repeat `way` and `shot`.
        is_duplicate = cells == columns.get(name.removeprefix("train_"))
        if len(set(cells)) > 1 and not is_duplicate:
            columns[name] = cells
    for name in _EXCLUSION_COLUMNS:
        cells = [row.get(name, "0") for row in rows]
        if set(cells) != {"0"}:
            columns[name] = cells
    columns["accuracy (%)"] = [format_interval(row["accuracy"], row["ci95"]) for row in rows]
    columns["vs baseline"] = [
        format_interval(row["difference"], row["difference_ci95"], sign="+") for row in rows
    ]
    columns["paper"] = [
        format_interval(row.get("paper", ""), row.get("paper_ci95", "")) for row in rows
    ]
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def format_results_table(path: Path) -> str:
    """Format the main columns of a results table as aligned text.

    Args:
        path: A CSV file that `salnet table` wrote.

    Returns:
        A line of headings and a line for each row, with the settings that distinguish the rows,
        the accuracy, the paired difference from the baseline and the paper's accuracy.
    """
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    padded_columns = []
    for heading, cells in _select_columns(rows).items():
        width = max(len(text) for text in (heading, *cells))
        padded_columns.append([text.ljust(width) for text in (heading, *cells)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded_columns, strict=True))
