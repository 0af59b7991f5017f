"""The Adam optimizer, on PyTorch's fused kernel.

`torch.optim.Adam` runs the same kernel, but imports `torch._dynamo`, which takes seconds.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Adam with PyTorch's default hyperparameters.

    Args:
        groups: Pairs of a list of parameters and the learning rate of that list. A learning rate
            is a scalar tensor on the parameters' device, so that it can be changed in place.
    """

    def __init__(self, groups: Sequence[tuple[list[Tensor], Tensor]]) -> None:
        self.groups = groups
        self._state_by_parameter = {
            parameter: {
                "step": parameter.new_zeros((), dtype=torch.float32),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for parameters, _ in groups
            for parameter in parameters
        }

    def state_dict(self) -> dict[int, dict[str, Tensor]]:
        """Return the step count and the two moments of each parameter, by parameter index."""
        return dict(enumerate(self._state_by_parameter.values()))

    def load_state_dict(self, state: dict[int, dict[str, Tensor]]) -> None:
        """Copy `state`, a result of `state_dict`, into the existing buffers."""
        buffers_by_index = self.state_dict()
        for index, tensors in state.items():
            for name, tensor in tensors.items():
                buffers_by_index[index][name].copy_(tensor)

    @torch.no_grad()
    def step(self) -> None:
        """Update each parameter that has a gradient."""
        for parameters, learning_rate in self.groups:
            gradients = {
                parameter: parameter.grad for parameter in parameters if parameter.grad is not None
            }
            states = [self._state_by_parameter[parameter] for parameter in gradients]
            adam(
                params=list(gradients),
                grads=list(gradients.values()),
                exp_avgs=[state["exp_avg"] for state in states],
                exp_avg_sqs=[state["exp_avg_sq"] for state in states],
                max_exp_avg_sqs=[],
                state_steps=[state["step"] for state in states],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
