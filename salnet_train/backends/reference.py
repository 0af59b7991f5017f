"""The operators in plain PyTorch. They define the results that the fused kernels must match.

All feature maps have the shape (n, height, width, channels).
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

type NormRelu = Callable[[Tensor, nn.BatchNorm2d, bool], Tensor]


def convolve(maps: Tensor, weight: Tensor, padding: int = 0) -> Tensor:
    """Convolve `maps` with a (out_channels, in_channels, k, k) `weight`, in the dtype of `maps`."""
    memory_format = torch.channels_last if maps.is_contiguous() else torch.contiguous_format
    weight = weight.to(maps.dtype, memory_format=memory_format)
    return F.conv2d(maps.permute(0, 3, 1, 2), weight, padding=padding).permute(0, 2, 3, 1)


def apply_norm_relu(maps: Tensor, norm: nn.BatchNorm2d, pool: bool) -> Tensor:
    """Apply `norm` and a ReLU to `maps`, and then 2×2 max pooling if `pool` is true."""
    activations = norm(maps.permute(0, 3, 1, 2)).relu()
    if pool:
        activations = F.max_pool2d(activations, 2)
    return activations.permute(0, 2, 3, 1)


def apply_stem(
    images: Tensor,
    weight: Tensor,
    norm: nn.BatchNorm2d,
    dtype: torch.dtype,
    norm_relu: NormRelu = apply_norm_relu,
) -> Tensor:
    """Apply an unpadded convolution, `norm`, a ReLU and max pooling to RGB `images`, in `dtype`.

    `norm_relu` is the operator that performs the last three steps.
    """
    return norm_relu(convolve(images.to(dtype), weight), norm, True)


def pool_pairs(class_maps: Tensor, query_maps: Tensor) -> Tensor:
    """Add every class map to every query map of its episode, then apply max pooling and a ReLU.

    Args:
        class_maps: (episodes, way, height, width, channels)
        query_maps: (episodes, queries, height, width, channels)

    Returns:
        (episodes, queries, way, height // 2, width // 2, channels)
    """
    sums = query_maps[:, :, None] + class_maps[:, None]
    pooled = F.max_pool2d(sums.flatten(0, 2).permute(0, 3, 1, 2), 2).relu()
    return pooled.permute(0, 2, 3, 1).unflatten(0, sums.shape[:3])
