"""A dataset of class directories without a split, through the workflow."""

import re
import shutil

import pytest

from salprep.datasets.split_file import read_split
from salprep.io.store import open_store

DATASET_NAME = "My_rbd_methods_2"  # It contains the names of a detector and of an experiment.


@pytest.fixture
def workflow(create_runner, demo_directory, tmp_path):
    for class_directory in sorted(demo_directory.glob("*/*"))[:12]:
        shutil.copytree(class_directory, tmp_path / "data" / DATASET_NAME / class_directory.name)
    return create_runner(tmp_path, settings={"recipe": "smoke", "size": 16, "shots": [1]})


def test_target_with_underscores_in_dataset_name_selects_that_dataset(workflow, tmp_path):
    shutil.copytree(tmp_path / "data" / DATASET_NAME, tmp_path / "data/My")
    workflow.targets = [f"results/{DATASET_NAME}_{name}.csv" for name in ("rbd_vs_mnl", "beta")]
    output = workflow.run_forked("--dry-run")
    assert set(re.findall(r"wildcards: dataset=([^,\n]+)", output)) == {DATASET_NAME}


def test_split_file_is_shared_by_all_sizes_and_editing_it_reruns_ingest(workflow, tmp_path):
    resized_store = f"results/{DATASET_NAME}/size20/images.h5"
    workflow.targets = [f"results/{DATASET_NAME}/images.h5", resized_store]
    workflow.run_forked()
    (split_path,) = tmp_path.rglob("*split.csv")
    assert split_path == tmp_path / "results" / DATASET_NAME / "split.csv"
    assert workflow.list_planned_jobs() == {}

    split_path.write_text(split_path.read_text().replace(",train", ",test", 1))
    workflow.targets = [resized_store]
    workflow.run_forked()
    with open_store(tmp_path / resized_store) as store:
        labels = store["classes"].asstr()[:][store["labels"]]
        splits_by_label = dict(zip(labels, store["splits"].asstr(), strict=True))
    assert splits_by_label == read_split(split_path, splits_by_label)
    assert list(splits_by_label.values()).count("test") == 6
