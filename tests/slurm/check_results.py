"""Check the results of run_demo.sh. The only argument is that script's working directory."""

import json
import re
import sys
from pathlib import Path

GPU_JOB_PATTERN = re.compile(r"Comment=rule_(pretrain|train|evaluate|detect_\S*_(mnl|rfcn))_")


def read_evaluations(workflow_directory):
    """Return the evaluation records under `workflow_directory`, by run name."""
    paths = workflow_directory.glob("results/runs/*/*_seed0.json")
    return {path.parent.name: json.loads(path.read_text()) for path in paths}


def check_accuracies(work_directory):
    """Assert that the cluster's and the local evaluations agree in every episode."""
    local_records = read_evaluations(work_directory / "local")
    cluster_records = read_evaluations(work_directory / "cluster")
    assert local_records
    assert local_records.keys() == cluster_records.keys()
    for run_name, local_record in local_records.items():
        cluster_record = cluster_records[run_name]
        print(run_name, local_record["row"]["accuracy"], cluster_record["row"]["accuracy"])
        assert local_record["accuracies"] == cluster_record["accuracies"]


def check_resource_requests(work_directory):
    """Assert that every job has a time limit, and that only jobs with a network request a GPU."""
    lines = (work_directory / "requests.txt").read_text().splitlines()
    job_lines = [line for line in lines if "Comment=rule_" in line]
    assert job_lines
    for line in job_lines:
        assert ("TresPerJob=gres" in line) == bool(GPU_JOB_PATTERN.search(line)), line
        assert "TimeLimit=UNLIMITED" not in line, line
    print(f"All {len(job_lines)} jobs requested the expected resources.")


if __name__ == "__main__":
    check_accuracies(Path(sys.argv[1]))
    check_resource_requests(Path(sys.argv[1]))
