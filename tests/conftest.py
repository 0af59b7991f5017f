"""Fixtures that tests of every package share."""

import ctypes
import os
import resource
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from salnet_train import cli as salnet_cli
from salprep import cli as salprep_cli
from salprep.datasets.demo import generate_demo_dataset
from salprep.learning.checkpoint import Checkpoint
from salprep.learning.random_state import seed_global_generators
from salprep.runtime.garbage_collection import configure_garbage_collector
from salprep.stages.composites import write_composites
from salprep.stages.crops import write_crops
from salprep.stages.detection import detect_shard
from salprep.stages.dilation import dilate_store
from salprep.stages.ingest import ingest_dataset

PR_CAPBSET_DROP = 24  # from linux/prctl.h
CAP_DAC_OVERRIDE = 1  # from linux/capability.h

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


class SimulatedInterrupt(BaseException):
    """Stops a job as a kill signal would: no `except Exception` clause catches it."""


def pytest_configure():
    configure_garbage_collector()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def session_cache_home(tmp_path_factory):
    """A temporary XDG_CACHE_HOME, so that no test or subprocess uses the user's embedding cache."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory))
        patch.delenv("SALNET_CACHE_MB", raising=False)
        yield directory


def create_cli_runner(app):
    """Return a function that runs the Typer `app`, asserts success and returns its stdout."""

    def run_cli(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_cli


@pytest.fixture(scope="session")
def run_salnet():
    """A function that runs `salnet` in this process and returns its stdout. Errors propagate."""
    return create_cli_runner(salnet_cli.app)


@pytest.fixture(scope="session")
def run_salprep():
    """A function that runs `salprep` in this process and returns its stdout. Errors propagate."""
    return create_cli_runner(salprep_cli.app)


@pytest.fixture
def rng():
    """A seeded NumPy generator. Requesting it also seeds torch."""
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The demo dataset, with 6 images for each of its 40 classes."""
    directory = tmp_path_factory.mktemp("data") / "toy"
    generate_demo_dataset(directory, 6)
    return directory


@pytest.fixture(scope="session")
def store_directory(demo_directory, tmp_path_factory):
    """A directory with images.h5, shard0.h5, shard1.h5, rbd.h5, r1.h5 and r2.h5, all at 32×32."""
    directory = tmp_path_factory.mktemp("stores")
    ingest_dataset(demo_directory, directory / "images.h5", size=32)
    shard_paths = [directory / f"shard{index}.h5" for index in range(2)]
    for index, shard_path in enumerate(shard_paths):
        detect_shard("rbd", directory / "images.h5", shard_path, index, len(shard_paths))
    write_crops(directory / "images.h5", shard_paths, directory / "rbd.h5")
    for name, radius in {"r1": 0.04, "r2": 0.1}.items():
        dilate_store(directory / "rbd.h5", directory / f"{name}.h5", radius)
    return directory


@pytest.fixture(scope="session")
def composite_directory(store_directory, tmp_path_factory):
    """A directory with the composites of `store_directory`: images.h5, and rbd.h5 with masks."""
    directory = tmp_path_factory.mktemp("composites")
    write_composites(store_directory / "rbd.h5", directory / "images.h5")
    detect_shard("rbd", directory / "images.h5", directory / "shard.h5")
    write_crops(directory / "images.h5", [directory / "shard.h5"], directory / "rbd.h5")
    return directory


@pytest.fixture(scope="session")
def compute_relative_error():
    """A function that returns the relative L2 distance between two lists of tensors."""

    def concatenate_tensors(tensors):
        return torch.cat([tensor.detach().double().flatten().cpu() for tensor in tensors])

    def compute_error(actual, expected):
        actual, expected = concatenate_tensors(actual), concatenate_tensors(expected)
        return float((actual - expected).norm() / expected.norm())

    return compute_error


@pytest.fixture
def run_with_interruptions(monkeypatch):
    """A function that interrupts `train` after every checkpoint and restarts it until it ends.

    The function returns the result of `train` and the number of interruptions. The result is None
    if `max_interruptions` is reached first.
    """

    def run_training(train, max_interruptions=1000):
        save = Checkpoint.save_state

        def save_and_interrupt(*arguments, **keywords):
            save(*arguments, **keywords)
            raise SimulatedInterrupt

        with monkeypatch.context() as patch:
            patch.setenv("SALNET_CHECKPOINT_SECONDS", "0")
            patch.setattr(Checkpoint, "save_state", save_and_interrupt)
            for interruption_count in range(max_interruptions):
                # A new process would start with other random states.
                seed_global_generators(interruption_count + 100)
                with suppress(SimulatedInterrupt):
                    return train(), interruption_count
        return None, max_interruptions

    return run_training


@pytest.fixture
def limit_file_size():
    """A context manager in which a write beyond `max_bytes` fails as it does on a full disk."""

    @contextmanager
    def apply_limit(max_bytes):
        previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)

    return apply_limit


@pytest.fixture
def drop_root_privileges():
    """A `preexec_fn` that makes file permissions apply to a subprocess even if it runs as root."""

    def drop_capability():
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)

    return drop_capability
