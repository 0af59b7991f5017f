"""The 3×3 convolution with 64 input and output channels, by Winograd's algorithm F(4×4, 3×3).

The algorithm needs a quarter of the multiplications of a direct convolution. The module `winograd`
explains the algorithm, and `convolution_kernels` applies it to a batch. This module transforms the
filters and connects the kernels to autograd.

Transformed tiles and filters are float32 even if the feature maps are bfloat16, because the
transforms would amplify the rounding errors of bfloat16 too much.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from salnet_train.backends.cpu.arrays import convert_to_array
from salnet_train.backends.cpu.convolution_kernels import (
    backpropagate_convolution,
    compute_convolution,
)
from salnet_train.backends.cpu.jit import get_kernel_thread_count
from salnet_train.backends.cpu.vectors import CHANNEL_COUNT
from salnet_train.backends.cpu.winograd import TILE_ELEMENT_COUNT, compute_filter_transform

_FILTER_TRANSFORM = torch.from_numpy(compute_filter_transform())
_WEIGHT_SHAPE = (CHANNEL_COUNT, CHANNEL_COUNT, 3, 3)
_TRANSFORMED_SHAPE = (TILE_ELEMENT_COUNT, CHANNEL_COUNT, CHANNEL_COUNT)


def convolve(inputs: Tensor, weight: Tensor, padding: int = 0) -> Tensor:
    """Convolve `inputs` with the 3×3 filters in `weight`.

    Args:
        inputs: Feature maps of shape (batch, height, width, 64), in float32 or bfloat16.
        weight: Filters of shape (64, 64, 3, 3), in float32.
        padding: The number of zero pixels to add on each side of `inputs`.

    Returns:
        Feature maps of shape (batch, height + 2 * padding - 2, width + 2 * padding - 2, 64), with
        the dtype of `inputs`.

    Raises:
        ValueError: If a dtype or shape is unsupported, or the padded maps are smaller than 3×3.
    """
    _validate_arguments(inputs, weight, padding)
    return _WinogradConvolution.apply(inputs, weight, padding)


def _validate_arguments(inputs: Tensor, weight: Tensor, padding: int) -> None:
    """Raise `ValueError` if `inputs`, `weight` or `padding` is not valid for `convolve`.

    The kernels check no bounds, so an invalid argument would make them access invalid memory.
    """
    _, height, width, channel_count = inputs.shape
    if inputs.dtype not in (torch.float32, torch.bfloat16):
        raise ValueError(f"inputs must have dtype float32 or bfloat16, but has {inputs.dtype}.")
    if channel_count != CHANNEL_COUNT:
        raise ValueError(f"inputs must have {CHANNEL_COUNT} channels, but has {channel_count}.")
    if weight.shape != _WEIGHT_SHAPE:
        raise ValueError(f"weight must have shape {_WEIGHT_SHAPE}, but has {tuple(weight.shape)}.")
    if min(height, width) + 2 * padding < 3:
        raise ValueError(
            f"Expected inputs of at least 3×3 after padding, but got {height}×{width} before "
            f"padding, with padding={padding}."
        )


def _transform_filters(weight: Tensor) -> np.ndarray:
    """Apply Winograd's filter transform, which maps each 3×3 filter in `weight` to 36 values.

    `weight` has the shape (64, 64, 3, 3). The result has the shape (36, 64, 64), with the two
    channel axes in the same order as in `weight`.
    """
    filters = _FILTER_TRANSFORM @ weight.reshape(-1, 9).T
    return convert_to_array(filters.view(_TRANSFORMED_SHAPE))


def _count_partitions(inputs: Tensor) -> int:
    """Return the number of partitions of the batch `inputs`: one per thread, none of them empty."""
    return min(len(inputs), get_kernel_thread_count())


class _WinogradConvolution(torch.autograd.Function):
    """The autograd function of `convolve`."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, padding: int) -> Tensor:
        """Convolve `inputs` with `weight`, and save both in `ctx` for the backward pass."""
        inputs = inputs.contiguous()
        ctx.save_for_backward(inputs, weight)
        ctx.padding = padding
        batch_size, height, width, _ = inputs.shape
        outputs = inputs.new_empty(
            batch_size, height + 2 * padding - 2, width + 2 * padding - 2, CHANNEL_COUNT
        )
        filters = _transform_filters(weight.transpose(0, 1))
        compute_convolution(
            convert_to_array(inputs),
            filters,
            padding,
            convert_to_array(outputs),
            _count_partitions(inputs),
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        """Return the gradients of `inputs` and `weight`, and None for `padding`."""
        inputs, weight = ctx.saved_tensors
        grad_inputs = torch.empty_like(inputs)
        grad_filters = torch.empty(
            _count_partitions(inputs), *_TRANSFORMED_SHAPE, dtype=torch.float32
        )
        backpropagate_convolution(
            convert_to_array(inputs),
            _transform_filters(weight),
            ctx.padding,
            convert_to_array(grad_outputs),
            convert_to_array(grad_inputs),
            convert_to_array(grad_filters),
        )
        # Sum the partitions' gradients, and backpropagate through the filter transform.
        grad_weight = _FILTER_TRANSFORM.T @ grad_filters.sum(0).flatten(1)
        # The axes change from (row, column, input, output) to (output, input, row, column).
        grad_weight = grad_weight.view(3, 3, CHANNEL_COUNT, CHANNEL_COUNT).permute(3, 2, 0, 1)
        return grad_inputs, grad_weight, None
