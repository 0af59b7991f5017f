"""Building blocks that backbones, the mixer and heads share. Maps are (n, h, w, channels)."""

import torch
from torch import Tensor, nn

from salnet_train.backends.base import BackendModule


class ConvBlock(BackendModule):
    """A convolution, batch normalisation, a ReLU, and optionally 2×2 max pooling.

    The convolution has no bias, because the normalisation would cancel it.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The side of the filters.
        padding: The zero padding on each side of the input.
        pool: Whether to end with max pooling.
        use_muon: If false, Adam trains the filters even when the recipe selects Muon.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        *,
        padding: int = 0,
        pool: bool = False,
        use_muon: bool = True,
    ) -> None:
        super().__init__()
        self.padding = padding
        self.pool = pool
        self.use_muon = use_muon
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, kernel_size, kernel_size))
        nn.init.kaiming_normal_(self.weight, mode="fan_out")
        self.norm = nn.BatchNorm2d(out_channels)

    def convolve(self, maps: Tensor) -> Tensor:
        """Apply only the convolution to `maps`."""
        return self.backend.convolve(maps, self.weight, self.padding)

    def apply_norm_relu(self, convolved: Tensor) -> Tensor:
        """Apply batch normalisation, the ReLU and any pooling to the `convolved` maps."""
        return self.backend.apply_norm_relu(convolved, self.norm, self.pool)

    def forward(self, maps: Tensor) -> Tensor:
        """Apply the whole block to (n, height, width, in_channels) `maps`."""
        return self.apply_norm_relu(self.convolve(maps))


def sum_pairwise(left: Tensor, right: Tensor) -> Tensor:
    """Add every item of `left` to every item of `right` in the same group.

    The shapes (groups, a, ...) and (groups, b, ...) give (groups × a × b, ...).
    """
    return (left[:, :, None] + right[:, None]).flatten(0, 2)
