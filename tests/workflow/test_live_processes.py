"""`salnet resume` never runs beside a live process, and jobs end with the workflow."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
import pytest

POLL_SECONDS = 0.02
TIMEOUT_SECONDS = 120
BLOCKING_DETECTOR_SOURCE = """
import os, pathlib, signal

def detect(image):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    signal.pause()
"""
OVERRIDES = {"detectors": {"custom": {"function": "blocking:detect"}}}


class LiveWorkflow(NamedTuple):
    """The Snakemake process of a workflow, and the process of its blocked job."""

    snakemake: subprocess.Popen
    job: psutil.Process


def wait_until(get_result):
    """Return the first true result of `get_result()`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := get_result()):
        assert time.monotonic() < deadline
        time.sleep(POLL_SECONDS)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def workflow(create_runner, demo_directory, tmp_path):
    """A workflow that has not run, and whose target needs the detector `custom`."""
    shutil.copytree(demo_directory, tmp_path / "data/mini")
    targets = ["results/mini/saliency/custom.h5"]
    # The tests signal the job's parent, which must be the wrapper and not the fork server.
    return create_runner(tmp_path, targets, {"size": 16}, fork_server_path="")


@pytest.fixture
def start_workflow():
    """A function that starts a workflow, whose processes are killed after the test."""
    processes = []

    def start_process(workflow, *options, overrides=None):
        process = workflow.start(*options, overrides=overrides, start_new_session=True)
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def live_workflow(workflow, start_workflow):
    """A running workflow whose only job never finishes."""
    (workflow.directory / "blocking.py").write_text(BLOCKING_DETECTOR_SOURCE)
    snakemake = start_workflow(workflow, overrides=OVERRIDES)
    (pid_path,) = wait_until(lambda: list(workflow.directory.glob("*.pid")))
    return LiveWorkflow(snakemake, psutil.Process(int(pid_path.stem)))


def test_resume_is_refused_while_workflow_runs_and_killing_workflow_ends_its_job(
    workflow, live_workflow
):
    output = workflow.run(subcommand="resume", overrides=OVERRIDES, expect_success=False)
    assert f"is still running, as process {live_workflow.snakemake.pid} on " in output

    wrapper = live_workflow.job.parent()
    live_workflow.snakemake.kill()
    wait_until(lambda: has_ended(live_workflow.job) and has_ended(wrapper))
    assert "Unlocked" in workflow.run_forked("--unlock")


def test_unlock_is_refused_while_orphaned_job_runs(workflow, live_workflow):
    wrapper = live_workflow.job.parent()
    wrapper.suspend()  # The wrapper must not notice that Snakemake ends.
    live_workflow.snakemake.kill()
    wrapper.kill()
    live_workflow.snakemake.wait()
    output = workflow.run_forked("--unlock", expect_success=False)
    assert f"is still running, as process {live_workflow.job.pid} on " in output


@pytest.mark.xdist_group("small_workflow")
def test_killed_training_job_keeps_finished_run(workflow_copy, start_workflow):
    workflow_copy.fork_server_path = ""  # A job in the server would outlive the kill briefly.
    expected = workflow_copy.read_outputs()
    workflow_copy.delete_results("*.checkpoint")
    process = start_workflow(workflow_copy, "--forcerun", "pretrain")
    (curve_path,) = wait_until(lambda: list(workflow_copy.directory.rglob("curve.finished.csv")))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    curve_path.replace(curve_path.with_name("curve.csv"))
    assert workflow_copy.read_outputs() == expected
