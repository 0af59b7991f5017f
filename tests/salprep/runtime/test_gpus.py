"""Assignment of GPUs to jobs, with fake GPU IDs and a stub of nvidia-smi."""

import os
import subprocess
import sys

import pytest

from salprep.runtime.gpus import list_visible_gpus


@pytest.fixture
def start_job(tmp_path):
    """A function that starts a job, which prints CUDA_VISIBLE_DEVICES and waits for end of file."""
    jobs = []

    def start_process(gpu_count, visible_devices, *options):
        script = 'echo "$CUDA_VISIBLE_DEVICES"; exec cat'
        command = [sys.executable, "-m", "salprep.runtime.gpus", *options, str(gpu_count)]
        command += ["sh", "-c", script]
        overrides = {"CUDA_VISIBLE_DEVICES": visible_devices, "TMPDIR": str(tmp_path)}
        job = subprocess.Popen(
            command,
            env=os.environ | overrides,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        jobs.append(job)
        return job

    yield start_process
    for job in jobs:
        job.communicate()


def read_assigned_gpu(job):
    """Return the value of CUDA_VISIBLE_DEVICES that the subprocess `job` prints."""
    return job.stdout.readline().strip()


def test_main_with_concurrent_jobs_assigns_different_gpus(start_job):
    jobs = [start_job(1, "2,5,7") for _ in range(3)]
    assert sorted(read_assigned_gpu(job) for job in jobs) == ["2", "5", "7"]


def test_main_after_job_is_killed_reassigns_its_gpu(start_job):
    jobs = [start_job(1, "2,5,7") for _ in range(3)]
    gpu_ids = [read_assigned_gpu(job) for job in jobs]
    jobs[1].kill()
    jobs[1].wait()
    assert read_assigned_gpu(start_job(1, "2,5,7")) == gpu_ids[1]


@pytest.mark.parametrize(
    ("gpu_count", "visible_devices", "expected_gpu"), [(0, "0,1", ""), (1, "3", "3"), (1, "", "")]
)
def test_main_with_single_job_exposes_only_requested_visible_gpu(
    start_job, gpu_count, visible_devices, expected_gpu
):
    assert read_assigned_gpu(start_job(gpu_count, visible_devices)) == expected_gpu


@pytest.mark.parametrize("variable", ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS"])
@pytest.mark.parametrize(("options", "expected_gpu"), [([], "0"), (["--local"], "")])
def test_main_with_zero_gpu_count_keeps_gpu_allocated_by_slurm(
    start_job, monkeypatch, variable, options, expected_gpu
):
    monkeypatch.setenv(variable, "0")
    assert read_assigned_gpu(start_job(0, "0", *options)) == expected_gpu


@pytest.mark.parametrize(
    ("script", "expected_gpus"),
    [("echo GPU-a; echo GPU-b", ["GPU-a", "GPU-b"]), ("echo no driver; exit 9", [])],
)
def test_list_visible_gpus_without_environment_variable_queries_nvidia_smi(
    tmp_path, monkeypatch, script, expected_gpus
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert list_visible_gpus() == expected_gpus
