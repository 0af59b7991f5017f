"""An encoder's first block, fused: 3×3 convolution, batch normalisation, ReLU and max-pooling.

The output of this convolution is the largest feature map in the network, so the map is never stored
in full. The module `stem_kernels` computes two rows at a time, in a buffer that stays in the cache.

- Forward, one pass convolves, sums the moments and pools. Pooling can precede the normalisation
  because the normalisation is monotonic in each channel. A second pass normalises the pooled maps
  and applies the ReLU.
- Backward, one pass over the pooled maps sums the gradients, as in `norm`. A second pass convolves
  again, which is faster than storing the result, and accumulates the gradient of the filters.
"""

from typing import Any

import torch
from torch import Tensor, nn

from salnet_train.backends.cpu.arrays import convert_to_array
from salnet_train.backends.cpu.norm_kernels import compute_activations, sum_gradients
from salnet_train.backends.cpu.statistics import (
    allocate_image_sums,
    compute_norm_gradients,
    compute_norm_statistics,
)
from salnet_train.backends.cpu.stem_kernels import compute_grad_filters, compute_pooled_convolution
from salnet_train.backends.cpu.vectors import CHANNEL_COUNT


def apply_stem(images: Tensor, weight: Tensor, norm: nn.BatchNorm2d, dtype: torch.dtype) -> Tensor:
    """Apply an unpadded convolution, batch normalisation, a ReLU and 2×2 max-pooling to `images`.

    Args:
        images: Images of shape (batch, height, width, 3), with a width of at least 6.
        weight: Filters of shape (64, 3, 3, 3), in float32.
        norm: A float32 layer with affine parameters, running statistics and a fixed momentum. In
            training mode its running mean and variance are updated.
        dtype: The dtype of the result, float32 or bfloat16.

    Returns:
        Feature maps of shape (batch, (height - 2) // 2, (width - 2) // 2, 64).

    Raises:
        NotImplementedError: If `images` requires a gradient.
    """
    if images.requires_grad:
        raise NotImplementedError(
            "images.requires_grad must be False, because the fused CPU stem does not compute the "
            "gradient of images. Detach images, or use backends.reference.apply_stem."
        )
    return _FusedStem.apply(images.float(), norm, dtype, weight, norm.weight, norm.bias)


class _FusedStem(torch.autograd.Function):
    """The autograd function of `apply_stem`.

    The parameters of `norm` are separate arguments so that autograd accepts their gradients.
    """

    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        norm: nn.BatchNorm2d,
        dtype: torch.dtype,
        weight: Tensor,
        *_norm_parameters: Tensor,
    ) -> Tensor:
        """Compute `apply_stem`, and save what the backward pass needs in `ctx`.

        `_norm_parameters` are the weight and bias of `norm`, passed so that autograd tracks them.
        """
        batch_size, height, width, _ = images.shape
        map_height = height - 2
        map_width = width - 2
        image_array = convert_to_array(images.flatten(2))
        # The axes change from (output, colour, row, column) to (row, column × colour, output).
        filters = convert_to_array(weight.permute(2, 3, 1, 0).flatten(1, 2))

        pooled_shape = (batch_size, map_height // 2, map_width // 2, CHANNEL_COUNT)
        pooled_maps = images.new_empty(pooled_shape, dtype=dtype)
        moment_sums = allocate_image_sums(batch_size)
        compute_pooled_convolution(
            image_array,
            filters,
            convert_to_array(norm.weight),
            convert_to_array(pooled_maps),
            moment_sums,
        )
        statistics = compute_norm_statistics(norm, moment_sums, batch_size * map_height * map_width)

        outputs = torch.empty_like(pooled_maps)
        compute_activations(
            convert_to_array(pooled_maps),
            statistics.scale_shift,
            pool=False,
            outputs=convert_to_array(outputs),
        )

        ctx.save_for_backward(pooled_maps)
        ctx.image_array = image_array
        ctx.filters = filters
        ctx.statistics = statistics
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the filters and of the batch normalisation's weight and bias.

        The three None values correspond to the arguments `images`, `norm` and `dtype` of `forward`.
        """
        (pooled_maps,) = ctx.saved_tensors
        batch_size = len(pooled_maps)
        grad_output_array = convert_to_array(grad_outputs)
        scale_shift = ctx.statistics.scale_shift

        gradient_sums = allocate_image_sums(batch_size)
        sum_gradients(
            convert_to_array(pooled_maps),
            grad_output_array,
            scale_shift,
            pool=False,
            sums=gradient_sums,
        )
        norm_gradients = compute_norm_gradients(ctx.statistics, gradient_sums)

        grad_filters = torch.zeros(batch_size, *ctx.filters.shape, dtype=torch.float32)
        compute_grad_filters(
            ctx.image_array,
            ctx.filters,
            grad_output_array,
            scale_shift,
            norm_gradients.backward_coefficients,
            convert_to_array(grad_filters),
        )
        # The axes change from (row, column, colour, output) to (output, colour, row, column).
        grad_weight = grad_filters.sum(0).view(3, 3, 3, CHANNEL_COUNT).permute(3, 2, 0, 1)
        return None, None, None, grad_weight, norm_gradients.grad_weight, norm_gradients.grad_bias
