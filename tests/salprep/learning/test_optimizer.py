"""The optimizer that combines Adam and Muon."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from salprep.learning.muon import orthogonalize
from salprep.learning.optimizer import Optimizer, ParameterGroup

pytestmark = pytest.mark.usefixtures("rng")


def create_optimizer(layer):
    """Return an optimizer that updates `layer`'s weight with Muon, and its bias with Adam."""
    group = ParameterGroup(layer, adam_learning_rate=0.01, muon_learning_rates={layer.weight: 0.2})
    return Optimizer([group], lambda step: 0.5**step, weight_decay=0)


def run_step(optimizer, layer, step):
    inputs = torch.randn(8, 6, generator=torch.Generator().manual_seed(step))
    optimizer.set_step(step)
    optimizer.backward_and_step(layer(inputs).square().mean())


@pytest.mark.parametrize(("step", "lr_factor"), [(0, 1), (2, 0.25)])
def test_optimizer_updates_each_parameter_by_one_algorithm_at_scheduled_rate(step, lr_factor):
    layer = nn.Linear(6, 4)
    initial_layer = deepcopy(layer)
    run_step(create_optimizer(layer), layer, step)
    # Without earlier steps, Adam's direction is the gradient's sign.
    adam_update = 0.01 * lr_factor * layer.bias.grad.sign()
    muon_update = 0.2 * lr_factor * orthogonalize(layer.weight.grad[None])[0]
    torch.testing.assert_close(layer.bias, initial_layer.bias - adam_update)
    torch.testing.assert_close(layer.weight, initial_layer.weight - muon_update)


@pytest.mark.parametrize(
    ("options", "expected_gradients"),
    [
        pytest.param({}, [3, 4], id="disabled"),
        pytest.param({"max_gradient_norm": 1}, [1, 1], id="each_group"),
        pytest.param({"max_gradient_norm": 1, "clip_jointly": True}, [0.6, 0.8], id="jointly"),
    ],
)
def test_optimizer_clips_gradient_norm_as_configured(options, expected_gradients):
    layers = [nn.Linear(1, 1, bias=False) for _ in range(2)]
    groups = [ParameterGroup(layer, 0.01) for layer in layers]
    optimizer = Optimizer(groups, lambda _step: 1, weight_decay=0, **options)
    optimizer.backward_and_step((3 * layers[0].weight + 4 * layers[1].weight).sum())
    assert [layer.weight.grad.item() for layer in layers] == pytest.approx(expected_gradients)


def test_optimizer_after_load_state_dict_continues_identically():
    layer = nn.Linear(6, 4)
    optimizer = create_optimizer(layer)
    run_step(optimizer, layer, 0)
    restored_layer = deepcopy(layer)
    restored_optimizer = create_optimizer(restored_layer)
    restored_optimizer.load_state_dict(deepcopy(optimizer.state_dict()))
    run_step(optimizer, layer, 1)
    run_step(restored_optimizer, restored_layer, 1)
    torch.testing.assert_close(restored_layer.state_dict(), layer.state_dict(), atol=0, rtol=0)
