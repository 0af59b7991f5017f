"""The recurrence of RFCN."""

import pytest
import torch
from torch.nn import functional as F

from salprep.detectors.learned.rfcn import Rfcn


@pytest.fixture
def network(rng):
    """A two-pass network whose first layer has non-zero weights for the prior channel."""
    network = Rfcn("test_efficientnet", 128, passes=2, pretrained=True)
    torch.nn.init.normal_(network.backbone.model.conv_stem.convolution.weight, std=0.1)
    return network


@pytest.fixture
def inputs(rng):
    """A batch of two random 128×128 inputs, with three colour channels and a prior channel."""
    return torch.rand(2, 4, 128, 128)


def test_rfcn_runs_first_pass_at_half_resolution(network, inputs):
    # The passes take 64 and 128 pixels, and the logits have half the side length of their input.
    assert [logits.shape[2] for logits in network(inputs)] == [32, 64]


def test_rfcn_uses_first_pass_prediction_as_second_pass_prior(network, inputs):
    first_logits, second_logits = network(inputs)
    prior = F.interpolate(first_logits.sigmoid(), 128, mode="bilinear")
    assert torch.equal(second_logits, network.run_pass(torch.cat([inputs[:, :3], prior], dim=1)))


def test_rfcn_backpropagates_from_second_pass_into_first_pass(network, inputs):
    first_logits, second_logits = network(inputs)
    (gradient,) = torch.autograd.grad(second_logits.sum(), first_logits)
    assert gradient.abs().sum() > 0
