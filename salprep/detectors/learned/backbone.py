"""The backbone of a saliency network: a timm model that returns a feature pyramid."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salprep.detectors.learned.batch_norm_folding import fold_batch_norm
from salprep.detectors.learned.mobilenet import MOBILENET_ARCHITECTURE, MobileNetFeatures
from salprep.detectors.learned.transforms import resize_bilinear
from salprep.errors import InputError

_MAX_LEVEL_COUNT = 4


class Backbone(nn.Module):
    """A timm feature extractor whose batch normalisation is frozen and folded into convolutions.

    The running statistics from ImageNet are never updated, so they are identical for every input
    size and every recurrent pass. Folding also speeds up training on a CPU, where batch
    normalisation is the slowest part of a step.

    Args:
        model_name: The name of the model in timm.
        min_size: The side length of the smallest square input, in pixels.
        max_size: The side length of the largest square input, in pixels.
        in_channels: The number of input channels. The first three are RGB.
        pretrained: Whether to load the ImageNet weights. timm downloads any that are not cached.

    Attributes:
        fixed_size: The (height, width) to which inputs are resized, or None if the model accepts
            any size.
        level_channels: The number of channels of each feature map, from coarse to fine.

    Raises:
        InputError: timm has no model `model_name`, or the model does not support `min_size` or
            `in_channels`.
    """

    def __init__(
        self, model_name: str, min_size: int, max_size: int, in_channels: int, pretrained: bool
    ) -> None:
        super().__init__()
        self.model: nn.Module
        architecture = model_name.partition(".")[0]  # The rest of the name selects the weights.
        if architecture == MOBILENET_ARCHITECTURE and not pretrained:
            self.model = MobileNetFeatures(in_channels)
            self.fixed_size = None
            fine_to_coarse_channels = self.model.level_channels
        else:
            model = _create_folded_model(model_name, min_size, max_size, in_channels, pretrained)
            self.model = model
            self.fixed_size = model.fixed_size
            fine_to_coarse_channels = model.feature_info.channels()
        self.level_channels = fine_to_coarse_channels[::-1][:_MAX_LEVEL_COUNT]

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Compute the feature pyramid.

        Args:
            inputs: A (batch, in_channels, size, size) tensor with standardised RGB channels.

        Returns:
            Up to four (batch, channels, height, width) feature maps, from coarse to fine.
        """
        if self.fixed_size:
            inputs = resize_bilinear(inputs, self.fixed_size)
        fine_to_coarse = self.model(inputs.contiguous(memory_format=torch.channels_last))
        levels = fine_to_coarse[::-1][:_MAX_LEVEL_COUNT]
        # Some models, such as Swin, return the channels in the last dimension.
        if getattr(self.model, "output_fmt", None) == "NHWC":
            return [level.permute(0, 3, 1, 2) for level in levels]
        return levels


def _create_folded_model(
    model_name: str, min_size: int, max_size: int, in_channels: int, pretrained: bool
) -> Any:
    """Return a timm feature extractor with folded batch normalisation.

    `Backbone` describes the arguments and the errors.
    """
    # The import is deferred, because timm takes seconds to import.
    from salprep.learning.timm_models import create_timm_model

    model = create_timm_model(model_name, False, max_size, features_only=True, in_chans=in_channels)
    model.eval()
    try:
        if pretrained:
            rgb_model = create_timm_model(model_name, True, max_size, features_only=True)
            _load_rgb_weights(model, rgb_model.state_dict(), in_channels)
        example_size = model.fixed_size or (min_size, min_size)
        fold_batch_norm(model, torch.zeros(1, in_channels, *example_size))
    except RuntimeError as error:
        raise InputError(
            f"The backbone {model_name} does not support inputs of {min_size}×{min_size} "
            f"pixels with {in_channels} channels. Choose another --backbone or a larger "
            f"--size. The underlying error is: {error}"
        ) from None
    return model


def _load_rgb_weights(model: nn.Module, rgb_state: dict[str, Tensor], in_channels: int) -> None:
    """Load `rgb_state`, the state dict of a model with three input channels, into `model`.

    The filters of the first convolution are padded with zeros to `in_channels` input channels.
    """
    padding = (0, 0, 0, 0, 0, in_channels - 3)  # Pads dimension 1 of a convolution's weights.
    for key, tensor in model.state_dict().items():
        if tensor.shape != rgb_state[key].shape:  # Only the first convolution differs in shape.
            rgb_state[key] = F.pad(rgb_state[key], padding)
    model.load_state_dict(rgb_state)
