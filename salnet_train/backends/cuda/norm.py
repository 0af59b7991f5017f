"""Batch normalisation, ReLU and optional 2×2 max-pooling, fused into one operator.

Separate operators would each write a full-size feature map. The fused operator writes only its
output, and launches three kernels in each direction:

- Forward, `sum_moments` reads the input, unless the layer is in evaluation mode.
  `compute_scale_shift` reduces the sums to each channel's scale and shift. `compute_activations`
  reads the input again to normalise, apply the ReLU and pool.
- Backward, `sum_gradients` reads the input and the output's gradient.
  `compute_backward_coefficients` reduces the sums, and `compute_grad_inputs` writes the input's
  gradient. Both passes recompute which pixels passed the ReLU and the pooling, so no mask or index
  is stored.

The passes over the maps are in `norm_kernels`, and the reductions are in `statistics`.
"""

from typing import Any

import torch
import triton
from torch import Tensor, nn

from salnet_train.backends.cuda.norm_kernels import (
    BLOCK_SIZE,
    compute_activations,
    compute_grad_inputs,
    sum_gradients,
    sum_moments,
)
from salnet_train.backends.cuda.statistics import (
    CHANNELS_PER_PROGRAM,
    MAX_PROGRAM_COUNT,
    STATISTICS_ROW_COUNT,
    compute_backward_coefficients,
    compute_scale_shift,
)
from salnet_train.backends.cuda.windows import CHANNEL_COUNT

_CHANNEL_GRID = (CHANNEL_COUNT.value // CHANNELS_PER_PROGRAM.value,)


def apply_norm_relu(inputs: Tensor, norm: nn.BatchNorm2d, pool: bool) -> Tensor:
    """Apply the batch normalisation `norm`, a ReLU and optional max-pooling to `inputs`.

    Args:
        inputs: Feature maps of shape (batch, height, width, 64), in float32 or bfloat16.
        norm: A float32 layer with affine parameters, running statistics and a fixed momentum. In
            training mode its running mean and variance are updated.
        pool: Whether to apply 2×2 max-pooling.

    Returns:
        Feature maps with the dtype of `inputs`. The shape is (batch, height // 2, width // 2, 64)
        with pooling, and (batch, height, width, 64) without pooling.
    """
    window_size = 2 if pool else 1
    return _FusedNormRelu.apply(inputs.contiguous(), norm, window_size, norm.weight, norm.bias)


def _count_blocks(inputs: Tensor, window_size: int) -> int:
    """Return the number of blocks of `BLOCK_SIZE` pooling windows that cover `inputs`.

    A window has the side length `window_size`. Partial windows at the edge of a map are counted.
    """
    batch_size, height, width, _ = inputs.shape
    window_count = batch_size * triton.cdiv(height, window_size) * triton.cdiv(width, window_size)
    return triton.cdiv(window_count, BLOCK_SIZE.value)


def _allocate_channel_values(inputs: Tensor, *shape: int) -> Tensor:
    """Return an uninitialised float32 tensor of shape (*shape, 64) on the device of `inputs`."""
    return inputs.new_empty(*shape, CHANNEL_COUNT.value, dtype=torch.float32)


class _FusedNormRelu(torch.autograd.Function):
    """The autograd function of `apply_norm_relu`.

    The parameters of `norm` are separate arguments so that autograd accepts their gradients.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        norm: nn.BatchNorm2d,
        window_size: int,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        """Compute `apply_norm_relu`, and save what the backward pass needs in `ctx`.

        `window_size` is 2 with pooling and 1 without. `weight` and `bias` are the parameters of
        `norm`, passed so that autograd tracks them.
        """
        batch_size, height, width, channel_count = inputs.shape
        pixel_count = batch_size * height * width
        program_count = min(_count_blocks(inputs, window_size=1), MAX_PROGRAM_COUNT.value)
        statistics = _allocate_channel_values(inputs, STATISTICS_ROW_COUNT)
        partial_sums = _allocate_channel_values(inputs, program_count, 2)
        if norm.training:
            sum_moments[(program_count,)](inputs, partial_sums, pixel_count)
        compute_scale_shift[_CHANNEL_GRID](
            partial_sums,
            program_count,
            pixel_count,
            weight,
            bias,
            norm.running_mean,
            norm.running_var,
            norm.momentum,
            norm.eps,
            statistics,
            norm.training,
        )

        outputs = inputs.new_empty(
            batch_size, height // window_size, width // window_size, channel_count
        )
        compute_activations[(_count_blocks(inputs, window_size),)](
            inputs, statistics, outputs, batch_size, height, width, window_size
        )

        ctx.save_for_backward(inputs, statistics)
        ctx.window_size = window_size
        ctx.pixel_weight = 1 / pixel_count if norm.training else 0.0
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of `inputs` and of the layer's weight and bias.

        The two None values correspond to the arguments `norm` and `window_size` of `forward`.
        """
        inputs, statistics = ctx.saved_tensors
        grad_outputs = grad_outputs.contiguous()
        batch_size, height, width, _ = inputs.shape
        window_size = ctx.window_size
        block_count = _count_blocks(inputs, window_size)
        program_count = min(block_count, MAX_PROGRAM_COUNT.value)
        partial_sums = _allocate_channel_values(inputs, program_count, 2)
        grad_parameters = _allocate_channel_values(inputs, 2)
        grad_inputs = torch.empty_like(inputs)

        sum_gradients[(program_count,)](
            inputs, statistics, grad_outputs, partial_sums, batch_size, height, width, window_size
        )
        compute_backward_coefficients[_CHANNEL_GRID](
            partial_sums, program_count, ctx.pixel_weight, statistics, grad_parameters
        )
        compute_grad_inputs[(block_count,)](
            inputs, statistics, grad_outputs, grad_inputs, batch_size, height, width, window_size
        )
        grad_weight, grad_bias = grad_parameters
        return grad_inputs, None, None, grad_weight, grad_bias
