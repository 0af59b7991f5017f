"""Plots of result tables, with the size and fonts of a figure in a two-column paper."""

import math
from operator import itemgetter
from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from salnet_train.config.columns import TASK_COLUMNS
from salnet_train.reports.captions import describe_evaluation, format_heading
from salnet_train.reports.grouping import group_rows, select_series_columns
from salnet_train.reports.rows import Row, list_default_columns
from salprep.io.atomic import write_atomically

MAX_PANEL_COLUMNS = 2
PANEL_WIDTH_INCHES = 3.3  # One panel fills one column of a paper.
PANEL_HEIGHT_INCHES = 2.7
TEXT_LINE_INCHES = 0.14
CAPTION_CHARACTERS_PER_PANEL = 60
TITLE_CHARACTERS = 45
LEGEND_COLUMNS_PER_PANEL = 2
LEGEND_LABEL_CHARACTERS = 20
COLOR_COUNT = 10  # Matplotlib's default cycle. Further series repeat it.
MARKERS = "os^DvPX"  # Series also differ in their markers, so they are distinct in greyscale.
# No lines join the points along these axes.
CATEGORICAL_AXES = "dataset", "framing", "method", "backbone", "detector"
SERIES_SPREAD = 0.5  # The fraction of a category's width over which its series are spread.

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.ymargin": 0.1,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # TrueType. Many publishers reject Matplotlib's default, Type 3.
    "text.parse_math": False,  # Text between $ signs in a user's name is not a formula.
}


def plot_table(rows: list[Row], x_column: str, output_path: Path) -> None:
    """Plot `rows` against `x_column`, in the format that the suffix of `output_path` names.

    A paper typesets its own captions, so a PDF file has the caption only in its metadata.
    """
    caption = describe_evaluation(rows, [x_column, *select_series_columns(rows, x_column)])
    with rc_context(_STYLE), write_atomically(output_path) as temporary_path:
        if output_path.suffix.lower() == ".pdf":
            # Without a creation date, the same rows give the same bytes.
            metadata = {"Subject": caption, "CreationDate": None}
            create_figure(rows, x_column).savefig(temporary_path, metadata=metadata)
        else:
            create_figure(rows, x_column, caption).savefig(temporary_path, dpi=200)


def create_figure(rows: list[Row], x_column: str, caption: str = "") -> Figure:
    """Plot the accuracy of `rows` against `x_column`, with one panel for each task."""
    omitted_columns = [x_column, *list_default_columns(rows)]
    panels = group_rows(rows, [column for column in TASK_COLUMNS if column not in omitted_columns])
    series_columns = select_series_columns(rows, x_column)
    series_labels = list(group_rows(rows, series_columns))
    grid_columns = min(len(panels), MAX_PANEL_COLUMNS)
    grid_rows = math.ceil(len(panels) / grid_columns)

    figure = Figure(layout="constrained")
    handles_by_label: dict[str, Any] = {}  # Matplotlib's types omit containers as legend handles.
    for panel_number, (title, panel_rows) in enumerate(panels.items(), 1):
        title = fill(title, TITLE_CHARACTERS)
        axes = figure.add_subplot(grid_rows, grid_columns, panel_number, title=title)
        if x_column not in CATEGORICAL_AXES:
            panel_rows = sorted(panel_rows, key=itemgetter(x_column))
        # The values are evenly spaced, so that a sweep such as 0, 0.005, 0.5 stays readable.
        x_values = list(dict.fromkeys(row[x_column] for row in panel_rows))
        _format_axes(axes, x_column, x_values)
        for label, series_rows in group_rows(panel_rows, series_columns).items():
            series_index = series_labels.index(label)
            offset = 0.0
            if x_column in CATEGORICAL_AXES:
                offset = SERIES_SPREAD * ((series_index + 0.5) / len(series_labels) - 0.5)
            points = [(x_values.index(row[x_column]) + offset, row) for row in series_rows]
            handles_by_label[label] = _plot_series(axes, points, x_column, label, series_index)

    legend_entries = {}
    if series_columns:
        legend_entries = {label or "default": handles_by_label[label] for label in series_labels}
    if any(row.get("paper") for row in rows):
        legend_entries["published"] = Line2D(
            [], [], color="gray", linestyle="", marker="o", markerfacecolor="none"
        )
    line_count = _add_legend(figure, legend_entries, LEGEND_COLUMNS_PER_PANEL * grid_columns)
    if caption:
        caption = fill(caption, CAPTION_CHARACTERS_PER_PANEL * grid_columns)
        figure.supxlabel(caption, fontsize="small")
        line_count += len(caption.splitlines())
    height = PANEL_HEIGHT_INCHES * grid_rows + TEXT_LINE_INCHES * line_count
    figure.set_size_inches(PANEL_WIDTH_INCHES * grid_columns, height)
    return figure


def _format_axes(axes: Axes, x_column: str, x_values: list[Any]) -> None:
    """Label `axes`, with `x_values` at the positions 0, 1, ... and half a step from each edge."""
    labels = [f"{value:g}" if isinstance(value, float) else str(value) for value in x_values]
    if x_column in CATEGORICAL_AXES and len(labels) > 3:
        axes.set_xticks(range(len(labels)), labels, rotation=30, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(range(len(labels)), labels)
    axes.set(xlim=(-0.5, len(labels) - 0.5), xlabel=format_heading(x_column), ylabel="Accuracy (%)")
    axes.grid(axis="y", alpha=0.3)


def _add_legend(figure: Figure, handles_by_label: dict[str, Any], column_count: int) -> int:
    """Add a legend above the panels, unless it is empty. Return its maximum height in lines."""
    if not handles_by_label:
        return 0
    labels = [fill(label, LEGEND_LABEL_CHARACTERS) for label in handles_by_label]
    handles = list(handles_by_label.values())
    figure.legend(handles, labels, loc="outside upper center", ncols=column_count, frameon=False)
    max_label_lines = max(len(label.splitlines()) for label in labels)
    return max_label_lines * math.ceil(len(labels) / column_count)


def _plot_series(
    axes: Axes, points: list[tuple[float, Row]], x_column: str, label: str, series_index: int
) -> ErrorbarContainer:
    """Plot the accuracies of one series with error bars, and the paper's with hollow markers.

    Args:
        axes: The panel to plot in.
        points: The horizontal position and the row of each point.
        x_column: The column on the horizontal axis.
        label: The name of the series.
        series_index: The index that selects the colour and the marker.

    Returns:
        The handle that represents the series in a legend.
    """
    style: dict[str, Any] = {
        "color": f"C{series_index % COLOR_COUNT}",
        "marker": MARKERS[series_index % len(MARKERS)],
    }
    is_categorical = x_column in CATEGORICAL_AXES
    handle = axes.errorbar(
        [position for position, _ in points],
        [row["accuracy"] for _, row in points],
        [row["ci95"] for _, row in points],
        linestyle="" if is_categorical else "-",
        label=label,
        **style,
    )
    if published_points := [(position, row) for position, row in points if row.get("paper")]:
        axes.plot(
            [position for position, _ in published_points],
            [float(row["paper"]) for _, row in published_points],
            linestyle="" if is_categorical else ":",
            markerfacecolor="none",
            **style,
        )
    return handle
