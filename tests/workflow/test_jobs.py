"""The resources that jobs request, and the checks that run before any job."""

import re

import pytest

pytestmark = pytest.mark.xdist_group("small_workflow")


def parse_resources(dry_run_output):
    """Return each job's resources, by the job's first output."""
    jobs = re.findall(r"output: (\S+).*\n(?:    .*\n)*?    resources: (.*)", dry_run_output)
    return {path: dict(pair.split("=") for pair in text.split(", ")) for path, text in jobs}


def plan_resources_with_two_gpus(workflow, overrides=None):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        output = workflow.run_forked("--dry-run", "--forceall", overrides=overrides)
    resources_by_path = parse_resources(output)
    assert len(resources_by_path) == 20
    return resources_by_path


def test_every_job_requests_memory_and_runtime(completed_workflow):
    for resources in plan_resources_with_two_gpus(completed_workflow).values():
        assert int(resources["mem_mb"]) > 0
        assert int(resources["runtime"]) > 0


def test_only_jobs_that_run_a_network_request_a_gpu(completed_workflow):
    for path, resources in plan_resources_with_two_gpus(completed_workflow).items():
        runs_network = re.search("/runs/|shards/(mnl|rfcn)", path)
        assert resources.get("gpu", "0") == ("1" if runs_network else "0")


def test_no_job_requests_a_gpu_if_gpu_is_false(completed_workflow):
    for resources in plan_resources_with_two_gpus(completed_workflow, {"gpu": False}).values():
        assert resources.get("gpu", "0") == "0"


@pytest.mark.parametrize("directory_name", [".snakemake", "results"])
def test_run_with_read_only_directory_fails_before_deleting_outputs(
    workflow_copy, drop_root_privileges, directory_name
):
    directory = workflow_copy.directory / directory_name
    directory.chmod(0o555)
    output = workflow_copy.run("--forceall", preexec_fn=drop_root_privileges, expect_success=False)
    assert re.search(f"error: Cannot write {directory_name}/logs?: Permission denied", output)
    assert "Traceback" not in output
    directory.chmod(0o755)
    assert workflow_copy.list_planned_jobs() == {}
