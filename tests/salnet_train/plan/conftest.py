"""Fixtures that run a planned experiment in this process, which is much faster than Snakemake."""

import csv
import shutil
from pathlib import Path

import pytest

from salnet_train.config.run import PretrainingRunConfig
from salnet_train.plan import Plan
from salnet_train.plan.experiments import build_table_options
from salprep.runtime.settings import merge_settings
from salprep.stages.crops import write_crops
from salprep.stages.detection import detect_shard
from salprep.stages.dilation import dilate_store
from salprep.stages.ingest import ingest_dataset

MINIMAL_SETTINGS = {
    "recipe": "smoke",
    "size": 16,
    "way": 2,
    "shots": 1,
    "detector": "rbd",
    "recipes": {"smoke": {"episodic": {"steps": 1}, "test": {"episodes": 2}}},
}


@pytest.fixture
def data_directory(demo_directory, tmp_path, monkeypatch):
    """The directory data/ in a new working directory. It contains the dataset mini."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/mini").symlink_to(demo_directory)
    return Path("data")


def write_rbd_stores(dataset, size, output_directory):
    image_path = output_directory / "images.h5"
    shard_path = output_directory / "shard.h5"
    saliency_path = output_directory / "saliency/rbd.h5"
    ingest_dataset(dataset.directory, image_path, size, dataset.name)
    detect_shard("rbd", image_path, shard_path)
    write_crops(image_path, [shard_path], saliency_path)
    for name, radius in dataset.config.radii:
        dilate_store(saliency_path, output_directory / f"dilated/rbd_{name}.h5", radius)


@pytest.fixture(scope="session")
def provide_stores(tmp_path_factory):
    """A function that copies RBD's stores to the paths of a `Stores`, from a session cache."""
    cache_directory = tmp_path_factory.mktemp("store_cache")

    def copy_stores(stores):
        if Path(stores.image_path).exists():
            return
        dataset = stores.dataset
        source_directory = cache_directory / f"{dataset.name}_{dataset.stamp}_{stores.size}"
        if not source_directory.exists():
            write_rbd_stores(dataset, stores.size, source_directory)
        shutil.copytree(source_directory, Path(stores.image_path).parent, dirs_exist_ok=True)

    return copy_stores


@pytest.fixture
def run_experiment(data_directory, provide_stores, run_salnet):
    """A function that runs an experiment's commands as the rules would, and returns its rows."""

    def train_if_missing(run):
        if not Path(run.directory).exists():
            provide_stores(run.stores)
            subcommand = "pretrain" if isinstance(run.config, PretrainingRunConfig) else "train"
            run_salnet(subcommand, run.stores.main_path, run.directory, *run.build_options())

    def run_commands(dataset_name, experiment_name, sweep=None, **overrides):
        sweep_overrides = {"experiments": {experiment_name: {"sweep": sweep or {}}}}
        plan = Plan(merge_settings(MINIMAL_SETTINGS, overrides, sweep_overrides), Path())
        dataset = plan.get_dataset(dataset_name)
        experiment = dataset.get_experiment(experiment_name)
        evaluation_paths = plan.list_table_inputs(dataset, experiment)
        for path in evaluation_paths:
            evaluation = plan.evaluations[path]
            for run in evaluation.run.iter_lineage():
                train_if_missing(run)
            provide_stores(evaluation.stores)
            arguments = evaluation.run.directory, evaluation.stores.main_path, path
            run_salnet("evaluate", *arguments, *evaluation.build_options())
        table_options = build_table_options(dataset, experiment)
        run_salnet("table", *evaluation_paths, "--out=table.csv", *table_options)
        return list(csv.DictReader(Path("table.csv").read_text().splitlines()))

    return run_commands
