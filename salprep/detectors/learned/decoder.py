"""The decoder of a saliency network, which converts a feature pyramid to logits."""

from collections.abc import Sequence

from torch import Tensor, nn

from salprep.detectors.learned.transformer_block import TransformerBlock
from salprep.detectors.learned.transforms import resize_bilinear

_STAGE_CHANNELS = (128, 64, 32, 32, 32)  # From coarse to fine.


class Decoder(nn.Module):
    """A decoder that merges the levels of a feature pyramid from coarse to fine.

    Args:
        level_channels: The number of channels of each level, from coarse to fine.
    """

    def __init__(self, level_channels: Sequence[int]) -> None:
        super().__init__()
        level_count = len(level_channels)
        self.skips = nn.ModuleList(
            create_conv_block(channels, _STAGE_CHANNELS[index], kernel_size=1)
            for index, channels in enumerate(level_channels)
        )
        self.merges = nn.ModuleList(
            create_conv_block(_STAGE_CHANNELS[index], _STAGE_CHANNELS[index + 1], kernel_size=3)
            for index in range(level_count)
        )
        # A region is salient relative to the rest of the image, so self-attention on the coarsest
        # level compares each position with all other positions.
        self.attention = TransformerBlock(_STAGE_CHANNELS[0], num_heads=4, mlp_ratio=2)
        # Each position has four outputs, which become 2×2 pixels. This doubles the resolution at a
        # much lower cost than decoding another pyramid level.
        self.head = nn.Sequential(
            nn.Conv2d(_STAGE_CHANNELS[level_count], 4, kernel_size=3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Compute the saliency logits.

        Args:
            levels: (batch, channels, height, width) feature maps, from coarse to fine.

        Returns:
            One channel of logits, with twice the height and width of the finest level.
        """
        merged = None
        for level, skip, merge in zip(levels, self.skips, self.merges, strict=True):
            features = skip(level)
            if merged is None:  # Only the first, coarsest level passes through self-attention.
                tokens = features.flatten(2).mT
                merged = merge(self.attention(tokens).mT.reshape(features.shape))
            else:
                merged = merge(features + resize_bilinear(merged, features.shape[2:]))
        return self.head(merged)


def create_conv_block(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1
) -> nn.Sequential:
    """Return a padded convolution, followed by a group normalisation and a ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2),
        nn.GroupNorm(4, out_channels),
        nn.ReLU(inplace=True),
    )
