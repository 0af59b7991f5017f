"""Results tables as aligned text."""

from salnet_train.reports.terminal import format_results_table
from salprep.io.csv_writer import write_csv

BASELINE_ROW = {
    "dataset": "mini",
    "part": "",
    "method": "sosn",
    "detector": "none",
    "way": 5,
    "shot": 1,
    "train_way": 5,
    "train_shot": 1,
    "size": 84,
    "alpha": 0.0,
    "beta": 0.0,
    "tau": 0.0,
    "accuracy": 52.5,
    "ci95": 0.4,
    "difference": "",
    "difference_ci95": "",
}


def format_rows(rows, directory):
    write_csv(directory / "table.csv", rows)
    return format_results_table(directory / "table.csv").splitlines()


def test_format_results_table_aligns_columns_and_adds_settings_that_differ(tmp_path):
    changes = {"method": "inter", "alpha": 30.0, "difference": 1.5, "difference_ci95": 0.25}
    assert format_rows([BASELINE_ROW, BASELINE_ROW | changes], tmp_path) == [
        "method  detector  way  shot  alpha  accuracy (%)  vs baseline",
        "sosn    none      5    1     0.0    52.50 ± 0.40",
        "inter   none      5    1     30.0   52.50 ± 0.40  +1.50 ± 0.25",
    ]


def test_format_results_table_omits_train_shot_that_equals_shot(tmp_path):
    rows = [BASELINE_ROW, BASELINE_ROW | {"shot": 5, "train_shot": 5}]
    assert format_rows(rows, tmp_path)[0] == "method  detector  way  shot  accuracy (%)"


def test_format_results_table_shows_paper_accuracy_with_or_without_interval(tmp_path):
    rows = [BASELINE_ROW | {"paper": 57.45, "paper_ci95": interval} for interval in (0.88, "")]
    headings, first_line, second_line = format_rows(rows, tmp_path)
    assert headings.endswith("paper")
    assert first_line.endswith("57.45 ± 0.88")
    assert second_line.endswith("57.45")


def test_format_results_table_shows_only_nonzero_counts_of_excluded_images(tmp_path):
    rows = [BASELINE_ROW | {"leaked_images": 3, "duplicate_images": 0}]
    assert format_rows(rows, tmp_path)[0].endswith("shot  leaked_images  accuracy (%)")
