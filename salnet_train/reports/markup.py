"""Result tables in Markdown and LaTeX."""

import re
from pathlib import Path

from tabulate import LATEX_ESCAPE_RULES, tabulate

from salnet_train.reports.pivot import PivotTable, pivot_rows
from salnet_train.reports.rows import Row
from salprep.io.atomic import write_atomically

# An underscore between two letters or digits has no meaning in Markdown, and needs no backslash.
_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
# The characters that LaTeX would reject or misprint, and that `tabulate` does not escape.
_LATEX_SYMBOLS = str.maketrans(
    {
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "α": r"$\alpha$",
        "β": r"$\beta$",
        "τ": r"$\tau$",
        "|": r"\textbar{}",
        # At the start of a line, "[" and "*" would be arguments of the preceding \\.
        "[": "{[}",
        "*": "{*}",
    }
)
_LATEX_TEMPLATE = r"""\begin{{table*}}
\centering\small\setlength{{\belowcaptionskip}}{{6pt}}
\caption{{{caption}}}
\label{{{label}}}
{tabular}
\end{{table*}}
"""


def write_markup(rows: list[Row], output_path: Path) -> None:
    """Write `pivot_rows(rows)` as LaTeX if `output_path` ends in .tex, and else as Markdown."""
    tables = pivot_rows(rows)
    if output_path.suffix.lower() == ".tex":
        label = "tab:" + re.sub(r"[^A-Za-z0-9_]", "-", output_path.stem)
        blocks = [r"% The preamble needs \usepackage{booktabs}."]
        for number, table in enumerate(tables, 1):
            blocks.append(_format_latex(table, label if number == 1 else f"{label}:{number}"))
    else:
        blocks = list(map(_format_markdown, tables))
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text("\n".join(blocks), encoding="utf-8")


def _format_latex(table: PivotTable, label: str) -> str:
    """Return `table` as a LaTeX float with the reference `label`."""
    caption = table.caption.translate(str.maketrans(LATEX_ESCAPE_RULES))
    return _LATEX_TEMPLATE.format(
        caption=caption.translate(_LATEX_SYMBOLS),
        label=label,
        tabular=_format_grid(table, "latex_booktabs").translate(_LATEX_SYMBOLS),
    )


def _format_markdown(table: PivotTable) -> str:
    """Return the caption of `table` as a paragraph, followed by a pipe table."""
    escaped_table = table._replace(rows=[list(map(_escape_markdown, row)) for row in table.rows])
    return f"{_escape_markdown(table.caption)}\n\n{_format_grid(escaped_table, 'pipe')}\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", text)


def _format_grid(table: PivotTable, table_format: str) -> str:
    """Return the headings and rows of `table` in the `tabulate` format `table_format`."""
    value_count = len(table.headings) - table.label_count
    alignments = ["left"] * table.label_count + ["right"] * value_count
    return tabulate(
        table.rows, table.headings, table_format, colalign=alignments, disable_numparse=True
    )
