"""The record that `salnet evaluate` writes."""

import csv
import json
import shutil

import h5py
import pytest
from typer.testing import CliRunner

from salnet_train.cli import app
from salnet_train.training.validation import VALIDATION_SEED
from salprep.errors import InputError

MINIMAL_OPTIONS = "--episodes=2", "--queries=1"


@pytest.fixture
def evaluate_run(run_salnet, store_directory, tmp_path):
    """A function that runs `salnet evaluate` and returns the record that it wrote."""

    def run_command(run_directory, *options):
        output_path = tmp_path / "evaluation.json"
        run_salnet("evaluate", run_directory, store_directory / "rbd.h5", output_path, *options)
        return json.loads(output_path.read_text())

    return run_command


@pytest.fixture
def train_student(run_salnet, store_directory, tmp_path):
    """A function that trains a minimal run with a given teacher, and returns its directory."""

    def run_command(teacher_directory, *options):
        options = "--recipe=smoke", "--way=2", f"--teacher={teacher_directory}", *options
        run_salnet("train", store_directory / "rbd.h5", tmp_path / "student", *options)
        return tmp_path / "student"

    return run_command


def test_evaluate_after_short_training_exceeds_chance_accuracy_on_test_classes(
    evaluate_run, trained_run
):
    record = evaluate_run(trained_run, "--episodes=20", "--queries=2", f"--seed={VALIDATION_SEED}")
    assert record["row"]["accuracy"] > 55  # Chance is 33%.
    assert record["row"]["accuracy"] == pytest.approx(sum(record["accuracies"]) / 20, abs=0.006)


def test_evaluate_on_validation_episodes_reproduces_best_accuracy_of_curve(
    evaluate_run, trained_run
):
    options = "--split=val", "--episodes=20", "--queries=2", f"--seed={VALIDATION_SEED}"
    curve = csv.DictReader((trained_run / "curve.csv").read_text().splitlines())
    expected = max(float(row["val_accuracy"]) for row in curve)
    assert evaluate_run(trained_run, *options)["row"]["accuracy"] == expected


def test_evaluate_reports_test_classes_that_teacher_was_trained_on(
    evaluate_run, train_student, pretrained_run, tmp_path
):
    teacher_directory = shutil.copytree(pretrained_run, tmp_path / "teacher")
    record_path = teacher_directory / "run.json"
    teacher_record = json.loads(record_path.read_text())
    record_path.write_text(json.dumps(teacher_record | {"classes": ["striped_red"]}))
    record = evaluate_run(train_student(teacher_directory), *MINIMAL_OPTIONS)
    assert record["seen_in_training"] == ["striped_red"]


@pytest.mark.parametrize(
    ("requested_protocol", "expected_protocol"),
    [("inductive", "trainval"), ("batch_statistics", "authors")],
)
def test_evaluate_with_trainval_teacher_reports_combined_protocol(
    run_salnet,
    evaluate_run,
    train_student,
    store_directory,
    tmp_path,
    requested_protocol,
    expected_protocol,
):
    options = "--protocol=trainval", "--settings={pretraining: {steps: 1, batch_size: 2}}"
    # The teacher's training images differ from the student's validation images.
    shutil.copy(store_directory / "images.h5", tmp_path / "inverted.h5")
    with h5py.File(tmp_path / "inverted.h5", "r+") as store:
        store["images"][:] = 255 - store["images"][:]
    options += ("--method=no_segmentation",)
    run_salnet("pretrain", tmp_path / "inverted.h5", tmp_path / "teacher", *options)
    teacher_option = "--settings={hallucination: {teacher: no_segmentation}}"
    run_directory = train_student(tmp_path / "teacher", teacher_option)
    record = evaluate_run(
        run_directory, *MINIMAL_OPTIONS, "--split=val", f"--protocol={requested_protocol}"
    )
    assert record["row"]["protocol"] == expected_protocol
    assert len(record["seen_in_training"]) == 9  # These are all the validation classes.


def test_evaluate_with_pretraining_run_raises_and_writes_nothing(
    evaluate_run, pretrained_run, tmp_path
):
    with pytest.raises(InputError, match="is a pre-training run, which has no head"):
        evaluate_run(pretrained_run)
    assert not list(tmp_path.iterdir())


TRAINED_RUN_CHANGES = (
    "pretraining.steps=40; pretraining.batch_size=16; episodic.steps=60; episodic.queries=2; "
    "validation.episodes=20; validation.queries=2; validation.every=20; test.episodes=2; "
    "test.queries=1"
)


def test_evaluate_lists_pretraining_and_episodic_overrides_in_recipe_changes(
    evaluate_run, trained_run
):
    row = evaluate_run(trained_run, *MINIMAL_OPTIONS)["row"]
    assert (row["recipe"], row["recipe_changes"]) == ("fast", TRAINED_RUN_CHANGES)
    assert row["method_changes"] == ""


def test_evaluate_lists_method_override_in_method_changes(
    evaluate_run, train_student, pretrained_run
):
    run_directory = train_student(pretrained_run, "--settings={hallucination: {beta: 0.5}}")
    assert evaluate_run(run_directory, *MINIMAL_OPTIONS)["row"]["method_changes"] == "beta=0.5"


@pytest.mark.parametrize(
    ("start_name", "expected_changes"), [("pretrained", TRAINED_RUN_CHANGES), ("renamed", None)]
)
def test_evaluate_older_run_lists_recipe_changes_only_if_start_run_is_sibling(
    evaluate_run, trained_run, pretrained_run, tmp_path, start_name, expected_changes
):
    shutil.copytree(pretrained_run, tmp_path / start_name)
    record_path = shutil.copytree(trained_run, tmp_path / "run") / "run.json"
    record = json.loads(record_path.read_text())
    del record["start_settings"], record["image_signatures"]
    record_path.write_text(json.dumps(record))

    row = evaluate_run(tmp_path / "run", *MINIMAL_OPTIONS)["row"]

    assert row.get("recipe_changes") == expected_changes


@pytest.mark.parametrize(("store_changes", "is_logged"), [({}, False), ({"weights": "old"}, True)])
def test_evaluate_logs_detector_weights_only_if_they_differ_from_training(
    trained_run, store_directory, tmp_path, store_changes, is_logged
):
    run_directory = shutil.copytree(trained_run, tmp_path / "run")
    record = json.loads((run_directory / "run.json").read_text())
    record["store"] |= store_changes
    (run_directory / "run.json").write_text(json.dumps(record))
    paths = run_directory, store_directory / "rbd.h5", tmp_path / "evaluation.json"

    result = CliRunner().invoke(app, ["evaluate", *map(str, paths), *MINIMAL_OPTIONS])

    assert result.exit_code == 0
    assert ("trained on maps from rbd with weights=" in result.stderr) == is_logged
