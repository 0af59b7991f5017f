"""The per-channel arithmetic of batch normalisation, which runs between the kernels' passes.

Once the mean and variance are known, batch normalisation is an affine function of each input x:

    normalized = x * scale + shift
    scale = weight * inverse_std
    shift = bias - mean * scale

Let g be the gradient of `normalized`. During training the mean and variance depend on x too, which
adds two terms to the gradient of x. Those terms are affine in x:

    grad_x = g * scale + x * slope + offset

`slope` and `offset` are the backward coefficients. Like the gradients of the weight and the bias,
they depend on the pixels only through Σg and Σg·x. In evaluation mode both coefficients are zero.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from salnet_train.backends.cpu.vectors import CHANNEL_COUNT


@dataclass(frozen=True)
class NormStatistics:
    """The per-channel values of one forward pass of a batch normalisation layer.

    Attributes:
        mean: The mean that the pass subtracts, of shape (64,).
        inverse_std: `1 / sqrt(variance + eps)`, of shape (64,).
        scale: `weight * inverse_std`, of shape (64,), before it is rounded to float32.
        scale_shift: The scale and the shift for the kernels, in float32, of shape (2, 64).
        pixel_weight: The weight of each pixel in the mean and variance: `1 / pixel_count` in
            training mode, and 0 in evaluation mode.
    """

    mean: np.ndarray
    inverse_std: np.ndarray
    scale: np.ndarray
    scale_shift: np.ndarray
    pixel_weight: float


class NormGradients(NamedTuple):
    """The per-channel results of one backward pass, in float32.

    Attributes:
        grad_weight: The gradient of the layer's weight, of shape (64,).
        grad_bias: The gradient of the layer's bias, of shape (64,).
        backward_coefficients: The slope and the offset for the kernels, of shape (2, 64).
    """

    grad_weight: Tensor
    grad_bias: Tensor
    backward_coefficients: np.ndarray


def allocate_image_sums(batch_size: int) -> np.ndarray:
    """Return zeros of shape (batch_size, 2, 64), for two per-channel sums over each image."""
    return np.zeros((batch_size, 2, CHANNEL_COUNT), np.float32)


def compute_norm_statistics(
    norm: nn.BatchNorm2d, moment_sums: np.ndarray, pixel_count: int
) -> NormStatistics:
    """Compute the scale and shift that `norm` applies to a batch.

    Args:
        norm: The batch normalisation layer. Training mode updates its running statistics.
            Evaluation mode uses its running statistics instead of `moment_sums`.
        moment_sums: Each image's per-channel sums of the inputs and of the squared inputs, of
            shape (batch, 2, 64).
        pixel_count: The number of pixels in the whole batch.
    """
    assert norm.running_mean is not None
    assert norm.running_var is not None
    running_mean = norm.running_mean.numpy()
    running_variance = norm.running_var.numpy()
    if norm.training:
        mean, mean_square = moment_sums.sum(0, dtype=np.float64) / pixel_count
        variance = np.maximum(mean_square - mean**2, 0)
        unbiased_variance = variance * pixel_count / (pixel_count - 1)
        running_mean += norm.momentum * (mean - running_mean)
        running_variance += norm.momentum * (unbiased_variance - running_variance)
        pixel_weight = 1 / pixel_count
    else:
        mean = running_mean.copy()  # The layer may update its buffer before the backward pass.
        variance = running_variance
        pixel_weight = 0.0
    inverse_std = 1 / np.sqrt(variance + norm.eps)
    scale = norm.weight.detach().numpy() * inverse_std
    shift = norm.bias.detach().numpy() - mean * scale
    scale_shift = np.array([scale, shift], np.float32)
    return NormStatistics(mean, inverse_std, scale, scale_shift, pixel_weight)


def compute_norm_gradients(statistics: NormStatistics, gradient_sums: np.ndarray) -> NormGradients:
    """Compute a batch normalisation's parameter gradients and backward coefficients.

    The backward coefficients are `slope` and `offset` in `grad_x = g * scale + x * slope + offset`,
    where x is an input and g is the gradient of its normalised value.

    Args:
        statistics: The result of `compute_norm_statistics` in the forward pass.
        gradient_sums: Each image's per-channel sums of g and of `g * x`, of shape (batch, 2, 64).
    """
    grad_bias, product_sum = gradient_sums.sum(0, dtype=np.float64)
    grad_weight = (product_sum - statistics.mean * grad_bias) * statistics.inverse_std
    slope = -statistics.scale * grad_weight * statistics.inverse_std * statistics.pixel_weight
    offset = -statistics.scale * grad_bias * statistics.pixel_weight - slope * statistics.mean
    return NormGradients(
        grad_weight=torch.from_numpy(grad_weight.astype(np.float32)),
        grad_bias=torch.from_numpy(grad_bias.astype(np.float32)),
        backward_coefficients=np.array([slope, offset], np.float32),
    )
