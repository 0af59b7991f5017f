"""The mixing network g of Eq. 3, which fuses an encoded foreground and an encoded background."""

import torch
from torch import Tensor, nn

from salnet_train.backends.base import BackendModule
from salnet_train.models.blocks import ConvBlock, sum_pairwise

# At inference, a group with more pairs is mixed in chunks. 20 ways at 5 shots give 10,000 pairs.
MAX_PAIRS_PER_CHUNK = 1000


class Mixer(BackendModule):
    """Four blocks with `channel_count` channels. All but the first have a skip connection.

    All maps have the trailing shape (views × z, z, channels), and each view is mixed separately.
    """

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.first = ConvBlock(channel_count, channel_count, padding=1)
        self.rest = nn.ModuleList(
            ConvBlock(channel_count, channel_count, padding=1) for _ in range(3)
        )

    def forward(self, summed_maps: Tensor, convolved: Tensor | None = None) -> Tensor:
        """Mix n `summed_maps`, the sums f(F) + f(B), into maps of the same shape.

        `convolved` is the first block's convolution of `summed_maps`, if already computed.
        """
        previous = _separate_views(summed_maps)
        if convolved is None:
            convolved = self.first.convolve(previous)
        current = self.first.apply_norm_relu(convolved.view_as(previous))
        for block in self.rest:
            previous, current = current, block(current + previous)
        return current.reshape(summed_maps.shape)

    def mix_pairs(self, foregrounds: Tensor, backgrounds: Tensor) -> Tensor:
        """Mix every foreground with every background of its group.

        Args:
            foregrounds: (groups, foreground_count, views × z, z, channels)
            backgrounds: (groups, background_count, views × z, z, channels)

        Returns:
            (groups, foreground_count, background_count, views × z, z, channels)
        """
        group_count, foreground_count = foregrounds.shape[:2]
        background_count = backgrounds.shape[1]
        pair_count = foreground_count * background_count
        if not self.training and foreground_count > 1 and pair_count > MAX_PAIRS_PER_CHUNK:
            halves = foregrounds.chunk(2, 1)
            return torch.cat([self.mix_pairs(half, backgrounds) for half in halves], 1)

        convolved = None
        if self.backend.optimized and pair_count > foreground_count + background_count:
            # Convolution is linear, so each term is convolved once instead of once for each pair.
            convolved = sum_pairwise(
                self._convolve_groups(foregrounds), self._convolve_groups(backgrounds)
            )
        mixed = self(sum_pairwise(foregrounds, backgrounds), convolved)
        return mixed.unflatten(0, (group_count, foreground_count, background_count))

    def _convolve_groups(self, maps: Tensor) -> Tensor:
        """Apply the first block's convolution to each view of `maps`, keeping the shape."""
        return self.first.convolve(_separate_views(maps)).reshape(maps.shape)


def _separate_views(maps: Tensor) -> Tensor:
    """Reshape (..., views × z, z, channels) `maps` to a batch of square (z, z, channels) maps."""
    side, channel_count = maps.shape[-2:]
    return maps.reshape(-1, side, side, channel_count)
