"""The four-block convolutional backbone of Relation Net, SoSN and SalNet."""

from torch import Tensor, nn

from salnet_train.backends.base import BackendModule
from salnet_train.models.blocks import ConvBlock

CHANNELS = 64


class Conv4(BackendModule):
    """The paper's encoder f. Only its first two blocks pool, so 84×84 images give 19×19 maps."""

    out_channels = CHANNELS

    def __init__(self) -> None:
        super().__init__()
        self.first = ConvBlock(3, CHANNELS, pool=True)
        self.rest = nn.Sequential(
            ConvBlock(CHANNELS, CHANNELS, pool=True),
            ConvBlock(CHANNELS, CHANNELS, padding=1),
            ConvBlock(CHANNELS, CHANNELS, padding=1),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Map (n, 3, size, size) `images` to (n, 64, z, z) feature maps."""
        if not self.backend.optimized:
            images = images.contiguous()  # Later layers keep PyTorch's default memory format.
        maps = self.backend.apply_stem(images.movedim(1, 3), self.first.weight, self.first.norm)
        return self.rest(maps).movedim(3, 1)
