"""Batch normalisation, ReLU and optional 2×2 max-pooling, fused into one operator.

Separate operators would each write a full-size feature map. The fused operator writes only its
output, and reads its input twice in each direction:

- Forward, the first pass sums the moments of the input, which give each channel's scale and shift.
  Evaluation mode skips that pass. The second pass normalises, applies the ReLU and pools.
- Backward, the first pass sums the gradients, which give the parameters' gradients and the backward
  coefficients. The second pass writes the input's gradient. Both recompute from the input which
  pixels passed the ReLU and the pooling, so no mask or index is stored.

The passes are in `norm_kernels`, and the formulas between the passes are in `statistics`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from salnet_train.backends.cpu.arrays import convert_to_array
from salnet_train.backends.cpu.norm_kernels import (
    compute_activations,
    compute_grad_inputs,
    sum_gradients,
    sum_moments,
)
from salnet_train.backends.cpu.statistics import (
    allocate_image_sums,
    compute_norm_gradients,
    compute_norm_statistics,
)
from salnet_train.backends.cpu.vectors import CHANNEL_COUNT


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
    return _FusedNormRelu.apply(inputs, norm, pool, norm.weight, norm.bias)


class _FusedNormRelu(torch.autograd.Function):
    """The autograd function of `apply_norm_relu`.

    The parameters of `norm` are separate arguments so that autograd accepts their gradients.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, norm: nn.BatchNorm2d, pool: bool, *_norm_parameters: Tensor
    ) -> Tensor:
        """Compute `apply_norm_relu`, and save what the backward pass needs in `ctx`.

        `_norm_parameters` are the weight and bias of `norm`, passed so that autograd tracks them.
        """
        batch_size, height, width, _ = inputs.shape
        input_array = convert_to_array(inputs)
        moment_sums = allocate_image_sums(batch_size)
        if norm.training:
            sum_moments(input_array, moment_sums)
        statistics = compute_norm_statistics(norm, moment_sums, batch_size * height * width)

        pooled_shape = (batch_size, height // 2, width // 2, CHANNEL_COUNT)
        outputs = inputs.new_empty(pooled_shape if pool else inputs.shape)
        compute_activations(input_array, statistics.scale_shift, pool, convert_to_array(outputs))

        ctx.save_for_backward(inputs)
        ctx.statistics = statistics
        ctx.pool = pool
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of `inputs` and of the layer's weight and bias.

        The two None values correspond to the arguments `norm` and `pool` of `forward`.
        """
        (inputs,) = ctx.saved_tensors
        input_array = convert_to_array(inputs)
        grad_output_array = convert_to_array(grad_outputs)
        scale_shift = ctx.statistics.scale_shift

        gradient_sums = allocate_image_sums(len(inputs))
        sum_gradients(input_array, grad_output_array, scale_shift, ctx.pool, gradient_sums)
        norm_gradients = compute_norm_gradients(ctx.statistics, gradient_sums)

        grad_inputs = inputs.new_empty(inputs.shape)
        compute_grad_inputs(
            input_array,
            grad_output_array,
            scale_shift,
            norm_gradients.backward_coefficients,
            ctx.pool,
            convert_to_array(grad_inputs),
        )
        return grad_inputs, None, None, norm_gradients.grad_weight, norm_gradients.grad_bias
