"""MNL's supervision by noisy labels: its loss, and the updates of its variances."""

import math

import pytest
import torch

from salprep.detectors.learned import training
from salprep.detectors.learned.mnl import Mnl
from salprep.detectors.learned.supervision import NoisyLabelSupervision
from salprep.learning.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("rng")

NOISE_VARIANCE = 1e-6
# The logits predict 0.5. The targets are the labels 0.3 and 0.7, followed by the noise variance.
LOGITS = torch.zeros(1, 1, 64, 64)
TARGETS = torch.tensor([0.3, 0.7, NOISE_VARIANCE]).view(1, 3, 1, 1).expand(1, 3, 64, 64)
RESIDUAL_VARIANCE = 0.04
# A prediction of 0.5 has a cross-entropy of ln 2, and a soft IoU of 1/3 with a mean label of 0.5.
MASK_LOSS = math.log(2) + 2 / 3


@pytest.mark.parametrize(("variance_step", "epoch"), [(0.1, 0), (0, 1)])
def test_loss_in_first_round_or_without_noise_model_is_mask_loss(variance_step, epoch):
    supervision = NoisyLabelSupervision(2, variance_step, refiner=None)
    compute_loss = supervision.select_loss_function(epoch)
    assert compute_loss(LOGITS, TARGETS) == pytest.approx(MASK_LOSS, abs=1e-3)


def test_loss_after_first_round_adds_divergence_of_variances():
    supervision = NoisyLabelSupervision(2, variance_step=0.1, refiner=None)
    variance_ratio = NOISE_VARIANCE / RESIDUAL_VARIANCE
    divergence = (variance_ratio - math.log(variance_ratio) - 1) / 2
    expected = MASK_LOSS + 0.01 * divergence
    compute_loss = supervision.select_loss_function(epoch=1)
    assert compute_loss(LOGITS, TARGETS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("epoch_count", "expected_variance"), [(1, 0), (2, 0.025), (3, 0.0475)])
def test_train_network_moves_variance_towards_residual_variance_between_rounds(
    tmp_path, monkeypatch, epoch_count, expected_variance
):
    # With a zero output layer and zero learning rates, the network always predicts 0.5. The labels
    # 0 and 1 then have a residual variance of 0.25. Each epoch after the first starts a round,
    # which moves the variance 10% of the way towards 0.25.
    network = Mnl("test_efficientnet", 64, pretrained=True).move_to_selected_device()
    for parameter in network.decoder.head.parameters():
        torch.nn.init.zeros_(parameter)
    monkeypatch.setattr(training, "DECODER_LEARNING_RATE", 0.0)
    labels = torch.tensor([0, 255], dtype=torch.uint8).view(1, 2, 1, 1).expand(1, 2, 32, 32)
    supervision = NoisyLabelSupervision(epoch_count, variance_step=0.1, refiner=None)
    supervision.set_initial_labels(labels)

    inputs = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    checkpoint = Checkpoint(tmp_path / "weights.safetensors", [])
    hyperparameters = training.Hyperparameters(epoch_count, batch_size=1, backbone_rate=0)
    training.train_network(network, inputs, supervision, hyperparameters, checkpoint)

    variance = supervision.get_targets(torch.tensor([0]))[0, -1]
    assert variance.unique().tolist() == pytest.approx([expected_variance])
