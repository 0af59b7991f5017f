"""The target `all` runs once with the recipe `smoke`. Dry runs then show what a change reruns."""

import re
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from salprep.datasets.demo import generate_demo_dataset
from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY

pytestmark = pytest.mark.xdist_group("default_targets")

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
DETECTOR_NAMES = ["rbd", "mnl", "rfcn"]
SMOKE_SETTINGS = {"recipe": "smoke", "size": 24, "shots": [1]}
DATASET_NAME = "my_toy set"
IMAGES_PER_CLASS = 3
TABLE_PATH = f"results/{DATASET_NAME}_detectors.csv"
TWO_SIZES = "experiments={sizes: {sweep: {size: [24, 20]}}}"


@pytest.fixture(scope="module")
def default_workflow(create_runner, tmp_path_factory):
    """A workflow that has built `all`, in a directory whose name needs quoting."""
    directory = tmp_path_factory.mktemp("default") / "a directory's name"
    generate_demo_dataset(directory / "data" / DATASET_NAME, IMAGES_PER_CLASS)
    workflow = create_runner(directory, ["all"], SMOKE_SETTINGS)
    workflow.run()
    return workflow


@pytest.fixture
def moved_workflow(default_workflow, tmp_path):
    """A copy of `default_workflow` at another path."""
    return default_workflow.copy_to(tmp_path / "moved")


def assert_only_detector_reruns(detector, rules_by_output):
    """Assert that `rules_by_output` has only the jobs that depend on the maps of `detector`."""
    detector_job_counts = Counter(detect=1, crop=1, dilate=2, train=2, evaluate=1)
    expected_counts = detector_job_counts + Counter(experiment=1, sheet=1, coverage=1)
    if detector == "mnl":
        expected_counts["backgrounds"] = 1  # backgrounds.png shows the default detector's run.
    assert Counter(rules_by_output.values()) == expected_counts
    for output_path, rule_name in rules_by_output.items():
        if rule_name in detector_job_counts:
            assert detector in output_path


def list_rule_outputs(rules_by_output, rule_name):
    return sorted(path for path, name in rules_by_output.items() if name == rule_name)


def test_default_target_writes_table_with_row_for_each_detector(default_workflow):
    rows = default_workflow.read_table(TABLE_PATH)
    assert [row["detector"] for row in rows] == DETECTOR_NAMES
    for row in rows:
        expected = {"dataset": DATASET_NAME, "method": "inter", "teacher": "no_hallucination"}
        assert expected.items() <= row.items()
    assert [row["baseline"] for row in rows] == ["", rows[0]["run"], rows[0]["run"]]


def test_default_target_writes_one_saliency_and_two_dilated_stores_per_detector(default_workflow):
    store_paths = list(default_workflow.directory.glob("results/*/*/*.h5"))
    assert len(store_paths) == 3 * len(DETECTOR_NAMES)


@pytest.mark.parametrize("suffix", ["/sheet.png", "/backgrounds.png", "_detectors.png"])
def test_default_target_writes_figure(default_workflow, suffix):
    assert (default_workflow.directory / f"results/{DATASET_NAME}{suffix}").exists()


def test_report_contains_table_and_every_figure(moved_workflow):
    moved_workflow.run_forked("--report", "report.zip")
    with zipfile.ZipFile(moved_workflow.directory / "report.zip") as report:
        names = {Path(name).name.removeprefix(f"{DATASET_NAME}_") for name in report.namelist()}
    assert names >= {"detectors.csv", "detectors.png", "sheet.png", "backgrounds.png"}


def test_second_run_has_no_jobs(default_workflow):
    assert "Nothing to be done" in default_workflow.run_forked("--dry-run")


def test_second_run_after_moving_directory_has_no_jobs(moved_workflow):
    assert "Nothing to be done" in moved_workflow.run_forked("--dry-run")


def test_detector_weights_are_compared_by_content_not_path(moved_workflow):
    weights_path = moved_workflow.directory / "weights_copy"
    shutil.copy(BUNDLED_WEIGHTS_DIRECTORY / "mnl.safetensors", weights_path)
    options = "--config", "detectors={mnl: {weights: weights_copy}}"
    assert moved_workflow.list_planned_jobs(*options) == {}
    weights_path.write_bytes(weights_path.read_bytes()[:-2] + b"\1\1")
    assert_only_detector_reruns("mnl", moved_workflow.list_planned_jobs(*options))


def test_hidden_file_in_dataset_reruns_nothing(moved_workflow):
    (moved_workflow.directory / "data" / DATASET_NAME / ".DS_Store").touch()
    assert moved_workflow.list_planned_jobs() == {}


def test_documented_custom_detector_is_added_to_table_and_reruns_after_edit(moved_workflow):
    page = (DOCS_DIRECTORY / "detectors.md").read_text()
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    module_path = moved_workflow.directory / "colorful.py"
    module_path.write_text(source)
    options = "--config", "detectors={my_custom: {function: 'colorful:detect'}}"
    moved_workflow.run_forked(*options)
    rows = moved_workflow.read_table(TABLE_PATH)
    assert [row["detector"] for row in rows] == [*DETECTOR_NAMES, "my_custom"]
    assert moved_workflow.list_planned_jobs(*options) == {}
    module_path.write_text(source + "# edited\n")
    assert_only_detector_reruns("my_custom", moved_workflow.list_planned_jobs(*options))


def test_detector_training_passes_its_weights_to_dependent_jobs(moved_workflow):
    options = "--config", "detector_training={rfcn: {images: data, masks: data, size: 96}}"
    rules_by_output = moved_workflow.list_planned_jobs(*options)
    (weights_path,) = list_rule_outputs(rules_by_output, "train_detector")
    del rules_by_output[weights_path]
    assert_only_detector_reruns("rfcn", rules_by_output)
    output = moved_workflow.run_forked("--dry-run", "--printshellcmds", *options)
    assert f"salprep train rfcn --size=96 data data {weights_path}" in output
    assert f"""--settings '{{"weights": "{weights_path}"}}'""" in output


def test_detector_comparison_plans_only_required_stores(create_runner, demo_directory, tmp_path):
    workflow = create_runner(tmp_path, ["results/toy_rbd_vs_mnl.csv"], SMOKE_SETTINGS)
    rules_by_output = workflow.list_planned_jobs("--config", f"data_dir={demo_directory.parent}")
    assert list_rule_outputs(rules_by_output, "dilate") == []
    assert list_rule_outputs(rules_by_output, "crop") == [
        "results/toy/saliency/mnl.h5",
        "results/toy/saliency/rbd.h5",
    ]


def test_size_sweep_of_unsegmented_method_plans_only_new_image_store(moved_workflow):
    moved_workflow.targets = [f"results/{DATASET_NAME}_sizes.csv"]
    rules_by_output = moved_workflow.list_planned_jobs("--config", "method=sosn", TWO_SIZES)
    assert Counter(rules_by_output.values()) == Counter(ingest=1, train=2, evaluate=2, experiment=1)
    assert rules_by_output[f"results/{DATASET_NAME}/size20/images.h5"] == "ingest"


def test_size_sweep_of_segmented_method_plans_saliency_store_of_new_size(moved_workflow):
    moved_workflow.targets = [f"results/{DATASET_NAME}_sizes.csv"]
    rules_by_output = moved_workflow.list_planned_jobs("--config", TWO_SIZES)
    expected_path = f"results/{DATASET_NAME}/size20/saliency/mnl.h5"
    assert list_rule_outputs(rules_by_output, "crop") == [expected_path]


def test_evaluation_file_as_target_plans_only_that_evaluation(moved_workflow):
    (evaluation_path,) = moved_workflow.directory.glob("results/runs/*_rbd_inter_*/*_seed0.json")
    evaluation_path.unlink()
    moved_workflow.targets = [str(evaluation_path.relative_to(moved_workflow.directory))]
    assert moved_workflow.count_planned_jobs() == {"evaluate": 1}


def test_default_target_without_datasets_plans_demo_and_prints_warning(create_runner, tmp_path):
    output = create_runner(tmp_path).run_forked("--dry-run")
    assert "Using the built-in demo" in output
    assert "results/demo_detectors.csv" in output
    assert "rule pretrain" in output


@pytest.mark.parametrize(
    ("target", "setting", "expected_message"),
    [
        ("results/mini_rbd_vs_mnl.csv", "seeds=0", "where to get miniImageNet"),
        ("all", "radius=2", "no setting 'radius'"),
        ("all", "way=12", "need 12 classes"),
        ("results/demo_detectors.csv", "way=10", "need 10 classes"),
    ],
)
def test_run_with_invalid_input_fails_with_message_and_no_traceback(
    moved_workflow, target, setting, expected_message
):
    moved_workflow.targets = [target]
    output = moved_workflow.run_forked("--config", setting, expect_success=False)
    assert expected_message in output
    assert "Traceback" not in output
