"""Only the content of files decides what is rebuilt, and finished work is kept until then."""

import json
import os
import shutil
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest

from salnet_train.runs.records import RunRecord, compute_run_family
from salprep.runtime.stage_versions import STAGE_VERSIONS

pytestmark = pytest.mark.xdist_group("small_workflow")

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
TABLE_PATH = "results/mini_custom.csv"
IMAGE_STORE_PATH = "results/mini/images.h5"
TRAINING_JOBS = Counter(pretrain=1, train=2, evaluate=2, experiment=1)
DILATION_JOBS = Counter(dilate=6, sheet=1, train=2, evaluate=2, experiment=1)
DETECTION_JOBS = TRAINING_JOBS + Counter(detect=3, crop=3, dilate=6, sheet=1)


def find_run_directory(workflow, task):
    (directory,) = workflow.directory.glob(f"results/runs/*_{task}_*")
    return directory


def convert_to_released_results(workflow):
    """Remove what release 0.1.0 did not write, and everything that a user may not have copied."""
    shutil.rmtree(workflow.directory / ".snakemake")
    workflow.delete_results("*.key")
    workflow.delete_results("*.checkpoint")
    with h5py.File(workflow.directory / IMAGE_STORE_PATH, "r+") as store:
        store.attrs["stamp"] = "a hash of timestamps"


def test_edited_comments_and_touched_photo_rebuild_nothing(workflow_copy, tmp_path, monkeypatch):
    source_directory = tmp_path / "source"
    for name in "salprep", "salnet_train", "workflow", "config", "profiles":
        shutil.copytree(REPOSITORY_DIRECTORY / name, source_directory / name)
    shutil.copy(REPOSITORY_DIRECTORY / "Snakefile", source_directory)
    for path in "salnet_train/training/episodic.py", "workflow/rules/train.smk":
        with (source_directory / path).open("a") as file:
            file.write("# A new comment.\n")
    monkeypatch.setenv("PYTHONPATH", str(source_directory))
    (workflow_copy.directory / "data/mini/train/plain_red/000.png").touch()
    assert "All targets are up to date." in workflow_copy.run()


@pytest.mark.parametrize("names", [("data", "results", ".snakemake"), ("results", "data")])
def test_copy_without_timestamps_or_checkpoints_rebuilds_nothing(
    completed_workflow, create_runner, tmp_path, names
):
    for name in names:
        shutil.copytree(
            completed_workflow.directory / name,
            tmp_path / name,
            copy_function=shutil.copyfile,
            ignore=shutil.ignore_patterns("*.checkpoint"),
        )
    os.utime(tmp_path / TABLE_PATH, (1, 1))
    workflow = create_runner(tmp_path, completed_workflow.targets, completed_workflow.settings)
    assert workflow.list_planned_jobs() == {}


def test_touched_precomputed_map_keeps_names_of_runs(workflow_copy):
    overrides = {"detectors": {"custom": {"maps": "data/other"}}, "detector": "custom"}
    expected_jobs = workflow_copy.list_planned_jobs(overrides=overrides)
    (workflow_copy.directory / "data/other/train/plain_red/000.png").touch()
    assert workflow_copy.list_planned_jobs(overrides=overrides) == expected_jobs


@pytest.mark.parametrize(
    ("stage", "expected_jobs"),
    [
        ("ingest", DETECTION_JOBS + Counter(ingest=1)),
        ("detect", DETECTION_JOBS),
        ("precomputed_maps", Counter()),
        ("crop", DETECTION_JOBS),
        ("dilate", DILATION_JOBS),
        ("pretrain", TRAINING_JOBS),
        ("train", TRAINING_JOBS - Counter(pretrain=1)),
        ("evaluate", Counter(evaluate=2, experiment=1)),
        ("table", Counter(experiment=1)),
        ("sheet", Counter(sheet=1)),
    ],
)
def test_incremented_stage_version_reruns_stage_even_without_snakemake_metadata(
    workflow_copy, monkeypatch, stage, expected_jobs
):
    shutil.rmtree(workflow_copy.directory / ".snakemake")
    monkeypatch.setitem(STAGE_VERSIONS, stage, STAGE_VERSIONS[stage] + 1)
    assert workflow_copy.count_planned_jobs() == expected_jobs


def test_changed_test_image_without_checkpoints_updates_records_and_trains_nothing(workflow_copy):
    workflow_copy.delete_results("*.checkpoint")
    image_path = min(workflow_copy.directory.glob("data/mini/test/*/000.png"))
    shutil.copy(image_path.with_name("001.png"), image_path)
    run_directory = find_run_directory(workflow_copy, "1shot")
    workflow_copy.targets = [str(run_directory.relative_to(workflow_copy.directory) / "run.json")]
    inodes = workflow_copy.read_inodes()
    workflow_copy.run_forked()

    rewritten_names = {Path(path).name for path in workflow_copy.list_rewritten_results(inodes)}
    assert rewritten_names == {"images.h5", "rbd.h5", "rbd_r1.h5", "rbd_r2.h5", "run.json"}
    record = RunRecord.read_file(run_directory / "run.json")
    with h5py.File(workflow_copy.directory / "results/mini/saliency/rbd.h5") as store:
        assert record.store.fingerprint == store.attrs["fingerprint"]
    parent = RunRecord.read_file(find_run_directory(workflow_copy, "pretraining") / "run.json")
    parents = {"start": parent, "teacher": parent}
    assert record.family == compute_run_family(record.settings, record.store, parents)


def test_released_stores_and_runs_are_adopted(workflow_copy):
    convert_to_released_results(workflow_copy)
    run_directory = find_run_directory(workflow_copy, "2shot")
    workflow_copy.targets = [str(run_directory.relative_to(workflow_copy.directory) / "run.json")]
    inodes = workflow_copy.read_inodes()
    workflow_copy.run_forked()
    assert workflow_copy.list_rewritten_results(inodes) == [IMAGE_STORE_PATH]
    assert workflow_copy.list_planned_jobs() == {}


@pytest.mark.parametrize("reason", ["raised_version", "other_store"])
def test_outdated_released_run_is_not_adopted(workflow_copy, monkeypatch, reason):
    record_path = find_run_directory(workflow_copy, "2shot") / "run.json"
    record_path.with_name(".weights.safetensors.key").unlink()
    assert workflow_copy.list_planned_jobs() == {}
    if reason == "raised_version":
        monkeypatch.setitem(STAGE_VERSIONS, "train", STAGE_VERSIONS["train"] + 1)
        workflow_copy.targets = [str(record_path.relative_to(workflow_copy.directory))]
    else:
        record = json.loads(record_path.read_text())
        record["store"]["fingerprint"] = "another fingerprint"
        record_path.write_text(json.dumps(record))
    weights_path = record_path.with_name("weights.safetensors")
    assert (
        str(weights_path.relative_to(workflow_copy.directory)) in workflow_copy.list_planned_jobs()
    )


def test_failed_job_keeps_previous_output_and_needs_no_rerun_once_input_is_restored(workflow_copy):
    expected = workflow_copy.read_outputs()
    bad_image_path = workflow_copy.directory / "data/mini/train/plain_red/bad.png"
    bad_image_path.write_text("not an image")
    assert "ingest mini: failed" in workflow_copy.run_forked(expect_success=False)
    assert workflow_copy.read_outputs() == expected
    bad_image_path.unlink()
    assert workflow_copy.list_planned_jobs() == {}


def test_forcerun_rewrites_only_output_of_forced_job(workflow_copy):
    inodes = workflow_copy.read_inodes()
    workflow_copy.targets = [TABLE_PATH]
    workflow_copy.run_forked("--forcerun", "results/mini/dilated/rbd_r1.h5")
    assert workflow_copy.list_rewritten_results(inodes) == ["results/mini/dilated/rbd_r1.h5"]


@pytest.mark.parametrize("options", [("--until", "ingest"), ("--omit-from", "detect")])
def test_forceall_with_job_selection_leaves_unselected_outputs_up_to_date(workflow_copy, options):
    inodes = workflow_copy.read_inodes()
    workflow_copy.run_forked("--forceall", *options)
    assert workflow_copy.list_rewritten_results(inodes) == [IMAGE_STORE_PATH]
    assert workflow_copy.list_planned_jobs() == {}


def test_job_with_input_timestamp_in_future_succeeds(workflow_copy):
    tomorrow = time.time() + 24 * 3600
    os.utime(workflow_copy.directory / "results/mini/saliency/rbd.h5", (tomorrow, tomorrow))
    workflow_copy.targets = ["results/mini/dilated/rbd_r1.h5"]
    (workflow_copy.directory / workflow_copy.targets[0]).unlink()
    workflow_copy.run_forked()
    assert workflow_copy.list_planned_jobs() == {}


@pytest.mark.parametrize(
    ("options", "expected_jobs"),
    [
        ((), Counter()),
        (("--dry-run",), DETECTION_JOBS),
        (("--until", "dilate"), TRAINING_JOBS - Counter(pretrain=1)),
    ],
)
def test_touch_marks_only_selected_outputs_as_current_and_rewrites_none(
    workflow_copy, monkeypatch, options, expected_jobs
):
    for stage in "detect", "train":
        monkeypatch.setitem(STAGE_VERSIONS, stage, STAGE_VERSIONS[stage] + 1)
    inodes = workflow_copy.read_inodes()
    workflow_copy.run_forked("--touch", *options)
    assert workflow_copy.list_rewritten_results(inodes) == []
    assert workflow_copy.count_planned_jobs() == expected_jobs


def test_edited_local_encoder_reruns_evaluation(workflow_copy):
    weights_path = workflow_copy.directory / "encoder/model.safetensors"
    weights_path.parent.mkdir()
    weights_path.write_text("weights")
    overrides = {"method": "dinov2", "methods": {"dinov2": {"encoder": "local-dir:encoder"}}}
    # Placeholder outputs that are accepted with --touch are much faster than a real evaluation.
    for output_path, rule_name in workflow_copy.list_planned_jobs(overrides=overrides).items():
        path = workflow_copy.directory / output_path
        path.parent.mkdir(exist_ok=True)
        path.touch()
        if rule_name == "train":
            path.with_name("run.json").touch()
    workflow_copy.run_forked("--touch", overrides=overrides)
    assert workflow_copy.list_planned_jobs(overrides=overrides) == {}
    weights_path.write_text("other weights")
    expected_jobs = Counter(evaluate=2, experiment=1)
    assert workflow_copy.count_planned_jobs(overrides=overrides) == expected_jobs


def test_run_with_other_test_dataset_preserves_previous_table_and_its_edits(workflow_copy):
    table_path = workflow_copy.directory / TABLE_PATH
    main_text = table_path.read_text()
    table_path.write_text(main_text + "my note\n")
    assert workflow_copy.list_planned_jobs() == {}

    workflow_copy.targets = [TABLE_PATH]
    output = workflow_copy.run(overrides={"test_on": "other", "shots": [1]})
    (copy_path,) = workflow_copy.directory.glob("results/tables/mini_custom.*.test_on=other.*csv")
    assert copy_path.read_text() == table_path.read_text()
    assert copy_path.name in output
    assert [row["dataset"] for row in workflow_copy.read_table(copy_path)] == ["other"]
    (main_path,) = set(copy_path.parent.glob("*.csv")) - {copy_path}
    assert main_path.read_text() == main_text
    (backup_path,) = workflow_copy.directory.glob("results/*.backup-*")
    assert backup_path.read_text() == main_text + "my note\n"
    assert f"kept in results/{backup_path.name}" in output


def test_stores_that_exceed_free_space_are_refused_before_first_job(
    create_runner, demo_directory, tmp_path, monkeypatch
):
    shutil.copytree(demo_directory, tmp_path / "data/mini")
    image_count = len(list(demo_directory.rglob("*.png")))
    required_bytes = image_count * 224**2 * (3 + 1 + 7)  # The images, a shard and a saliency store.
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=required_bytes - 1))
    workflow = create_runner(tmp_path, ["results/mini/saliency/rbd.h5"], {"size": 224})
    output = workflow.run_forked(expect_success=False)
    assert f"error: The stores need {required_bytes / 1e6:,.0f} MB" in output
    assert not (tmp_path / "results/mini").exists()
