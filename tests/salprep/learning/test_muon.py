"""The Muon optimizer."""

import pytest
import torch
from torch import nn

from salprep.learning.muon import Muon, orthogonalize

pytestmark = pytest.mark.usefixtures("rng")


@pytest.mark.parametrize("shape", [(64, 576), (576, 64)], ids=str)
def test_orthogonalize_moves_singular_values_close_to_one(shape):
    row_scales = 0.1 + torch.rand(shape[0], 1)
    singular_values = torch.linalg.svdvals(orthogonalize(row_scales * torch.randn(2, *shape)))
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25


def test_muon_steps_match_formula_for_each_parameter():
    shapes = (4, 6, 3, 3), (5, 7), (4, 6, 3, 3)
    parameters = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    learning_rates = dict(zip(parameters, (0.1, 0.2, 0.3), strict=True))
    muon = Muon(learning_rates, weight_decay=0.5)
    momenta = {parameter: torch.zeros_like(parameter) for parameter in parameters}
    for lr_factor in 1.0, 0.5:
        expected = []
        for parameter, learning_rate in learning_rates.items():
            parameter.grad = torch.randn_like(parameter)
            momenta[parameter] = 0.9 * momenta[parameter] + 0.1 * parameter.grad
            nesterov_gradient = 0.9 * momenta[parameter] + 0.1 * parameter.grad
            direction = orthogonalize(nesterov_gradient.flatten(1)[None]).view_as(parameter)
            expected.append(parameter - lr_factor * learning_rate * (direction + 0.5 * parameter))
        muon.step(torch.tensor(lr_factor))
        torch.testing.assert_close(parameters, expected)


def test_muon_step_without_gradient_applies_only_weight_decay():
    parameter = nn.Parameter(torch.ones(2, 3))
    Muon({parameter: 0.1}, weight_decay=0.5).step(torch.tensor(1.0))
    torch.testing.assert_close(parameter.detach(), torch.full((2, 3), 0.95))
