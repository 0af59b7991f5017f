"""Training and scoring on devices other than the CPU.

The meta device runs the GPU code path on any machine. Its tensors hold no values, so an operation
that would synchronize with a GPU fails there.
"""

import csv
import json
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from salnet_train.backends import selection
from salnet_train.backends.base import REFERENCE_KERNELS
from salnet_train.backends.selection import select_backend
from salnet_train.config.protocol import Subset
from salnet_train.config.workflow import load_config
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.scoring import compute_episode_logits
from salnet_train.models.femn import Femn
from salnet_train.models.salnet import SalNet
from salnet_train.training.episode_step import EpisodeStep
from salnet_train.training.pretraining_step import PretrainingStep
from salprep.learning.checkpoint import Checkpoint
from salprep.learning.loop import TrainingLoop
from salprep.learning.optimizer import Optimizer, ParameterGroup
from salprep.learning.random_state import seed_global_generators

GRAPH_STEP_COUNT = 8  # The first three steps run eagerly, and the others replay a CUDA graph.

# Methods that do not mix still test pre-training without hallucination.
PRETRAINING_OVERRIDES = {"recipes": {"fast": {"pretraining_hallucination": {}}}}


class AssertSingleDevice(TorchDispatchMode):
    """Fails if an operator receives non-scalar tensors from more than one device."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, operator
        if operator.overloadpacket is torch.ops.aten._fused_adam_:
            return None  # This operator has no meta kernel, and no return value.
        return operator(*args, **(kwargs or {}))


class TrainingResult(NamedTuple):
    losses: torch.Tensor  # The pre-training losses, followed by the episodic losses.
    logits: torch.Tensor  # The logits of three episodes after the training.
    model: SalNet


@pytest.fixture
def train_and_score(store_directory):
    """A function that runs `step_count` steps of each training stage, and then scores episodes."""

    def run_steps(
        device_name, dtype, recipe="fast", method_name="inter", *, preload=True, step_count=2
    ):
        torch.manual_seed(0)
        device = torch.device(device_name)
        backend = select_backend(device, dtype)
        config = load_config({"recipe": recipe, "method": method_name, "way": 3})
        run_config = config.build_episodic_run(shot=1)
        method = run_config.hallucination
        model = SalNet(method, backend, run_config.episodic.model_options).to(device)
        teacher = Femn(method.architecture, backend).to(device) if method.beta else None
        dilated_names = ["r1.h5", "r2.h5"] if method.dilated else []
        dilated_paths = [store_directory / name for name in dilated_names]
        store_path = store_directory / "rbd.h5"
        with StoreReader(store_path, Subset("train"), device, dilated_paths, preload) as reader:
            pretraining_config = load_config(PRETRAINING_OVERRIDES).build_pretraining_run(method)
            pretraining_step = PretrainingStep(model.femn, reader, pretraining_config)
            losses = [pretraining_step(step) for step in range(step_count)]
            episode_step = EpisodeStep(model, reader, run_config, teacher)
            losses += [episode_step(step) for step in range(step_count)]
            logits = compute_episode_logits(model, reader, episode_step.sampler.sample_episodes(3))
        return TrainingResult(torch.stack(losses), logits, model)

    return run_steps


def disable_graph_capture(monkeypatch):
    monkeypatch.setattr("salnet_train.backends.selection.CudaGraphStep", lambda step: step)


@pytest.mark.parametrize(
    ("recipe", "method_name", "preload"),
    [
        ("fast", "inter", True),
        ("paper", "intra_dilated", False),
        ("fast", "inter_hsp", True),
        ("paper", "sosn", True),
        ("fast", "protonet", True),
    ],
)
def test_training_on_meta_device_neither_mixes_devices_nor_synchronizes(
    train_and_score, recipe, method_name, preload
):
    with AssertSingleDevice():
        result = train_and_score("meta", torch.bfloat16, recipe, method_name, preload=preload)
    assert result.losses.is_meta
    assert result.logits.is_meta
    assert result.logits.shape == (3, 15, 3)
    assert result.logits.dtype == torch.float32


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("has_triton", [False, True])
def test_training_on_gpu_matches_cpu_losses(train_and_score, monkeypatch, dtype, has_triton):
    if not has_triton:
        monkeypatch.setattr(selection, "_load_cuda_kernels", lambda: REFERENCE_KERNELS)
    expected = train_and_score("cpu", torch.float32).losses
    actual = train_and_score("cuda", dtype).losses.cpu()
    torch.testing.assert_close(actual, expected, rtol=0.05, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("recipe", "method_name"),
    [("fast", "inter"), ("paper", "intra_dilated"), ("paper", "sosn"), ("paper", "cosine")],
)
def test_training_with_cuda_graph_matches_eager_losses(
    train_and_score, monkeypatch, recipe, method_name
):
    arguments = "cuda", torch.float32, recipe, method_name
    actual = train_and_score(*arguments, step_count=GRAPH_STEP_COUNT).losses
    disable_graph_capture(monkeypatch)
    expected = train_and_score(*arguments, step_count=GRAPH_STEP_COUNT).losses
    # The cosine head's squared error can be close to 0, where a relative tolerance is too strict.
    absolute_tolerance = 0.01 if method_name == "cosine" else 0
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=absolute_tolerance)


@pytest.mark.cuda
@pytest.mark.parametrize("method_name", ["inter", "intra_dilated"])
def test_training_with_cuda_graph_matches_eager_gradients_and_buffers(
    train_and_score, monkeypatch, method_name
):
    """A wrong gradient has little effect on the losses, so gradients are compared directly."""

    def compute_gradients_and_buffers():
        model = train_and_score(
            "cuda", torch.float32, "paper", method_name, step_count=GRAPH_STEP_COUNT
        ).model
        return [*(parameter.grad for parameter in model.parameters()), *model.buffers()]

    # A learning rate of 0 keeps the weights of both training runs equal.
    for schedule_name in "compute_halving_factor", "compute_warmup_decay_factor":
        monkeypatch.setattr(f"salnet_train.training.optimizer.{schedule_name}", lambda *_, **__: 0)
    actual_tensors = compute_gradients_and_buffers()
    disable_graph_capture(monkeypatch)
    expected_tensors = compute_gradients_and_buffers()
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).float().norm() <= 1e-3 * expected.float().norm() + 1e-9


@pytest.mark.parametrize("device_name", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_captured_step_after_resume_matches_uninterrupted_weights(
    tmp_path, run_with_interruptions, device_name
):
    """A CUDA graph that is captured after a resume must use the restored state and learning rates.

    The network has no convolution, because cuDNN's algorithms are not deterministic.
    """
    device = torch.device(device_name)
    resume_step = 2  # Each interrupted attempt completes one step.

    def train_network(output_name):
        seed_global_generators(0)
        network = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8)).to(device)
        group = ParameterGroup(
            network, adam_learning_rate=0.01, muon_learning_rates={network[0].weight: 0.05}
        )
        optimizer = Optimizer([group], lambda step: 0.8**step, weight_decay=0.1)

        def update_weights(inputs):
            loss = (network(inputs) - inputs).square().mean()
            optimizer.backward_and_step(loss)
            return loss.detach()

        captured_update = select_backend(device, torch.float32).capture_step(update_weights)

        def run_step(step):
            optimizer.set_step(step)
            return captured_update(torch.randn(32, 8, device=device))

        checkpoint = Checkpoint(tmp_path / output_name, cache_key=0)
        loop = TrainingLoop(
            checkpoint, {"network": network, "optimizer": optimizer}, divergence_hint=""
        )
        first_step = loop.global_step
        loop.run_steps(run_step, resume_step + GRAPH_STEP_COUNT, record_interval=5)
        return first_step, network.state_dict()

    run_with_interruptions(lambda: train_network("resumed"), max_interruptions=resume_step)
    first_step, actual = train_network("resumed")
    _, expected = train_network("uninterrupted")
    assert first_step == resume_step
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_train_command_resumed_on_gpu_matches_uninterrupted_losses(
    run_salnet, store_directory, tmp_path, run_with_interruptions, monkeypatch, recipe
):
    monkeypatch.setenv("SALNET_FLOAT32", "1")
    # The command would otherwise leave TF32 disabled for later tests.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    overrides = {
        "episodic": {"steps": 2 + GRAPH_STEP_COUNT, "queries": 2},
        "validation": {"every": 2, "episodes": 2, "queries": 1},
    }

    def train_run(run_name):
        return run_salnet(
            "train",
            store_directory / "rbd.h5",
            tmp_path / run_name,
            "--method=no_hallucination",
            "--way=3",
            f"--recipe={recipe}",
            f"--settings={overrides}",
        )

    def read_losses(run_name):
        lines = (tmp_path / run_name / "curve.csv").read_text().splitlines()
        return [float(row["loss"]) for row in csv.DictReader(lines)]

    run_with_interruptions(lambda: train_run("resumed"), max_interruptions=2)
    assert "Resuming from" in train_run("resumed")
    train_run("uninterrupted")
    record = json.loads((tmp_path / "resumed/run.json").read_text())
    assert record["hardware"]["device"] == torch.cuda.get_device_name()
    # cuDNN is not deterministic, so the losses are not bit-identical as they are on a CPU.
    assert read_losses("resumed") == pytest.approx(read_losses("uninterrupted"), rel=0.05)
