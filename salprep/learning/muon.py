"""The Muon optimizer (Jordan et al., 2024), which applies orthogonalized momentum.

The implementations in torch and timm orthogonalize one matrix at a time, and always in bfloat16,
which is slow on a CPU without native support. This module batches the parameters of each shape.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315


def orthogonalize(matrices: Tensor) -> Tensor:
    """Return the (n, rows, columns) `matrices` with their singular values moved close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT  # The transpose has the smaller Gram matrix.
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    estimate = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = estimate @ estimate.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        estimate = torch.baddbmm(estimate, polynomial, estimate, beta=linear)
    return estimate


class _ShapeGroup(NamedTuple):
    """Parameters of one shape, each flattened to a (rows, columns) matrix."""

    parameters: list[Tensor]
    learning_rates: Tensor  # (n, 1, 1)
    momentum: Tensor  # (n, rows, columns)


class Muon:
    """Muon with Nesterov momentum and decoupled weight decay.

    Args:
        learning_rates: The base learning rate of each parameter. A parameter must have at least
            two dimensions.
        weight_decay: The weight decay coefficient.
    """

    def __init__(self, learning_rates: Mapping[Tensor, float], weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.groups: list[_ShapeGroup] = []
        for shape in dict.fromkeys(parameter.shape for parameter in learning_rates):
            parameters = [parameter for parameter in learning_rates if parameter.shape == shape]
            group_rates = parameters[0].new_tensor([learning_rates[key] for key in parameters])
            momentum = parameters[0].new_zeros(len(parameters), shape[0], shape[1:].numel())
            self.groups.append(_ShapeGroup(parameters, group_rates[:, None, None], momentum))

    def state_dict(self) -> dict[int, Tensor]:
        """Return the momentum of each group of equally shaped parameters, by group index."""
        return {index: group.momentum for index, group in enumerate(self.groups)}

    def load_state_dict(self, state: dict[int, Tensor]) -> None:
        """Copy the momenta in `state`, a result of `state_dict`, into the existing buffers."""
        for index, group in enumerate(self.groups):
            group.momentum.copy_(state[index])

    @torch.no_grad()
    def step(self, lr_factor: Tensor) -> None:
        """Update the parameters at `lr_factor` times their base learning rates."""
        for parameters, learning_rates, momentum in self.groups:
            gradients = torch.stack([_get_gradient(parameter) for parameter in parameters])
            gradients = gradients.flatten(2)
            momentum.lerp_(gradients, 1 - MOMENTUM)
            directions = orthogonalize(gradients.lerp_(momentum, MOMENTUM))
            directions = directions + self.weight_decay * torch.stack(parameters).flatten(2)
            updates = directions * (learning_rates * lr_factor)
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.sub_(update.view_as(parameter))


def _get_gradient(parameter: Tensor) -> Tensor:
    """Return the gradient of `parameter`, or zeros if the forward pass did not use it."""
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
