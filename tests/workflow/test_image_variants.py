"""The workflow on cropped photos and on composites."""

import json
from pathlib import Path

import pytest

from salnet_train.plan import Plan

SWEEP = {"framing": ["whole", "object"], "query_backgrounds": ["original", "shifted"]}
SETTINGS = {
    "recipe": "smoke",
    "size": 16,
    "way": 2,
    "shots": 1,
    "method": "inter_plain",
    "detector": "rbd",
    "object_detector": "rbd",
    "experiments": {"variants": {"sweep": SWEEP, "axis": "framing"}},
}
TARGETS = ["results/mini_variants.md", "results/mini/composites.png", "results/mini/pairs.png"]

pytestmark = pytest.mark.xdist_group("image_variants")


@pytest.fixture(scope="module")
def workflow(create_runner, demo_directory, tmp_path_factory):
    """A workflow that has built TARGETS."""
    directory = tmp_path_factory.mktemp("variants")
    (directory / "data").mkdir()
    (directory / "data/mini").symlink_to(demo_directory)
    runner = create_runner(directory, TARGETS, SETTINGS)
    runner.run_forked()
    return runner


def test_table_compares_framings_within_each_type_of_background(workflow):
    rows = workflow.read_table("results/mini_variants.csv")
    whole_run = rows[0]["run"]
    assert [(row["query_backgrounds"], row["framing"], row["baseline"]) for row in rows] == [
        ("original", "whole", ""),
        ("original", "object", whole_run),
        ("shifted", "whole", ""),
        ("shifted", "object", whole_run),
    ]


def test_formatted_table_explains_both_variants(workflow):
    text = (workflow.directory / TARGETS[0]).read_text()
    assert "| Query backgrounds | Framing |" in " ".join(text.split())
    assert "object detector rbd" in text
    assert "cropped around the object" in text
    assert "pasted onto the background of another class" in text


def test_runs_on_cropped_and_whole_photos_record_same_image_signatures(workflow):
    record_paths = workflow.directory.glob("results/runs/*/run.json")
    first, second = (json.loads(path.read_text()) for path in record_paths)
    assert first["store"]["fingerprint"] != second["store"]["fingerprint"]
    assert first["image_signatures"] == second["image_signatures"]


def test_dry_run_after_completion_plans_no_job(workflow):
    assert workflow.list_planned_jobs() == {}


def test_dry_run_with_other_object_detector_rebuilds_only_dependent_image_stores(workflow):
    jobs = workflow.list_planned_jobs(overrides={"object_detector": "mnl"})
    assert {path for path in jobs if path.endswith("images.h5")} == {
        "results/mini/cropped/images.h5",
        "results/mini/shifted/images.h5",
        "results/mini/cropped/shifted/images.h5",
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"detector": "own", "detectors": {"own": {"maps": "data/mini"}}},
            "only reads precomputed",
        ),
        ({"method": "cosine"}, "got the method cosine"),
    ],
)
def test_dry_run_with_unsupported_setting_fails_with_message(workflow, overrides, message):
    assert message in workflow.run_forked("--dry-run", overrides=overrides, expect_success=False)


def test_framing_sweep_with_test_on_applies_to_evaluated_dataset(workflow):
    plan = Plan({"data_dir": str(workflow.directory / "data"), "test_on": "demo"}, Path())
    dataset = plan.get_dataset("mini")
    evaluations = plan.register_experiment(dataset, dataset.get_experiment("framing"))
    assert {evaluation.stores.framing for evaluation in evaluations} == {"whole", "object"}
