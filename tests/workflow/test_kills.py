"""A workflow that is killed and resumed produces the same outputs as an uninterrupted one.

Every kill is triggered by an event that the test observes, never by elapsed time.
"""

import os
import signal
import time
from contextlib import suppress
from itertools import filterfalse

import numpy as np
import pytest

from salnet_train.plan import Plan
from salprep.datasets.demo import generate_demo_dataset, generate_demo_image
from salprep.io.images import write_image
from salprep.runtime.settings import merge_settings

POLL_SECONDS = 0.02
JOB_END_MARKER = ": done in "


def get_log_path(workflow):
    return workflow.directory / "terminal.log"


def count_finished_jobs(workflow):
    return get_log_path(workflow).read_text().count(JOB_END_MARKER)


def list_results(workflow, pattern):
    return list((workflow.directory / "results").glob(pattern))


def precedes_first_checkpoint(path):
    """Return whether `path` is in the directory of a run that has no complete checkpoint yet."""
    return path.match("runs/*/*") and not any(path.parent.glob("[!.]*.checkpoint"))


def read_modification_times(workflow):
    """Return the modification time of every checkpoint and unfinished output, by path.

    A run's files are omitted until it has a checkpoint. Otherwise every run would be killed at its
    first write, and no run would resume from a checkpoint.
    """
    times_by_path = {}
    for pattern in ("**/*.checkpoint", "**/.*.partial*"):
        for path in filterfalse(precedes_first_checkpoint, list_results(workflow, pattern)):
            with suppress(FileNotFoundError):  # A job may have renamed it since the listing.
                times_by_path[path] = path.stat().st_mtime_ns
    return times_by_path


def resume_and_kill(workflow, should_kill):
    """Resume `workflow`, and kill it with all its jobs as soon as `should_kill()` is true."""
    with get_log_path(workflow).open("a") as log_file:
        process = workflow.start(subcommand="resume", stdout=log_file, start_new_session=True)
    try:
        while not should_kill():
            assert process.poll() is None, get_log_path(workflow).read_text()
            time.sleep(POLL_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert process.returncode == -signal.SIGKILL


def kill_when_result_exists(workflow, pattern):
    """Resume `workflow`, and kill it when a path under results/ matches `pattern`."""
    resume_and_kill(workflow, lambda: list_results(workflow, pattern))


def kill_at_next_write(workflow, finished_job_count):
    """Resume `workflow`, and kill it at the first write after `finished_job_count` jobs."""
    previous_times = read_modification_times(workflow)

    def has_new_write():
        nonlocal previous_times
        current_times = read_modification_times(workflow)
        has_changed = bool(current_times.items() - previous_times.items())
        previous_times = current_times
        return has_changed and count_finished_jobs(workflow) >= finished_job_count

    resume_and_kill(workflow, has_new_write)


def assert_outputs_equal(actual, expected):
    assert actual.keys() == expected.keys()
    assert [path for path in expected if actual[path] != expected[path]] == []


@pytest.fixture
def workflow(create_small_workflow, monkeypatch):
    """A workflow that has not run, and whose jobs save checkpoints frequently."""
    monkeypatch.setenv("SALNET_CHECKPOINT_SECONDS", "0.1")
    return create_small_workflow()


@pytest.fixture
def detector_training(workflow, rng):
    """The value of `detector_training` for MNL and RFCN. Both download a pretrained backbone."""
    for index in range(32):
        image, mask = generate_demo_image(index % 40, rng)
        write_image(workflow.directory / f"images/{index}.png", image)
        write_image(workflow.directory / f"masks/{index}.png", (255 * mask).astype(np.uint8))
    common_settings = {"images": "images", "size": 64, "epochs": 4}
    return {
        "mnl": common_settings | {"refinements": 1, "encoder_size": 70},
        "rfcn": common_settings | {"masks": "masks"},
    }


@pytest.mark.xdist_group("small_workflow")
def test_resume_after_three_kills_uses_checkpoints_and_reproduces_outputs(
    workflow, completed_workflow, monkeypatch
):
    monkeypatch.setenv("SALNET_CHECKPOINT_SECONDS", "0")  # A checkpoint follows every step.
    workflow.targets = ["results/mini_custom.csv"]
    kill_when_result_exists(workflow, "logs/mini/detect_rbd_*.log")
    kill_when_result_exists(workflow, "**/*_pretraining_*/**/[!.]*.checkpoint")
    kill_when_result_exists(workflow, "**/*_1shot_*/**/[!.]*.checkpoint")
    output = get_log_path(workflow).read_text() + workflow.run(subcommand="resume")

    assert "Resuming from results/runs/mini_rbd_pretraining_" in output
    assert "Resuming from results/runs/mini_rbd_custom_2way_1shot_" in output
    # The reference workflow has also built sheet.png, which required the other detectors.
    expected = {
        path: content
        for path, content in completed_workflow.read_outputs().items()
        if not path.startswith("results/mini/") or "rbd" in path or "images" in path
    }
    store_count, run_file_count, evaluation_count, plot_count = 4, 9, 2, 2
    assert len(expected) == store_count + run_file_count + evaluation_count + plot_count
    assert_outputs_equal(workflow.read_outputs(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["mnl", "rfcn"])
def test_resume_after_kill_in_detector_training_reproduces_weights(
    workflow, detector_training, tmp_path, detector
):
    workflow.settings = workflow.settings | {"detector_training": detector_training}
    dataset = Plan(workflow.settings, workflow.directory).get_dataset("mini")
    workflow.targets = dataset.list_trained_weights(detector)
    killed_workflow = workflow.copy_to(tmp_path / "killed")
    workflow.run()
    kill_when_result_exists(killed_workflow, "**/[!.]*.checkpoint")
    assert "Resuming from" in killed_workflow.run(subcommand="resume")
    expected = workflow.read_outputs()
    assert list(expected) == workflow.targets
    assert_outputs_equal(killed_workflow.read_outputs(), expected)


@pytest.mark.slow
def test_resume_after_twenty_kills_reproduces_outputs(workflow, detector_training, tmp_path):
    generate_demo_dataset(workflow.directory / "large/mini", 260)  # Enough images for two shards.
    recipe = {
        "pretraining": {"steps": 40},
        "episodic": {"steps": 20},
        "continued_steps": 10,
    }
    overrides = {
        "data_dir": "large",
        "shots": [2],
        "detectors": {"rbd": {"superpixels": 16}},
        "detector_training": detector_training,
        "recipes": {"fast": recipe},
    }
    workflow.settings = merge_settings(workflow.settings, overrides)
    workflow.targets = ["all"]
    killed_workflow = workflow.copy_to(tmp_path / "killed")
    job_count = workflow.run().count(JOB_END_MARKER)

    # The last jobs are excluded, because their writes can be too brief for polling to observe.
    for finished_job_count in np.linspace(0, 0.7 * job_count, num=20, dtype=int):
        kill_at_next_write(killed_workflow, finished_job_count)
    killed_workflow.run(subcommand="resume")

    expected = workflow.read_outputs()
    assert sum(path.endswith(".safetensors") for path in expected) == 11
    assert_outputs_equal(killed_workflow.read_outputs(), expected)
    assert "Resuming from results/runs" in get_log_path(killed_workflow).read_text()
