"""Transforms of (batch, channels, height, width) float tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

_IMAGENET_MEAN = 0.485, 0.456, 0.406
_IMAGENET_STD = 0.229, 0.224, 0.225


def resize_bilinear(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Resize `maps` to `size`, which is (height, width), by bilinear interpolation."""
    if maps.shape[2:] == tuple(size):
        return maps
    if maps.is_cuda:
        # In the default memory format, each CUDA thread would loop over all images and channels.
        maps = maps.contiguous(memory_format=torch.channels_last)
    return F.interpolate(maps, size, mode="bilinear")


def standardize_rgb(images: Tensor) -> Tensor:
    """Standardise RGB `images`, which have values from 0 to 1, with ImageNet's statistics."""
    # `new_tensor` would copy the values from the host, which a CUDA graph cannot capture.
    mean = torch.stack([images.new_full((1, 1), value) for value in _IMAGENET_MEAN])
    std = torch.stack([images.new_full((1, 1), value) for value in _IMAGENET_STD])
    return (images - mean) / std
