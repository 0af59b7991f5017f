"""Fixtures for labelling the photos of four test classes of the demo dataset."""

import csv
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from salnet_train.prediction.cache import get_cache_directory

EXAMPLE_COUNTS = 1, 2, 3, 3
ENCODER_ARGUMENTS = "--model=test_vit", "--detector=rbd", "--size=48"


class PredictOutput(NamedTuple):
    rows: list[dict[str, str]]
    stdout: str


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """The directory of an embedding cache that is empty at the start of each test."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    return get_cache_directory()


@pytest.fixture(scope="session")
def photos_by_class(demo_directory):
    """The paths of the six photos of each class, by class name."""
    class_directories = sorted((demo_directory / "test").iterdir())[:4]
    return {directory.name: sorted(directory.iterdir()) for directory in class_directories}


@pytest.fixture
def project_directory(photos_by_class, tmp_path):
    """A directory with EXAMPLE_COUNTS photos per class in support/, and 3 per class in query/."""
    for (class_name, photos), example_count in zip(
        photos_by_class.items(), EXAMPLE_COUNTS, strict=True
    ):
        for role, role_photos in {"support": photos[:example_count], "query": photos[3:]}.items():
            class_directory = tmp_path / role / class_name
            class_directory.mkdir(parents=True)
            for photo in role_photos:
                shutil.copy(photo, class_directory)
    return tmp_path


@pytest.fixture
def run_predict(run_salnet, trained_run, project_directory):
    """A function that runs `salnet predict` with extra `options`, and writes labels.csv."""

    def run_command(*options):
        output_path = project_directory / "labels.csv"
        stdout = run_salnet(
            "predict",
            f"--model={trained_run}",
            f"--support={project_directory / 'support'}",
            f"--query={project_directory / 'query'}",
            f"--out={output_path}",
            *options,
        )
        rows = list(csv.DictReader(output_path.read_text("utf-8").splitlines()))
        return PredictOutput(rows, stdout)

    return run_command


@pytest.fixture
def run_fit(run_salnet, random_timm_weights, project_directory, monkeypatch):
    """A function that fits support/ to shop.salnet with a small encoder and extra `options`.

    The working directory is `project_directory`.
    """
    monkeypatch.chdir(project_directory)

    def run_command(*options):
        return run_salnet("fit", "support", "--out=shop.salnet", *ENCODER_ARGUMENTS, *options)

    return run_command


@pytest.fixture
def predict_with_file(run_salnet):
    """A function that labels query/ with shop.salnet and extra `options`, and writes saved.csv."""

    def run_command(*options):
        arguments = "--classifier=shop.salnet", "--query=query", "--out=saved.csv"
        stdout = run_salnet("predict", *arguments, *options)
        rows = list(csv.DictReader(Path("saved.csv").read_text("utf-8").splitlines()))
        return PredictOutput(rows, stdout)

    return run_command
