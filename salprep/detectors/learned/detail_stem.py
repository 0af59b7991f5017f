"""A small convolutional network that adds high-resolution levels to a vision transformer."""

from torch import Tensor, nn

from salprep.detectors.learned.decoder import create_conv_block

_FINE_CHANNELS = 48
_COARSE_CHANNELS = 64


class DetailStem(nn.Module):
    """Computes feature maps at strides 8 and 4, from which the decoder predicts sharp edges.

    All feature maps of a plain vision transformer have the stride of its patches, such as 14.

    Args:
        in_channels: The number of input channels.
    """

    level_channels = _COARSE_CHANNELS, _FINE_CHANNELS

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.fine_stage = nn.Sequential(
            create_conv_block(in_channels, _FINE_CHANNELS, kernel_size=7, stride=4),
            create_conv_block(_FINE_CHANNELS, _FINE_CHANNELS, kernel_size=3),
        )
        self.coarse_stage = create_conv_block(
            _FINE_CHANNELS, _COARSE_CHANNELS, kernel_size=3, stride=2
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Return the two feature maps of the standardised `inputs`, from coarse to fine."""
        fine_level = self.fine_stage(inputs)
        return [self.coarse_stage(fine_level), fine_level]
