"""One row of a result table, and the formatting of its values as text."""

from typing import Any

from salnet_train.config.columns import DEFAULT_FRAMING, DEFAULT_QUERY_BACKGROUNDS
from salnet_train.config.method import DEFAULT_BACKBONE

type Row = dict[str, Any]

# The default values of each column that a table or plot shows only if some row has another value.
_OPTIONAL_COLUMN_DEFAULTS = {
    "backbone": ("", DEFAULT_BACKBONE),
    "framing": (DEFAULT_FRAMING,),
    "train_framing": (DEFAULT_FRAMING,),
    "query_backgrounds": (DEFAULT_QUERY_BACKGROUNDS,),
    "object_detector": ("",),
}


def list_default_columns(rows: list[Row]) -> list[str]:
    """Return the optional columns that are absent or have a default value in all of `rows`."""
    return [
        column
        for column, defaults in _OPTIONAL_COLUMN_DEFAULTS.items()
        if all(row[column] in defaults for row in rows if column in row)
    ]


def get_backbone_name(row: Row) -> str:
    """Return the backbone of the model in `row`, or "" if the model is a frozen encoder."""
    return "" if row["encoder"] else row["backbone"] or DEFAULT_BACKBONE


def get_non_default_cells(row: Row) -> dict[str, str]:
    """Return the cells of `row` in the optional columns whose value is not a default."""
    default_columns = list_default_columns([row])
    return {key: row[key] for key in _OPTIONAL_COLUMN_DEFAULTS if key not in default_columns}


def format_interval(mean: float | str, half_width: float | str, sign: str = "") -> str:
    """Return "`mean` ± `half_width`", or "" if `mean` is "". `sign="+"` forces a sign."""
    if mean == "":
        return ""
    mean_text = f"{float(mean):{sign}z.2f}"
    return mean_text if half_width == "" else f"{mean_text} ± {float(half_width):.2f}"


def format_result_row(row: Row) -> str:
    """Format `row` as one line, such as "mini mnl inter 5-way 1-shot: 57.05 ± 0.45%"."""
    labels = [row[key] for key in ("dataset", "part", "detector", "method") if row[key]]
    labels += [
        value if column == "backbone" else f"{column}={value}"
        for column, value in get_non_default_cells(row).items()
    ]
    template = "{way}-way {shot}-shot: {accuracy:.2f} ± {ci95:.2f}%"
    if row.get("baseline"):
        template += " (paired difference {difference:+.2f} ± {difference_ci95:.2f})"
    return " ".join([*labels, template.format(**row)])
