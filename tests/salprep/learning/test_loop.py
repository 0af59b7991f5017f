"""The shared training loop."""

from types import SimpleNamespace

import pytest
import torch

from salprep.errors import DivergenceError
from salprep.learning.checkpoint import Checkpoint, TensorDict
from salprep.learning.loop import TrainingLoop


@pytest.fixture
def create_loop(tmp_path):
    """A function that creates a loop, which resumes from any earlier loop of the same test."""

    def create_with_components(components=None, **options):
        checkpoint = Checkpoint(tmp_path / "weights.safetensors", cache_key=0)
        return TrainingLoop(checkpoint, components or {}, "Lower the rate.", **options)

    return create_with_components


@pytest.fixture
def clock(monkeypatch):
    """The loop's clock, which advances only when a test increases its attribute `seconds`."""
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(
        "salprep.learning.loop.time", SimpleNamespace(perf_counter=lambda: clock.seconds)
    )
    return clock


def return_index_as_loss(step):
    return torch.tensor(float(step))


def create_timed_step(clock, seconds):
    """Return a step function that advances `clock` by `seconds`."""

    def run_step(_step):
        clock.seconds += seconds
        return torch.ones(())

    return run_step


def test_run_steps_records_mean_loss_at_each_interval_and_at_end(create_loop):
    loop = create_loop()
    loop.run_steps(return_index_as_loss, step_count=7, record_interval=3)
    assert loop.history == [{"step": 3, "loss": 1}, {"step": 6, "loss": 4}, {"step": 7, "loss": 6}]


def test_run_steps_prints_and_saves_metric_added_by_on_record_callback(create_loop, capsys):
    def add_accuracy(history):
        history[-1]["val_accuracy"] = 50

    create_loop().run_steps(return_index_as_loss, 3, 3, on_record=add_accuracy)
    assert "step 3, loss 1.0, val_accuracy 50\n" in capsys.readouterr().out
    assert create_loop().history == [{"step": 3, "loss": 1, "val_accuracy": 50}]


@pytest.mark.parametrize(("checkpoint_interval", "expected_count"), [(1, 7), (2, 4)])
def test_run_steps_interrupted_at_each_checkpoint_gives_uninterrupted_history_and_time(
    create_loop, run_with_interruptions, clock, checkpoint_interval, expected_count
):
    def run_step(step):
        clock.seconds += 2
        return return_index_as_loss(step)

    def run_loop():
        clock.seconds += 1000  # The time between an interruption and the restart does not count.
        loop = create_loop()
        loop.run_steps(run_step, 7, 3, checkpoint_interval=checkpoint_interval)
        return loop

    loop, interruption_count = run_with_interruptions(run_loop)
    assert interruption_count == expected_count
    assert [record["loss"] for record in loop.history] == [1, 4, 6]
    assert loop.elapsed_seconds == 14


def test_last_checkpoint_holds_only_final_components(create_loop):
    weights, momentum = TensorDict(value=torch.ones(1)), TensorDict(value=torch.ones(1))
    loop = create_loop(
        {"weights": weights, "momentum": momentum}, final_components={"weights": weights}
    )
    loop.run_steps(return_index_as_loss, 1, 1)
    restored = {"weights": TensorDict(), "momentum": TensorDict()}
    create_loop(restored)
    assert restored == {"weights": weights, "momentum": {}}


@pytest.mark.parametrize("loss", [torch.nan, torch.inf])
def test_run_steps_with_non_finite_loss_raises_with_step_and_hint(create_loop, tmp_path, loss):
    with pytest.raises(DivergenceError, match=f"loss became {loss} by step 2. Lower the rate."):
        create_loop().run_steps(lambda _step: torch.tensor(loss), 4, record_interval=2)
    assert not list(tmp_path.iterdir())


def test_run_steps_of_long_run_prints_eta(create_loop, clock, capsys):
    create_loop().run_steps(create_timed_step(clock, seconds=2), 3600, record_interval=3600)
    assert "3,600 steps to run. ETA 2:00:00," in capsys.readouterr().out


def test_run_steps_with_several_shapes_prints_eta_of_mean_step_after_warmup(
    create_loop, clock, capsys
):
    def run_step(step):
        seconds = 60 if step < 28 else 1 + step % 7  # The mean after the warm-up is 4.
        return create_timed_step(clock, seconds)(step)

    create_loop().run_steps(run_step, 3600, record_interval=3600, shape_count=7)
    assert "3,600 steps to run. ETA 4:00:00," in capsys.readouterr().out


def test_run_steps_of_short_run_prints_no_eta(create_loop, clock, capsys):
    create_loop().run_steps(create_timed_step(clock, seconds=2), 20, record_interval=20)
    assert "ETA" not in capsys.readouterr().out
