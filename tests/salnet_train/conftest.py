"""Fixtures that the tests of `salnet_train` share."""

import pytest
import torch

from salnet_train.models.frozen import model, pretrained
from salprep.learning.timm_models import create_timm_model
from salprep.learning.timm_sources import ModelHashes


@pytest.fixture
def random_timm_weights(monkeypatch):
    """Give frozen encoders seeded random weights, so that the test downloads nothing."""

    def create_random_model(name, _pretrained, image_size, **options):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return create_timm_model(name, False, image_size, **options)

    monkeypatch.setattr(pretrained, "create_timm_model", create_random_model)
    monkeypatch.setattr(model, "hash_model_files", lambda name: ModelHashes(name, None))


@pytest.fixture(scope="session")
def pretrained_run(run_salnet, store_directory, tmp_path_factory):
    """The directory of a short pre-training run of the default method."""
    run_directory = tmp_path_factory.mktemp("runs") / "pretrained"
    run_salnet(
        "pretrain",
        store_directory / "rbd.h5",
        run_directory,
        "--method=Inter",
        "--settings={pretraining: {steps: 40, batch_size: 16}}",
    )
    return run_directory


@pytest.fixture(scope="session")
def trained_run(run_salnet, store_directory, pretrained_run, tmp_path_factory):
    """The directory of a 3-way run of the default method with above-chance accuracy."""
    run_directory = tmp_path_factory.mktemp("runs") / "trained"
    overrides = {
        "episodic": {"steps": 60, "queries": 2},
        "validation": {"every": 20, "episodes": 20, "queries": 2},
    }
    run_salnet(
        "train",
        store_directory / "rbd.h5",
        run_directory,
        "--way=3",
        f"--start={pretrained_run}",
        f"--teacher={pretrained_run}",
        f"--settings={overrides}",
    )
    return run_directory
