"""Resuming an interrupted training run from its checkpoint."""

import json
import shutil
from typing import NamedTuple

import h5py
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from salnet_train.training.episode_step import EpisodeStep
from salprep.errors import InputError
from salprep.runtime.stage_versions import STAGE_VERSIONS

RESUME_MESSAGE = "Resuming from"
SHORT_OVERRIDES = {
    "episodic": {"steps": 5, "queries": 1},
    "validation": {"every": 2, "episodes": 2, "queries": 1},
}
RANDOM_HALLUCINATION_SOURCE = """
import random

import numpy
import torch


def hallucinate(mix, foregrounds, backgrounds):
    gain = random.random() + numpy.random.rand() + torch.rand(())
    return mix(foregrounds + gain * backgrounds)
"""


class RunContents(NamedTuple):
    """Everything in a run directory, except for the training times."""

    weights: bytes
    curve: bytes
    record: dict
    loss_events: list[tuple[int, float]]


def read_run_contents(run_directory):
    record = json.loads((run_directory / "run.json").read_text())
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Scalars("loss")
    return RunContents(
        weights=(run_directory / "weights.safetensors").read_bytes(),
        curve=(run_directory / "curve.csv").read_bytes(),
        record=record | {"seconds": None},
        loss_events=[(event.step, event.value) for event in events],
    )


@pytest.fixture
def train_run(run_salnet, store_directory, tmp_path):
    """A function that trains a short run in `tmp_path / name`, and returns its stdout."""

    def run_command(name, *options, store_path=store_directory / "rbd.h5", overrides=None):
        return run_salnet(
            "train",
            store_path,
            tmp_path / name,
            "--method=no_hallucination",
            "--way=2",
            f"--settings={SHORT_OVERRIDES | (overrides or {})}",
            *options,
        )

    return run_command


@pytest.fixture
def interrupted_run(train_run, run_with_interruptions, tmp_path):
    """The directory of the run "interrupted", which has a checkpoint after 2 of its 5 steps."""
    run_with_interruptions(lambda: train_run("interrupted"), max_interruptions=2)
    return tmp_path / "interrupted"


@pytest.fixture
def finish_interrupted_run(train_run, interrupted_run, tmp_path):
    """A function that reruns `interrupted_run` with some options, and returns its stdout.

    The function asserts that the result equals that of an uninterrupted run with the same options.
    """

    def run_and_compare(*options, **keywords):
        stdout = train_run("interrupted", *options, **keywords)
        train_run("uninterrupted", *options, **keywords)
        assert read_run_contents(interrupted_run) == read_run_contents(tmp_path / "uninterrupted")
        return stdout

    return run_and_compare


def test_pretrain_interrupted_after_every_step_equals_uninterrupted_run(
    run_salnet, store_directory, tmp_path, run_with_interruptions
):
    def pretrain_run(name):
        overrides = {"pretraining": {"steps": 7, "batch_size": 32}}  # This starts a second epoch.
        store_path = store_directory / "rbd.h5"
        run_salnet("pretrain", store_path, tmp_path / name, f"--settings={overrides}")
        return read_run_contents(tmp_path / name)

    contents, interruption_count = run_with_interruptions(lambda: pretrain_run("interrupted"))
    assert interruption_count == 7
    assert contents == pretrain_run("uninterrupted")
    assert not list(tmp_path.glob("*/*.checkpoint"))


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_train_with_random_plugin_interrupted_after_every_step_equals_uninterrupted_run(
    train_run, pretrained_run, tmp_path, run_with_interruptions, monkeypatch, recipe
):
    monkeypatch.chdir(tmp_path)
    module_name = f"random_hallucination_{recipe}"  # Python caches imported modules by name.
    (tmp_path / f"{module_name}.py").write_text(RANDOM_HALLUCINATION_SOURCE)
    overrides = {"hallucination": {"function": f"{module_name}:hallucinate", "beta": 0.1}}

    def train_with_plugin(name):
        train_run(name, f"--recipe={recipe}", f"--teacher={pretrained_run}", overrides=overrides)
        return read_run_contents(tmp_path / name)

    contents, interruption_count = run_with_interruptions(lambda: train_with_plugin("interrupted"))
    assert interruption_count == 5
    assert contents == train_with_plugin("uninterrupted")


def test_train_with_other_seed_restarts(finish_interrupted_run):
    assert RESUME_MESSAGE not in finish_interrupted_run("--seed=1")


def test_train_with_different_initial_weights_does_not_resume(
    finish_interrupted_run, pretrained_run
):
    assert RESUME_MESSAGE not in finish_interrupted_run(f"--start={pretrained_run}")


def test_train_with_incremented_stage_version_restarts(finish_interrupted_run, monkeypatch):
    monkeypatch.setitem(STAGE_VERSIONS, "train", STAGE_VERSIONS["train"] + 1)
    assert RESUME_MESSAGE not in finish_interrupted_run()


@pytest.mark.parametrize(
    ("split", "should_resume"), [("train", False), ("val", False), ("test", True)]
)
def test_train_after_image_edit_resumes_only_if_image_is_in_test_split(
    finish_interrupted_run, store_directory, tmp_path, split, should_resume
):
    store_path = shutil.copy(store_directory / "rbd.h5", tmp_path / "changed.h5")
    with h5py.File(store_path, "r+") as store:
        image_index = list(store["splits"].asstr()).index(split)
        store["backgrounds"][image_index, 0, 0, 0] ^= 1
    assert (RESUME_MESSAGE in finish_interrupted_run(store_path=store_path)) == should_resume


def test_train_with_unchanged_inputs_resumes(finish_interrupted_run):
    assert RESUME_MESSAGE in finish_interrupted_run()


def test_train_with_kept_checkpoint_rewrites_run_without_training(train_run, tmp_path, monkeypatch):
    run_directory = tmp_path / "run"
    train_run("run", "--keep-checkpoint")
    expected_contents = read_run_contents(run_directory)
    expected_record = (run_directory / "run.json").read_text()
    for name in "weights.safetensors", "run.json":
        (run_directory / name).unlink()
    monkeypatch.delattr(EpisodeStep, "__call__")  # Any training step now fails.
    train_run("run")
    assert read_run_contents(run_directory) == expected_contents
    assert (run_directory / "run.json").read_text() == expected_record


def test_train_with_truncated_checkpoint_raises_and_keeps_file(train_run, interrupted_run):
    (checkpoint_path,) = interrupted_run.glob("*.checkpoint")
    truncated_content = checkpoint_path.read_bytes()[: checkpoint_path.stat().st_size // 2]
    checkpoint_path.write_bytes(truncated_content)
    with pytest.raises(InputError, match=f"{checkpoint_path.name} is truncated.*Delete it"):
        train_run("interrupted")
    assert checkpoint_path.read_bytes() == truncated_content


def test_train_on_full_disk_keeps_previous_checkpoint(
    train_run, interrupted_run, finish_interrupted_run, limit_file_size
):
    with limit_file_size(100_000), pytest.raises(InputError, match=r"Cannot write .*checkpoint"):
        train_run("interrupted")
    assert {path.suffix for path in interrupted_run.glob("[!.]*.*")} == {".csv", ".checkpoint"}
    assert RESUME_MESSAGE in finish_interrupted_run()


def test_train_with_nan_loss_saves_best_weights_so_far(
    run_salnet, train_run, store_directory, tmp_path, monkeypatch
):
    run_step = EpisodeStep.__call__

    def run_diverging_step(episode_step, step):
        loss = run_step(episode_step, step)
        return loss * torch.nan if step > 2 else loss

    monkeypatch.setattr(EpisodeStep, "__call__", run_diverging_step)
    with pytest.raises(InputError, match=r"loss became nan by step 4.*before_nan"):
        train_run("run")
    assert not (tmp_path / "run/weights.safetensors").exists()

    saved_directory = tmp_path / "run/before_nan"
    assert json.loads((saved_directory / "run.json").read_text())["best_step"] == 2
    arguments = saved_directory, store_directory / "rbd.h5", tmp_path / "test.json"
    assert "2-way" in run_salnet("evaluate", *arguments, "--episodes=2", "--queries=1")
