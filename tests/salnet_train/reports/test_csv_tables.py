"""Writing and reading of a result table's CSV file."""

from pathlib import Path

import pytest

from salnet_train.reports.csv_tables import read_table, write_table
from salnet_train.reports.pivot import pivot_rows
from salnet_train.reports.tables import build_table
from salprep.errors import InputError

DOCUMENTED_TABLES = sorted((Path(__file__).parents[3] / "docs/results").glob("mini_*.csv"))


@pytest.mark.parametrize(
    ("columns", "expected_backbone", "has_backbone_column"),
    [({}, "conv4", False), ({"encoder": "x"}, "", False), ({"backbone": "a:B"}, "a:B", True)],
)
def test_write_table_writes_backbone_column_only_for_other_backbone(
    write_evaluation, tmp_path, columns, expected_backbone, has_backbone_column
):
    path = tmp_path / "table.csv"
    rows = build_table([write_evaluation("a", method="sosn"), write_evaluation("b", **columns)])
    write_table(rows, path)
    assert ("backbone" in path.read_text()) == has_backbone_column
    assert [row["backbone"] for row in read_table(path)] == ["conv4", expected_backbone]


def test_read_table_gives_same_formatted_table_as_evaluations(write_evaluation, tmp_path):
    paths = [write_evaluation("a", [40, 50]), write_evaluation("b", [30, 45], method="=formula")]
    rows = build_table(paths, paper_table=1)
    write_table(rows, tmp_path / "table.csv")
    assert pivot_rows(read_table(tmp_path / "table.csv")) == pivot_rows(rows)


@pytest.mark.parametrize("path", DOCUMENTED_TABLES, ids=lambda path: path.name)
def test_read_table_with_documented_table_gives_cell_for_each_accuracy(path):
    rows = read_table(path)
    cells = {cell for table in pivot_rows(rows) for cells in table.rows for cell in cells}
    assert {f"{row['accuracy']:.2f} ± {row['ci95']:.2f}" for row in rows} <= cells


@pytest.mark.parametrize(
    ("edit_text", "message_pattern"),
    [
        (lambda text: text.replace("12.5", "high"), "line 2: .*'accuracy' .* value 'high'"),
        (lambda text: text.replace("12.5", "nan"), "'accuracy' has the invalid value 'nan'"),
        (lambda text: text.replace(",ci95", ",other"), "the column 'ci95' is missing"),
        (lambda text: text.replace(",", ";"), "is missing. Expected a comma-separated table"),
        (lambda text: text[:-30], "line 2: the column .* is missing"),
        (lambda text: text.replace("toy", "a,b", 1), "line 2: the column .* invalid value"),
        (lambda text: "", "Expected at least one row"),
    ],
)
def test_read_table_with_invalid_edit_raises_input_error(
    create_row, tmp_path, edit_text, message_pattern
):
    path = tmp_path / "table.csv"
    write_table([create_row(accuracy=12.5)], path)
    path.write_text(edit_text(path.read_text()))
    with pytest.raises(InputError, match=message_pattern):
        read_table(path)
