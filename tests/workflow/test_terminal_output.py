"""What the workflow prints: progress, results, failures and suggestions for mistyped targets."""

import re

import pytest

pytestmark = pytest.mark.xdist_group("small_workflow")

JOB_COUNT = 20


def test_run_prints_numbered_line_at_start_and_end_of_each_job(completed_workflow):
    output = completed_workflow.run_output
    end_lines = re.findall(rf"^(\[(\d+)/{JOB_COUNT}\] .*): done in \d+:\d\d:\d\d$", output, re.M)
    assert sorted(int(number) for _, number in end_lines) == list(range(1, JOB_COUNT + 1))
    for start_line, _ in end_lines:
        assert start_line in output.splitlines()
    assert "] detect rbd on mini\n" in output


def test_run_prints_output_of_jobs(completed_workflow):
    assert "step 20, loss" in completed_workflow.run_output


@pytest.mark.parametrize("detail", ["localrule detect:", "resources: ", "Job stats:"])
def test_run_writes_job_details_only_to_log(completed_workflow, detail):
    first_log = min(completed_workflow.directory.glob(".snakemake/log/*.log"))
    assert detail in first_log.read_text()
    assert detail not in completed_workflow.run_output


def assert_results_printed(workflow, output):
    table_text, path_text = output.split("\nresults/mini_custom.csv\n")[1].split("Outputs in ")
    for row in workflow.read_table("results/mini_custom.csv"):
        assert f"{float(row['accuracy']):.2f} ± {float(row['ci95']):.2f}" in table_text
    for path in (*workflow.targets, "results/mini_custom.png"):
        assert f"  {path}\n" in path_text


def test_run_ends_with_table_and_output_paths(completed_workflow):
    assert_results_printed(completed_workflow, completed_workflow.run_output)


def test_run_with_everything_up_to_date_prints_table_and_output_paths(workflow_copy):
    output = workflow_copy.run_forked()
    assert "All targets are up to date." in output
    assert_results_printed(workflow_copy, output)


def test_run_with_failing_job_prints_its_error_and_log_path(workflow_copy):
    (workflow_copy.directory / "failing.py").write_text("def detect(image): return 1 / 0")
    workflow_copy.targets = ["results/mini/saliency/custom.h5"]
    overrides = {"detectors": {"custom": {"function": "failing:detect"}}}
    output = workflow_copy.run(overrides=overrides, expect_success=False)
    log_path = "results/logs/mini/detect_custom_0of1.log"
    assert f"[1/2] detect custom on mini: failed. See {log_path}" in output
    assert "division by zero" in output
    assert "division by zero" in (workflow_copy.directory / log_path).read_text()


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--dry-run", "--forceall"], "Job stats:"),
        (["--dag"], "digraph snakemake_dag"),
        (["--unlock"], "Unlocked working directory"),
        (["--verbose"], "Nothing to be done"),
    ],
)
def test_run_with_inspection_option_keeps_snakemake_output(workflow_copy, options, expected_text):
    output = workflow_copy.run_forked(*options)
    assert expected_text in output
    assert "Outputs in" not in output


@pytest.mark.parametrize(
    ("target", "expected_suggestion"),
    [
        ("results/demo_method.csv", "results/demo_methods.csv"),
        ("results/dmeo_methods.csv", "results/demo_methods.csv"),
        ("demo_methods.csv", "results/demo_methods.csv"),
        ("al", "all"),
        ("results/demo/saliency/rdb.h5", "results/demo/saliency/rbd.h5"),
        ("results/demo_rbd_vs_mln.csv", "results/demo_rbd_vs_mnl.csv"),
    ],
)
def test_run_with_mistyped_target_suggests_closest_target_first(
    create_runner, tmp_path, target, expected_suggestion
):
    output = create_runner(tmp_path, [target]).run_forked(expect_success=False)
    assert f"Valid targets similar to {target}:\n  {expected_suggestion}\n" in output
    assert "Traceback" not in output
    assert "Exception" not in output
