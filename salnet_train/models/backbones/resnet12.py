"""ResNet-12, the residual backbone of most few-shot benchmarks (Oreshkin et al., NeurIPS 2018)."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.backends.base import KERNEL_CHANNELS, BackendModule
from salnet_train.models.blocks import ConvBlock

STAGE_CHANNELS = 64, 160, 320, 640


class ResidualBlock(nn.Module):
    """Three 3×3 convolutions and a 1×1 shortcut, followed by 2×2 max pooling if `pool` is true."""

    def __init__(self, in_channels: int, out_channels: int, pool: bool) -> None:
        super().__init__()
        self.pool = pool
        self.first = ConvBlock(in_channels, out_channels, padding=1)
        self.second = ConvBlock(out_channels, out_channels, padding=1)
        self.third = ConvBlock(out_channels, out_channels, padding=1)
        self.shortcut = ConvBlock(in_channels, out_channels, kernel_size=1)

    def forward(self, maps: Tensor) -> Tensor:
        """Apply the block to (n, height, width, in_channels) `maps`."""
        residuals = self.third.convolve(self.second(self.first(maps)))
        shortcuts = self.shortcut.convolve(maps)
        sums = self.third.norm(residuals.movedim(3, 1)) + self.shortcut.norm(
            shortcuts.movedim(3, 1)
        )
        # Pooling first gives the same result, and leaves a quarter of the values for the ReLU.
        return (F.max_pool2d(sums, 2) if self.pool else sums).relu().movedim(1, 3)


class ResNet12(BackendModule):
    """Four residual blocks and a projection, which turn 84×84 images into 10×10 maps.

    The network is adapted to second-order pooling in two ways. The last block does not pool, so
    that more positions contribute to the statistics. A 1×1 convolution reduces the 640 channels to
    64, because the size of a descriptor is the square of the number of channels.
    """

    out_channels = KERNEL_CHANNELS

    def __init__(self) -> None:
        super().__init__()
        blocks = [
            ResidualBlock(in_channels, out_channels, pool=out_channels != STAGE_CHANNELS[-1])
            for in_channels, out_channels in pairwise((3, *STAGE_CHANNELS))
        ]
        self.blocks = nn.Sequential(*blocks)
        self.projection = ConvBlock(STAGE_CHANNELS[-1], self.out_channels, kernel_size=1)

    def forward(self, images: Tensor) -> Tensor:
        """Map (n, 3, size, size) `images` to (n, 64, size // 8, size // 8) feature maps."""
        if not self.backend.optimized:
            images = images.contiguous()  # Later layers keep PyTorch's default memory format.
        maps = self.blocks(images.movedim(1, 3).to(self.backend.dtype))
        return self.projection(maps).movedim(3, 1)
