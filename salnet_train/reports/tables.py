"""Result tables: evaluations with their confidence intervals and paired differences."""

import csv
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from salnet_train.config.columns import SERIES_COLUMNS, TASK_COLUMNS
from salnet_train.config.protocol import TEST_PARTS
from salnet_train.evaluation.statistics import compute_mean_and_interval
from salnet_train.reports.rows import Row, get_backbone_name, get_non_default_cells
from salnet_train.runs.records import EvaluationRecord
from salprep.errors import InputError

PAPER_RESULTS_PATH = Path(__file__).with_name("paper.csv")
COMPARISON_COLUMNS = "baseline", "difference", "difference_ci95", "seed_differences"


class SeedGroup:
    """Evaluations that differ only in their training seed, and so form one row of a table.

    Args:
        records: The evaluations, one for each seed.
    """

    def __init__(self, records: Iterable[EvaluationRecord]) -> None:
        records = sorted(records, key=lambda record: record.row.seed)
        # `model_dump` would omit the columns that an evaluation did not record.
        rows = [dict(record.row) for record in records]
        self.rows = [row | {"backbone": get_backbone_name(row)} for row in rows]
        self.seeds = [record.row.seed for record in records]
        self.method = records[0].row.method
        self.episodes_hash = records[0].episodes_digest
        query_store = records[0].query_store
        origin = query_store.composite if query_store else None
        # `origin.images` is ignored, so that two sizes or framings of a dataset can be compared.
        self.composite_settings = (origin.object_detector, origin.seed) if origin else None
        self.accuracies = np.array([record.accuracies for record in records])  # (seeds, episodes)
        self.name = _join_values(record.row.run for record in records)
        self.task = [self.rows[0][key] for key in (*TASK_COLUMNS, "train_way", "train_shot")]

    def merge_rows(self) -> Row:
        """Return one row with the mean results over the seeds and the accuracy's spread."""
        row = dict(self.rows[0])
        row["accuracy"], row["ci95"] = compute_mean_and_interval(self.accuracies.mean(0))
        for key in "seed", "pretraining_seed", "run":
            row[key] = _join_values(dict.fromkeys(seed_row[key] for seed_row in self.rows))
        for key, decimals in {"train_seconds": None, "val_accuracy": 2}.items():
            if row[key] != "":
                row[key] = round(
                    float(np.mean([seed_row[key] for seed_row in self.rows])), decimals
                )
        seed_means = self.accuracies.mean(1)
        has_several_seeds = len(seed_means) > 1
        return row | {
            "trainings": len(seed_means),
            "seed_accuracies": _join_values(seed_means.round(2)) if has_several_seeds else "",
            "seed_sd": round(float(seed_means.std(ddof=1)), 2) if has_several_seeds else "",
        }

    def count_matching_settings(self, other: "SeedGroup") -> int:
        """Return the number of SERIES_COLUMNS in which this group and `other` are equal."""
        return sum(self.rows[0][key] == other.rows[0][key] for key in SERIES_COLUMNS)

    def compare_with(self, baseline: "SeedGroup") -> Row:
        """Return the COMPARISON_COLUMNS, with differences from `baseline` paired by episode.

        Raises:
            InputError: If the two groups were evaluated on different episodes or composites.
        """
        if baseline is self:
            return dict.fromkeys(COMPARISON_COLUMNS, "")
        if baseline.episodes_hash != self.episodes_hash:
            advice = "Use the same --episodes, --queries and --seed for both."
            leak_counts = [group.rows[0]["leaked_images"] for group in (baseline, self)]
            if leak_counts[0] != leak_counts[1]:
                advice += (
                    " The evaluations excluded different numbers of training images "
                    f"(leaked_images={leak_counts[0]} and {leak_counts[1]}), so also check that "
                    "both runs were created from the same training images, and that both were "
                    "evaluated with this release."
                )
            raise InputError(
                f"{baseline.name} and {self.name} were evaluated on different episodes, so they "
                f"cannot be compared. {advice}"
            )
        if baseline.composite_settings != self.composite_settings:
            raise InputError(
                f"{baseline.name} and {self.name} were evaluated on different composites, so they "
                "cannot be compared. Create both query stores from one output of `salprep "
                "composite`."
            )
        differences = self.accuracies.mean(0) - baseline.accuracies.mean(0)
        seed_differences = ""
        if len(self.seeds) > 1 and self.seeds == baseline.seeds:
            seed_differences = _join_values(
                (self.accuracies - baseline.accuracies).mean(1).round(2)
            )
        values = baseline.name, *compute_mean_and_interval(differences), seed_differences
        return dict(zip(COMPARISON_COLUMNS, values, strict=True))


def build_table(
    evaluation_paths: Sequence[Path], baseline_method: str = "", paper_table: int = 0
) -> list[Row]:
    """Return one row for each `SeedGroup` of the evaluations.

    Args:
        evaluation_paths: The evaluations' JSON files, in the order of the rows.
        baseline_method: The method that each row is compared with, within its task. A task
            without that method has no comparisons. By default, each row is compared with the first
            row of its task.
        paper_table: The number of the paper's table whose results to add, or 0 for none.

    Raises:
        InputError: If a record is invalid or duplicated, `baseline_method` has no evaluation, or
            two rows of one task were evaluated on different episodes.
    """
    groups = _group_by_seed(evaluation_paths)
    if baseline_method and all(group.method != baseline_method for group in groups):
        raise InputError(f"No evaluation uses the baseline method {baseline_method}.")
    rows = []
    for group in groups:
        comparable_groups = [other for other in groups if other.task == group.task]
        baseline = comparable_groups[0]
        if baseline_method:
            candidates = [other for other in comparable_groups if other.method == baseline_method]
            # A group that is its own baseline gets empty comparison columns.
            baseline = max(candidates, key=group.count_matching_settings, default=group)
        row = group.merge_rows() | group.compare_with(baseline)
        if paper_table:
            row |= find_paper_result(row, paper_table)
        rows.append(row)
    return rows


def find_paper_result(row: Row, paper_table: int) -> dict[str, str]:
    """Return the columns `paper` and `paper_ci95` for `row`, from the paper's table `paper_table`.

    Both are empty unless `row` is a test-split result on its training dataset, way and shot, and
    the paper reports that method and task, with the same two parts of Open MIC if any. The paper
    has no results for other backbones, cropped photos or shifted backgrounds.
    """
    is_evaluated_on_training_task = all(
        row[key] == row[f"train_{key}"] for key in ("dataset", "way", "shot")
    )
    has_paper_parts = row["part"] == TEST_PARTS[row["train_part"]]
    has_paper_setup = has_paper_parts and row["split"] == "test" and not get_non_default_cells(row)
    if is_evaluated_on_training_task and has_paper_setup:
        query = {key: str(row[key]) for key in ("method", "train_part", "way", "shot")}
        query["table"] = str(paper_table)
        for result in read_paper_results():
            if query.items() <= result.items():
                return {"paper": result["accuracy"], "paper_ci95": result["ci95"]}
    return {"paper": "", "paper_ci95": ""}


@cache
def read_paper_results() -> list[dict[str, str]]:
    """Return the rows of paper.csv, which holds the accuracies that the paper reports."""
    return list(csv.DictReader(PAPER_RESULTS_PATH.read_text(encoding="utf-8").splitlines()))


def _group_by_seed(evaluation_paths: Sequence[Path]) -> list[SeedGroup]:
    """Read the evaluations, and group those that differ only in their training seed."""
    records_by_family: dict[str, dict[int, EvaluationRecord]] = {}
    for path in evaluation_paths:
        record = EvaluationRecord.read_file(path)
        records_by_seed = records_by_family.setdefault(record.family, {})
        first_record = records_by_seed.setdefault(record.row.seed, record)
        # Runs in different directories can have the same name, so the results are compared too.
        if (first_record.row.run, first_record.accuracies) != (record.row.run, record.accuracies):
            raise InputError(
                f"The runs {record.row.run} and {first_record.row.run} have the same settings and "
                f"seed. Omit one of their evaluations, such as {path}."
            )
    return [SeedGroup(records.values()) for records in records_by_family.values()]


def _join_values(values: Iterable[object]) -> str:
    """Return `values` as one space-separated string."""
    return " ".join(map(str, values))
