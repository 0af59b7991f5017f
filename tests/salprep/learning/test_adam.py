"""Adam on PyTorch's fused kernel."""

from copy import deepcopy

import torch
from torch import nn

from salprep.learning.adam import Adam


def test_adam_updates_parameters_exactly_as_torch_adam(rng):
    layer = nn.Linear(6, 4)
    layer.unused = nn.Parameter(torch.ones(1))
    expected_layer = deepcopy(layer)
    learning_rate = torch.tensor(0.01)
    optimizers_by_layer = {
        layer: Adam([(list(layer.parameters()), learning_rate)]),
        expected_layer: torch.optim.Adam(expected_layer.parameters(), learning_rate, fused=True),
    }
    for inputs in torch.randn(3, 8, 6):
        for module, optimizer in optimizers_by_layer.items():
            module.zero_grad()
            module(inputs).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(layer.state_dict(), expected_layer.state_dict(), atol=0, rtol=0)
