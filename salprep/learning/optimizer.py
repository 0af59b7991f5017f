"""The optimizer of every training run: Muon for selected parameters, and Adam for the others."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from salprep.learning.adam import Adam
from salprep.learning.muon import Muon
from salprep.runtime.device import autocast


@dataclass(frozen=True)
class ParameterGroup:
    """The trainable parameters of one module, with their base learning rates.

    Attributes:
        module: The module that owns the parameters.
        adam_learning_rate: The learning rate of every parameter that Muon does not update.
        muon_learning_rates: The parameters that Muon updates, each with its learning rate.
    """

    module: nn.Module
    adam_learning_rate: float
    muon_learning_rates: dict[Tensor, float] = field(default_factory=dict)

    @property
    def adam_parameters(self) -> list[Tensor]:
        """The trainable parameters of `module` that Muon does not update."""
        return [
            parameter
            for parameter in self.module.parameters()
            if parameter.requires_grad and parameter not in self.muon_learning_rates
        ]


class Optimizer:
    """Adam and Muon on one learning rate schedule.

    No method synchronizes with the device, and the learning rates are tensors, so a CUDA graph
    can capture `backward_and_step` and still follow the schedule.

    Args:
        groups: The modules to train. They must be on one device.
        schedule: A function from the step index to the multiplier of all base learning rates.
        weight_decay: Muon's weight decay. Adam has none.
        max_gradient_norm: The norm to which gradients are clipped. 0 disables clipping.
        clip_jointly: Whether to clip the total norm of all groups, instead of each group's norm.
        autocast_muon: Whether to run Muon's matrix products in bfloat16 on a device that supports
            bfloat16 natively.
    """

    def __init__(
        self,
        groups: Sequence[ParameterGroup],
        schedule: Callable[[int], float],
        *,
        weight_decay: float,
        max_gradient_norm: float = 0,
        clip_jointly: bool = False,
        autocast_muon: bool = False,
    ) -> None:
        self.groups = groups
        self.schedule = schedule
        self.max_gradient_norm = max_gradient_norm
        self.autocast_muon = autocast_muon
        self.modules = nn.ModuleList(group.module for group in groups)
        self.clipped_modules = [self.modules] if clip_jointly else list(self.modules)

        device = next(self.modules.parameters()).device
        self.lr_factor = torch.ones((), device=device)
        self.adam = Adam(
            [(group.adam_parameters, self.lr_factor * group.adam_learning_rate) for group in groups]
        )
        muon_learning_rates: dict[Tensor, float] = {}
        for group in groups:
            muon_learning_rates.update(group.muon_learning_rates)
        self.muon = Muon(muon_learning_rates, weight_decay)

    def set_step(self, step: int) -> None:
        """Set the learning rates to the schedule's values at the index `step`."""
        lr_factor = self.schedule(step)
        self.lr_factor.fill_(lr_factor)
        for group, (_, learning_rate) in zip(self.groups, self.adam.groups, strict=True):
            learning_rate.fill_(group.adam_learning_rate * lr_factor)

    def backward_and_step(self, loss: Tensor) -> None:
        """Compute the gradients of the scalar `loss`, clip them, and update all parameters."""
        self.modules.zero_grad()
        loss.backward()
        if self.max_gradient_norm:
            for module in self.clipped_modules:
                nn.utils.clip_grad_norm_(module.parameters(), self.max_gradient_norm)
        self.adam.step()
        with autocast(loss.device) if self.autocast_muon else nullcontext():
            self.muon.step(self.lr_factor)

    def state_dict(self) -> dict[str, Any]:
        """Return Adam's per-parameter state and Muon's momenta, without the learning rates."""
        return {"adam": self.adam.state_dict(), "muon": self.muon.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore Adam and Muon from `state`, a result of `state_dict`."""
        self.adam.load_state_dict(state["adam"])
        self.muon.load_state_dict(state["muon"])
