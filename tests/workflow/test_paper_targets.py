"""The .md, .tex and .pdf targets, which are derived from a table's CSV file."""

from collections import Counter
from dataclasses import replace

import pytest

pytestmark = pytest.mark.xdist_group("small_workflow")


def test_latex_and_pdf_targets_need_only_csv_and_are_stale_after_csv_edit(workflow_copy):
    targets = ["results/mini_custom.tex", "results/mini_custom.pdf"]
    workflow = replace(workflow_copy, targets=targets)
    results_directory = workflow.directory / "results"
    previous_inodes = workflow.read_inodes()

    workflow.run_forked()

    assert workflow.list_rewritten_results(previous_inodes) == []
    assert r"\toprule" in (results_directory / "mini_custom.tex").read_text()
    assert (results_directory / "mini_custom.pdf").read_bytes().startswith(b"%PDF")
    assert len(list(results_directory.glob("tables/mini_custom.*.tex"))) == 1
    assert workflow.count_planned_jobs() == Counter()

    table_path = results_directory / "mini_custom.csv"
    table_path.write_text(table_path.read_text().replace(",custom,", ",ours,"))
    assert workflow.count_planned_jobs() == Counter(format_experiment=2)


def test_paper_target_of_detector_comparison_depends_on_its_table(workflow_copy):
    workflow = replace(workflow_copy, targets=["results/mini_rbd_vs_mnl.md"])
    jobs = workflow.list_planned_jobs()
    assert jobs["results/mini_rbd_vs_mnl.md"] == "format_two_detectors"
    assert jobs["results/mini_rbd_vs_mnl.csv"] == "two_detectors"
