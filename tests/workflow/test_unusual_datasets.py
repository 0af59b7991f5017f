"""A dataset with shell syntax in its names and an unreadable image, through the whole workflow."""

import pytest

pytestmark = pytest.mark.xdist_group("default_targets")

SHELL_SYNTAX = "$(touch injected) `touch injected`; touch injected ' \" & %s"
DATASET_NAME = f"-{SHELL_SYNTAX}*"
TABLE_PATH = f"results/{DATASET_NAME}_custom.csv"


@pytest.fixture(scope="module")
def failed_workflow(create_small_workflow):
    """A workflow that has run without `skip_bad_images`."""
    workflow = create_small_workflow()
    data_directory = workflow.directory / "data"
    dataset_directory = (data_directory / "mini").rename(data_directory / DATASET_NAME)
    class_directory = dataset_directory / "train" / SHELL_SYNTAX
    (dataset_directory / "train/plain_red").rename(class_directory)
    (class_directory / "000.png").rename(class_directory / f"{SHELL_SYNTAX}.png")
    (dataset_directory / "val/empty").mkdir()
    (dataset_directory / "val/empty/a.jpg").touch()
    workflow.targets = [TABLE_PATH]
    workflow.settings = workflow.settings | {"method": "sosn", "shots": 1, "recipe": "smoke"}
    workflow.run(expect_success=False)
    return workflow


@pytest.fixture(scope="module")
def skipping_workflow(failed_workflow, tmp_path_factory):
    """A copy of `failed_workflow` that has run again with `skip_bad_images`."""
    workflow = failed_workflow.copy_to(tmp_path_factory.mktemp("skipping") / "copy")
    workflow.run(overrides={"skip_bad_images": True})
    return workflow


def test_run_with_unreadable_image_fails_with_its_path(failed_workflow):
    assert "empty/a.jpg: not an image" in failed_workflow.run_output


def test_run_with_skip_bad_images_lists_and_counts_skipped_image(skipping_workflow):
    report_path = skipping_workflow.directory / "results" / DATASET_NAME / "images.skipped.csv"
    assert "val/empty/a.jpg," in report_path.read_text()
    (row,) = skipping_workflow.read_table(TABLE_PATH)
    assert row["skipped_images"] == "1"


def test_run_with_shell_syntax_in_names_treats_them_as_text(skipping_workflow):
    assert not list(skipping_workflow.directory.rglob("injected"))
    (row,) = skipping_workflow.read_table(TABLE_PATH)
    assert row["dataset"] == f"'{DATASET_NAME}"  # The quote escapes a spreadsheet formula.
