"""Poolings, which turn an image's feature map into the descriptor that a head scores."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GRID_SIDE = 4


class Pooling(nn.Module):
    """The base class of poolings.

    `forward` takes (..., views × z, z, channels) maps and returns (..., *descriptor_shape). There
    are two views if the map of the horizontal flip is stacked below the image's map, and otherwise
    there is one.

    Args:
        channel_count: The backbone's `out_channels`.
    """

    # Without `pool_each_pair`, a class's maps are combined before pooling. True sums the maps, as
    # in the papers on Relation Net and SalNet, and False averages them.
    sums_support_maps: ClassVar[bool] = False

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.channel_count = channel_count

    @property
    def descriptor_shape(self) -> tuple[int, ...]:
        """The shape of one descriptor, with -1 for a dimension that depends on the image size."""
        raise NotImplementedError

    @property
    def embedding_size(self) -> int:
        """The length of the vectors that `compute_embeddings` returns."""
        return math.prod(self.descriptor_shape)

    def compute_embeddings(self, maps: Tensor) -> Tensor:
        """Return the (n, embedding_size) vectors that pre-training classifies, for n `maps`."""
        return self(maps).flatten(1)


class SecondOrderPooling(Pooling):
    """The channels' autocorrelation matrix at unit trace (Eq. 4), power-normalised (Eq. 5)."""

    sums_support_maps = True
    sigma = 150.0

    @property
    def descriptor_shape(self) -> tuple[int, ...]:
        return self.channel_count, self.channel_count

    def forward(self, maps: Tensor) -> Tensor:
        """Return a (channels, channels) descriptor for each (height, width, channels) map."""
        pixels = promote_to_float32(maps.flatten(-3, -2))
        gram = pixels.mT @ pixels
        trace = gram.diagonal(0, -2, -1).sum(-1).clamp(min=1e-12)
        # The left side of Eq. 5 equals tanh(σX/2). The paper misprints it as tanh(2σX).
        return torch.tanh(gram * (self.sigma / 2 / trace)[..., None, None])


class SosnPooling(SecondOrderPooling):
    """Second-order pooling with the σ of SoSN (Zhang and Koniusz, 2019)."""

    sigma = 100.0


class GridPooling(Pooling):
    """The mean of each cell of a 4×4 grid, averaged over the views and flattened to a vector."""

    @property
    def descriptor_shape(self) -> tuple[int, ...]:
        return (self.channel_count * GRID_SIDE**2,)

    def forward(self, maps: Tensor) -> Tensor:
        """Pool (..., views × z, z, channels) `maps` to (..., channels × GRID_SIDE²) vectors."""
        side = maps.shape[-2]
        view_count = maps.shape[-3] // side
        views = promote_to_float32(maps).reshape(-1, side, side, self.channel_count)
        grids = F.adaptive_avg_pool2d(views.movedim(3, 1), GRID_SIDE)
        return grids.reshape(*maps.shape[:-3], view_count, self.embedding_size).mean(-2)


class IdentityPooling(Pooling):
    """No pooling: the descriptor is the feature map. Pre-training uses `GridPooling` instead."""

    sums_support_maps = True

    def __init__(self, channel_count: int) -> None:
        super().__init__(channel_count)
        self.pretraining_pooling = GridPooling(channel_count)

    @property
    def descriptor_shape(self) -> tuple[int, ...]:
        return -1, -1, self.channel_count

    @property
    def embedding_size(self) -> int:
        return self.pretraining_pooling.embedding_size

    def compute_embeddings(self, maps: Tensor) -> Tensor:
        return self.pretraining_pooling(maps)

    def forward(self, maps: Tensor) -> Tensor:
        return maps


def promote_to_float32(tensor: Tensor) -> Tensor:
    """Return `tensor` in float32, unless its dtype is already at least that precise."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
