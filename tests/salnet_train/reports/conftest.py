"""Fixtures that create evaluation results without running a model."""

import pytest

from salnet_train.data.metadata import StoreMetadata
from salnet_train.runs.records import EvaluationRecord, ResultRow

STORE = StoreMetadata(
    detector="rbd",
    dataset="toy",
    size=84,
    source_size="96x96",
    form="split_folders",
    skipped_images=0,
    fingerprint="0123456789abcdef",
    radii=[],
)
DEFAULT_ROW = ResultRow(
    dataset="toy",
    detector="rbd",
    method="inter",
    way=5,
    shot=1,
    recipe="fast",
    seed=0,
    protocol="inductive",
    accuracy=50,
    ci95=1,
    episodes=2,
    train_seconds=0,
    val_accuracy=50,
    size=84,
    source_size="96x96",
    form="split_folders",
    skipped_images=0,
    radii="",
    split="test",
    part="",
    queries=1,
    test_seed=0,
    train_dataset="toy",
    train_part="",
    train_detector="rbd",
    train_size=84,
    train_radii="",
    train_way=5,
    train_shot=1,
    encoder="",
    alpha=0,
    beta=0,
    tau=0,
    pretraining=0,
    pretraining_seed=0,
    teacher="",
    run="run",
    recipe_changes="",
    method_changes="",
    leaked_images=0,
    duplicate_images=0,
)
# A table adds these columns to the row of an evaluation.
TABLE_COLUMNS = {"trainings": 1, "baseline": "", "difference": "", "difference_ci95": ""}


@pytest.fixture
def create_row():
    """A function that returns a table's row as a dict, with its keyword arguments as overrides."""

    def override_columns(shot=1, **columns):
        return dict(DEFAULT_ROW) | TABLE_COLUMNS | {"shot": shot, "train_shot": shot} | columns

    return override_columns


@pytest.fixture
def write_evaluation(create_row, tmp_path):
    """A function that writes an evaluation of the run `run_name`, and returns the file's path.

    Evaluations with the same `method`, `backbone`, `shot`, `size` and `train_shot` form a family.
    """

    def write_record(run_name, accuracies=(1, 2), episodes_digest="same", **columns):
        row = ResultRow(**create_row(run=run_name, **columns))
        record = EvaluationRecord(
            row=row,
            store=STORE,
            episodes_digest=episodes_digest,
            family=f"{row.method} {row.backbone} {row.shot} {row.size} {row.train_shot}",
            left_out={},
            seen_in_training=[],
            accuracies=list(accuracies),
        )
        path = tmp_path / f"{run_name}.json"
        record.write_file(path)
        return path

    return write_record
