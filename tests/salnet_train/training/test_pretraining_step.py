"""The phases of pre-training."""

from types import SimpleNamespace

import torch
from tqdm import tqdm

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.config.protocol import Subset
from salnet_train.config.workflow import load_config
from salnet_train.data.reader import StoreReader
from salnet_train.models.femn import Femn
from salnet_train.training.pretraining import pretrain_femn
from salnet_train.training.pretraining_step import PretrainingStep


def build_run_config(phases, step_count):
    pretraining = {"phases": phases, "steps": step_count, "batch_size": 2}
    config = load_config({"recipes": {"fast": {"pretraining": pretraining}}})
    return config.build_pretraining_run(Method())


def test_pretraining_step_uses_image_size_of_current_phase(store_directory):
    phases = [{"until": 0.25, "scale": 0.1}, {"until": 0.75, "scale": 0.75}, {}]
    config = build_run_config(phases, step_count=4)
    femn = Femn(config.architecture, Backend())
    image_sides = []
    femn.foreground.register_forward_pre_hook(
        lambda _module, inputs: image_sides.append(inputs[0].shape[2])
    )
    with StoreReader(store_directory / "rbd.h5", Subset("train"), torch.device("cpu")) as reader:
        femn.mean, femn.std = reader.compute_pixel_statistics()
        pretraining_step = PretrainingStep(femn, reader, config)
        assert all(pretraining_step(step).isfinite() for step in range(4))
    assert image_sides == [16, 24, 24, 32]  # The first phase's size is clamped to the minimum.


def test_pretraining_eta_accounts_for_larger_images_in_later_phases(
    store_directory, tmp_path, monkeypatch, capsys
):
    clock = SimpleNamespace(seconds=0)
    run_femn = Femn.forward

    def run_femn_and_advance_clock(femn, crops):
        """Take one simulated second for each pixel of an image."""
        clock.seconds += crops.foregrounds.shape[1] ** 2
        return run_femn(femn, crops)

    # On a GPU, a replayed CUDA graph would not call the function that advances the clock.
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(Femn, "forward", run_femn_and_advance_clock)
    monkeypatch.setattr(
        "salprep.learning.loop.time", SimpleNamespace(perf_counter=lambda: clock.seconds)
    )
    config = build_run_config([{"until": 0.75, "scale": 0.5}, {}], step_count=20)
    pretrain_femn(store_directory / "rbd.h5", tmp_path, config)
    assert f"20 steps to run. ETA {tqdm.format_interval(clock.seconds)}," in capsys.readouterr().out
