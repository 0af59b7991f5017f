"""Result tables: paired differences, seeds, baselines and the paper's results."""

import json

import numpy as np
import pytest
from scipy import stats

from salnet_train.reports.tables import build_table
from salprep.errors import InputError


@pytest.fixture
def two_seed_rows(write_evaluation):
    """The rows of the methods `inter` and `sosn`, the baseline, with two seeds each."""
    paths = [
        write_evaluation("inter1", [56, 62], method="inter", seed=1, train_seconds=10),
        write_evaluation("inter0", [50, 60], method="inter", seed=0, train_seconds=0),
        write_evaluation("sosn1", [50, 54], method="sosn", seed=1),
        write_evaluation("sosn0", [40, 50], method="sosn", seed=0),
    ]
    return build_table(paths, baseline_method="sosn")


def test_build_table_pairs_episodes_with_first_row_of_same_task(write_evaluation, rng):
    baseline_accuracies = rng.uniform(20, 80, 50)
    accuracies = baseline_accuracies + rng.normal(2, 1, 50)
    paths = [
        write_evaluation("baseline", baseline_accuracies, method="sosn"),
        write_evaluation("same_task", accuracies),
        write_evaluation("other_task", baseline_accuracies, shot=5),
    ]

    rows = build_table(paths)

    low, high = stats.ttest_rel(accuracies, baseline_accuracies).confidence_interval(0.95)
    assert [row["baseline"] for row in rows] == ["", "baseline", ""]
    assert float(rows[1]["difference"]) == round(np.mean(accuracies - baseline_accuracies), 2)
    assert float(rows[1]["difference_ci95"]) == round((high - low) / 2, 2)


def test_build_table_with_different_episodes_raises_input_error(write_evaluation):
    paths = [
        write_evaluation("first", episodes_digest="a", method="sosn"),
        write_evaluation("second", episodes_digest="b"),
    ]
    with pytest.raises(InputError, match="first and second were evaluated on different episodes"):
        build_table(paths)


def test_build_table_with_two_runs_of_same_seed_raises_input_error(write_evaluation):
    paths = [write_evaluation("first"), write_evaluation("second")]
    with pytest.raises(InputError, match="second and first have the same settings and seed"):
        build_table(paths)


def test_build_table_with_two_seeds_merges_their_columns(two_seed_rows):
    row, _ = two_seed_rows
    assert (row["seed"], row["pretraining_seed"], row["run"]) == ("0 1", "0", "inter0 inter1")
    assert (row["trainings"], row["train_seconds"], row["accuracy"]) == (2, 5, 57)


def test_build_table_with_two_seeds_reports_seed_spread_separately_from_interval(two_seed_rows):
    row, _ = two_seed_rows
    assert (row["seed_accuracies"], row["seed_sd"]) == ("55.0 59.0", 2.83)
    # The two episodes' means over the seeds are 53 and 61, so their standard error is 4.
    assert row["ci95"] == round(stats.t.ppf(0.975, df=1) * 4, 2)


def test_build_table_with_two_seeds_reports_difference_for_each_seed(two_seed_rows):
    row, baseline_row = two_seed_rows
    assert (row["difference"], row["seed_differences"]) == (8.5, "10.0 7.0")
    assert baseline_row["difference"] == ""


@pytest.mark.parametrize(
    ("columns", "expected_accuracy"),
    [
        ({"shot": 1}, "57.45"),
        ({"shot": 5}, "72.01"),
        ({"size": 9}, "57.45"),
        ({"shot": 2}, ""),
        ({"method": "custom"}, ""),
        ({"train_shot": 5}, ""),
        ({"backbone": "resnet12"}, ""),
        ({"split": "val"}, ""),
    ],
    ids=str,
)
def test_build_table_with_paper_table_adds_result_only_for_same_method_and_task(
    write_evaluation, columns, expected_accuracy
):
    (row,) = build_table([write_evaluation("run", **columns)], paper_table=1)
    assert row["paper"] == expected_accuracy


def test_build_table_with_several_baselines_selects_one_with_most_matching_settings(
    write_evaluation,
):
    columns_by_variant = {"default": {}, "small": {"size": 9}, "5shot": {"train_shot": 5}}
    columns_by_variant["deep"] = {"backbone": "resnet12"}
    paths = [
        write_evaluation(f"{method}_{variant}", method=method, **columns)
        for method in ("sosn", "inter")
        for variant, columns in columns_by_variant.items()
    ]

    rows = build_table(paths, baseline_method="sosn")

    assert [row["baseline"] for row in rows[4:]] == [f"sosn_{name}" for name in columns_by_variant]


def test_build_table_with_absent_baseline_method_raises_input_error(write_evaluation):
    with pytest.raises(InputError, match="baseline method sosn"):
        build_table([write_evaluation("run")], baseline_method="sosn")


def test_build_table_with_task_that_lacks_baseline_method_gives_it_no_difference(write_evaluation):
    paths = [
        write_evaluation("sosn_1shot", method="sosn"),
        write_evaluation("inter_5shot", method="inter", shot=5),
        write_evaluation("intra_5shot", method="intra", shot=5),
    ]
    rows = build_table(paths, baseline_method="sosn")
    assert [row["difference"] for row in rows] == ["", "", ""]


def test_build_table_with_two_runs_of_same_name_and_seed_raises_input_error(
    write_evaluation, tmp_path
):
    first_path = write_evaluation("run", [10, 20]).rename(tmp_path / "first.json")
    with pytest.raises(InputError, match=r"same settings and seed.*run\.json"):
        build_table([first_path, write_evaluation("run", [30, 40])])


@pytest.mark.parametrize(("part", "expected_accuracy"), [("p2", "78.0"), ("p3", "")])
def test_build_table_with_open_mic_adds_paper_result_only_if_both_parts_match(
    write_evaluation, part, expected_accuracy
):
    path = write_evaluation("run", method="sosn", train_part="p1", part=part)
    (row,) = build_table([path], paper_table=2)
    assert row["paper"] == expected_accuracy


def test_build_table_with_older_evaluation_fills_its_missing_columns_with_unknown(
    write_evaluation,
):
    older_path = write_evaluation("older", method="sosn")
    record = json.loads(older_path.read_text())
    del record["row"]["leaked_images"]
    older_path.write_text(json.dumps(record))

    rows = build_table([older_path, write_evaluation("newer")])

    assert [row["leaked_images"] for row in rows] == ["unknown", 0]
