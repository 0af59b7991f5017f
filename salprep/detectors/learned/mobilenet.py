"""MobileNetV3-Large (Howard et al., 2019), the backbone of the bundled detectors, without timm.

Importing timm takes longer than importing torch, so a trained network with this backbone is loaded
into `MobileNetFeatures`. The class has the state dict and the outputs of timm's feature extractor
after `fold_batch_norm`.
"""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from salprep.detectors.learned.batch_norm_folding import FoldedConvolution

MOBILENET_ARCHITECTURE = "mobilenetv3_large_100"  # The name of the architecture in timm.


class _BlockSpec(NamedTuple):
    """The shape of an inverted residual block. `squeeze_channels` is 0 for a block with no gate."""

    in_channels: int
    hidden_channels: int
    out_channels: int
    kernel_size: int
    stride: int
    squeeze_channels: int


_STEM_CHANNELS = 16
_OUTPUT_CHANNELS = 960
_RELU_STAGES = [
    [_BlockSpec(16, 64, 24, 3, 2, 0), _BlockSpec(24, 72, 24, 3, 1, 0)],
    [_BlockSpec(24, 72, 40, 5, 2, 24), *[_BlockSpec(40, 120, 40, 5, 1, 32)] * 2],
]
_HARDSWISH_STAGES = [
    [
        _BlockSpec(40, 240, 80, 3, 2, 0),
        _BlockSpec(80, 200, 80, 3, 1, 0),
        *[_BlockSpec(80, 184, 80, 3, 1, 0)] * 2,
    ],
    [_BlockSpec(80, 480, 112, 3, 1, 120), _BlockSpec(112, 672, 112, 3, 1, 168)],
    [_BlockSpec(112, 672, 160, 5, 2, 168), *[_BlockSpec(160, 960, 160, 5, 1, 240)] * 2],
]
# The feature pyramid has the output of the last stage at each resolution.
_CHANNELS_BY_PYRAMID_STAGE = {0: _STEM_CHANNELS, 1: 24, 2: 40, 4: 112, 6: _OUTPUT_CHANNELS}


def _create_convolution(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1
) -> FoldedConvolution:
    """Return a padded convolution with a folded batch normalisation, to load weights into."""
    convolution = nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, groups=groups
    )
    return FoldedConvolution(convolution, nn.BatchNorm2d(out_channels))


class _SqueezeExcitation(nn.Module):
    """A gate that scales each channel by a factor that is computed from all channels' means."""

    def __init__(self, channels: int, squeeze_channels: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeeze_channels, kernel_size=1)
        self.conv_expand = nn.Conv2d(squeeze_channels, channels, kernel_size=1)

    def forward(self, inputs: Tensor) -> Tensor:
        channel_means = inputs.mean((2, 3), keepdim=True)
        return inputs * F.hardsigmoid(self.conv_expand(self.conv_reduce(channel_means).relu()))


class _InvertedResidualBlock(nn.Module):
    """A 1×1 expansion, a depthwise convolution, an optional gate and a 1×1 projection."""

    def __init__(self, spec: _BlockSpec, activation: nn.Module) -> None:
        super().__init__()
        hidden_channels = spec.hidden_channels
        self.conv_pw = _create_convolution(spec.in_channels, hidden_channels)
        self.conv_dw = _create_convolution(
            hidden_channels, hidden_channels, spec.kernel_size, spec.stride, groups=hidden_channels
        )
        self.se: nn.Module = nn.Identity()
        if spec.squeeze_channels:
            self.se = _SqueezeExcitation(hidden_channels, spec.squeeze_channels)
        self.conv_pwl = _create_convolution(hidden_channels, spec.out_channels)
        self.activation = activation
        self.has_residual = spec.stride == 1 and spec.in_channels == spec.out_channels

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.activation(self.conv_pw(inputs))
        hidden = self.activation(self.conv_dw(hidden))
        outputs = self.conv_pwl(self.se(hidden))
        return outputs + inputs if self.has_residual else outputs


class _FirstBlock(nn.Module):
    """A depthwise convolution and a 1×1 convolution, with a residual connection."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv_dw = _create_convolution(channels, channels, kernel_size=3, groups=channels)
        self.conv_pw = _create_convolution(channels, channels)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.conv_pw(self.conv_dw(inputs).relu_()) + inputs


class _LastBlock(nn.Module):
    """A 1×1 convolution and a hard swish."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = _create_convolution(in_channels, out_channels)

    def forward(self, inputs: Tensor) -> Tensor:
        return F.hardswish(self.conv(inputs), inplace=True)


class MobileNetFeatures(nn.Module):
    """MobileNetV3-Large without its classifier, and with folded batch normalisation.

    Args:
        in_channels: The number of input channels.

    Attributes:
        level_channels: The number of channels of each feature map, from fine to coarse.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.conv_stem = _create_convolution(in_channels, _STEM_CHANNELS, kernel_size=3, stride=2)
        self.blocks = nn.ModuleList([nn.Sequential(_FirstBlock(_STEM_CHANNELS))])
        for stages, activation in (_RELU_STAGES, nn.ReLU), (_HARDSWISH_STAGES, nn.Hardswish):
            for specs in stages:
                blocks = [_InvertedResidualBlock(spec, activation(inplace=True)) for spec in specs]
                self.blocks.append(nn.Sequential(*blocks))
        last_spec = _HARDSWISH_STAGES[-1][-1]
        self.blocks.append(nn.Sequential(_LastBlock(last_spec.out_channels, _OUTPUT_CHANNELS)))
        self.level_channels = list(_CHANNELS_BY_PYRAMID_STAGE.values())

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Return the five feature maps of the batch `inputs`, from fine to coarse."""
        features = F.hardswish(self.conv_stem(inputs), inplace=True)
        levels = []
        for stage_index, stage in enumerate(self.blocks):
            features = stage(features)
            if stage_index in _CHANNELS_BY_PYRAMID_STAGE:
                levels.append(features)
        return levels
