"""The subcommand `table`, which writes results as CSV, Markdown, LaTeX or a plot."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salnet_train.config.columns import Axis
from salprep.cli import Overwrite
from salprep.errors import InputError
from salprep.io.overwrite import protect_outputs
from salprep.io.suffixes import check_suffix

_MARKUP_SUFFIXES = (".md", ".tex")
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def tabulate_results(
    input_paths: Annotated[
        list[Path], Argument(help="JSON files from `salnet evaluate`, or one CSV table.")
    ],
    output_path: Annotated[
        Path | None,
        Option("--out", dir_okay=False, help="Write the table to this .csv, .md or .tex file."),
    ] = None,
    baseline: Annotated[
        str, Option(help="The method with which the others are compared. [default: the first]")
    ] = "",
    paper_table: Annotated[
        int,
        Option(
            "--paper", min=0, max=4, help="Add the accuracies from this table of the paper (1-4)."
        ),
    ] = 0,
    plot_path: Annotated[
        Path | None,
        Option("--plot", dir_okay=False, help="Write a plot to this .png, .pdf or .svg file."),
    ] = None,
    axis: Annotated[
        Axis, Option(metavar="COLUMN", help="The column on the plot's horizontal axis.")
    ] = "method",
    overwrite: Overwrite = False,
) -> None:
    """Collect evaluations into a table of accuracies, or format a table for a paper.

    Each row includes the paired difference from a baseline row. Evaluations that differ only in
    their training seed are averaged into one row.
    """
    from salnet_train.reports.csv_tables import read_table, write_table
    from salnet_train.reports.rows import format_result_row
    from salnet_train.reports.tables import build_table

    output_paths = [path for path in (output_path, plot_path) if path]
    if not output_paths:
        raise InputError("Expected an output file. Pass --out, --plot or both.")
    if plot_path and plot_path.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"--plot must be a .png, .pdf or .svg file, not {plot_path}.")
    writes_csv = output_path is not None and output_path.suffix.lower() not in _MARKUP_SUFFIXES
    csv_path = next((path for path in input_paths if path.suffix.lower() == ".csv"), None)
    if csv_path and len(input_paths) > 1:
        raise InputError(
            f"The CSV file {csv_path} must be the only input, but got {len(input_paths)} inputs."
        )
    if csv_path and (baseline or paper_table):
        raise InputError(
            f"--baseline and --paper cannot be used with the CSV input {csv_path}. Omit them, or "
            "pass the JSON files from `salnet evaluate`."
        )
    if csv_path and writes_csv:
        raise InputError(
            f"With the CSV input {csv_path}, --out must be a .md or .tex file, not {output_path}. "
            "To write a CSV file, pass the JSON files from `salnet evaluate`."
        )

    with protect_outputs("salnet table", output_paths, input_paths, overwrite):
        if output_path:
            check_suffix(output_path, ".csv", *_MARKUP_SUFFIXES)
        if csv_path:
            rows = read_table(csv_path)
        else:
            rows = build_table(input_paths, baseline, paper_table)
            print("\n".join(map(format_result_row, rows)))
        if output_path and writes_csv:
            write_table(rows, output_path)
        elif output_path:
            from salnet_train.reports.markup import write_markup

            write_markup(rows, output_path)
        if plot_path:
            from salnet_train.reports.plots import plot_table

            plot_table(rows, axis, plot_path)
