"""Folding of frozen batch normalisation layers into the convolutions before them."""

from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn


class FoldedConvolution(nn.Module):
    """A convolution and the frozen batch normalisation after it, computed as one convolution.

    Args:
        convolution: The convolution to wrap. Its bias is replaced in place.
        batch_norm: The batch normalisation, whose running statistics are used.
    """

    scale: Tensor

    def __init__(self, convolution: nn.Conv2d, batch_norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert batch_norm.running_mean is not None
        assert batch_norm.running_var is not None
        scale = (batch_norm.running_var + batch_norm.eps).rsqrt() * batch_norm.weight.detach()
        bias = 0 if convolution.bias is None else convolution.bias.detach()
        convolution.bias = nn.Parameter(
            batch_norm.bias.detach() + (bias - batch_norm.running_mean) * scale
        )
        # The scale is not multiplied into the weights, because the Muon optimizer assumes that all
        # filters of a layer have a similar magnitude.
        self.register_buffer("scale", scale.view(-1, 1, 1, 1))
        self.convolution = convolution
        self.is_depthwise = convolution.groups > 1 and convolution.groups == convolution.in_channels
        # Depthwise convolutions are frozen. They have few weights, but on a CPU, computing the
        # gradient of those weights takes longer than the rest of a training step.
        self.requires_grad_(not self.is_depthwise)

    def forward(self, inputs: Tensor) -> Tensor:
        """Convolve `inputs` with the weights multiplied by the batch normalisation's scale."""
        parameters = {"weight": self.convolution.weight * self.scale}
        is_strided_depthwise = self.is_depthwise and self.convolution.stride[0] > 1
        if is_strided_depthwise and inputs.requires_grad and inputs.is_cpu:
            # Use float32, because oneDNN, torch's CPU library, has no fast bfloat16 kernel for the
            # backward pass of a strided depthwise convolution.
            with torch.autocast("cpu", enabled=False):
                outputs = torch.func.functional_call(self.convolution, parameters, inputs.float())
                return outputs.to(inputs.dtype)
        return torch.func.functional_call(self.convolution, parameters, inputs)


class _LayerPair(NamedTuple):
    """A convolution and a batch normalisation that are consecutive children of `parent`."""

    parent: nn.Module
    convolution_name: str
    convolution: nn.Conv2d
    batch_norm_name: str
    batch_norm: nn.BatchNorm2d


def fold_batch_norm(model: nn.Module, example_inputs: Tensor) -> None:
    """Fold each batch normalisation that directly follows a convolution into that convolution.

    Args:
        model: A model in evaluation mode, which is modified in place.
        example_inputs: A batch on which `model` is run once, to find which convolution feeds each
            batch normalisation.
    """
    for pair in _find_connected_pairs(model, example_inputs):
        folded_convolution = FoldedConvolution(pair.convolution, pair.batch_norm)
        setattr(pair.parent, pair.convolution_name, folded_convolution)
        # timm's BatchNormAct2d also contains the activation function, which must remain.
        setattr(pair.parent, pair.batch_norm_name, getattr(pair.batch_norm, "act", nn.Identity()))


def _find_connected_pairs(model: nn.Module, example_inputs: Tensor) -> list[_LayerPair]:
    """Return each convolution in `model` with the batch normalisation that receives its output.

    The order in which layers are declared only gives candidate pairs. To confirm a pair, `model`
    is run on `example_inputs` with hooks that record the layers' outputs and inputs.
    """
    candidates = [
        _LayerPair(parent, first_name, first, second_name, second)
        for parent in model.modules()
        for (first_name, first), (second_name, second) in pairwise(parent.named_children())
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d)
    ]
    convolution_outputs: dict[nn.Module, Tensor] = {}
    batch_norm_inputs: dict[nn.Module, Tensor] = {}

    def record_output(convolution: nn.Module, _inputs: tuple[Tensor], output: Tensor) -> None:
        convolution_outputs[convolution] = output

    def record_input(batch_norm: nn.Module, inputs: tuple[Tensor]) -> None:
        batch_norm_inputs[batch_norm] = inputs[0]

    with ExitStack() as hooks, torch.no_grad():
        for pair in candidates:
            hooks.enter_context(pair.convolution.register_forward_hook(record_output))
            hooks.enter_context(pair.batch_norm.register_forward_pre_hook(record_input))
        model(example_inputs)
    return [
        pair
        for pair in candidates
        if pair.batch_norm in batch_norm_inputs
        and batch_norm_inputs[pair.batch_norm] is convolution_outputs.get(pair.convolution)
    ]
