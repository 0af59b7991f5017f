"""The lines, columns and baselines of a table for a paper."""

import pytest

from salnet_train.reports.pivot import pivot_rows
from salprep.errors import InputError


def test_pivot_rows_returns_one_row_per_method_and_columns_for_each_shot(create_row):
    comparison = {"baseline": "sosn1", "difference": -1.5, "difference_ci95": 0.25}
    rows = [
        create_row(method="sosn", shot=5, accuracy=65),
        create_row(method="sosn", run="sosn1"),
        create_row(method="inter", accuracy=48.5, **comparison),
    ]
    (table,) = pivot_rows(rows)
    assert table.headings == ["Method", "1-shot", "Gain", "5-shot", "Gain"]
    assert table.rows == [
        ["sosn", "50.00 ± 1.00", "–", "65.00 ± 1.00", "–"],
        ["inter", "48.50 ± 1.00", "−1.50 ± 0.25", "–", "–"],
    ]
    assert table.caption.endswith("A gain is the difference from sosn, paired by episode.")


@pytest.mark.parametrize(
    ("column", "values", "expected_heading"),
    [
        ("alpha", [0.0, 0.5], "α"),
        ("way", [5, 10], "Way"),
        ("detector", ["rbd", "mnl"], "Detector"),
        ("backbone", ["conv4", "resnet12"], "Backbone"),
        ("method", ["inter"], "Method"),
    ],
)
def test_pivot_rows_labels_each_row_with_value_of_swept_setting(
    create_row, column, values, expected_heading
):
    (table,) = pivot_rows([create_row(**{column: value}) for value in values])
    assert table.headings == [expected_heading, "1-shot"]
    assert [cells[0] for cells in table.rows] == list(map(str, values))


def test_pivot_rows_with_baseline_per_backbone_notes_it_in_caption_and_shows_zero_gain(create_row):
    rows = []
    for backbone in "conv4", "resnet12":
        comparison = {"baseline": backbone, "difference": -0.0, "difference_ci95": 0.0}
        rows.append(create_row(method="cosine", backbone=backbone, run=backbone))
        rows.append(create_row(method="inter", backbone=backbone, **comparison))
    (table,) = pivot_rows(rows)
    assert "from cosine with the same backbone, paired" in table.caption
    assert table.rows[-1] == ["inter", "resnet12", "50.00 ± 1.00", "+0.00 ± 0.00"]


def test_pivot_rows_without_baseline_row_includes_baseline_run_in_caption(create_row):
    (table,) = pivot_rows([create_row(baseline="sosn1", difference=1, difference_ci95=1)])
    assert "difference from the run sosn1," in table.caption


def test_pivot_rows_with_many_shots_continues_in_second_table(create_row):
    first, second = pivot_rows([create_row(shot=shot, paper="56.7") for shot in (10, 1, 2, 3)])
    assert first.headings[1::2] == ["1-shot", "2-shot", "3-shot"]
    assert second.headings == ["Method", "10-shot", "Published"]
    assert second.rows == [["inter", "50.00 ± 1.00", "56.70"]]


def test_pivot_rows_with_duplicate_row_raises_input_error(create_row):
    with pytest.raises(InputError, match="2 rows for 'inter 1-shot'"):
        pivot_rows([create_row(), create_row(accuracy=60)])
