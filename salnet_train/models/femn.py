"""FEMN, the Foreground-background Encoding and Mixing Net: backbones, a mixer and a pooling.

Images are (n, height, width, 3), and feature maps are (n, views × z, z, channels), where z is the
side of a backbone's output. The views are the image and, with `mirrors`, its horizontal flip.

As in the paper, a crop is an image's masked foreground or background, and not a rectangular region.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from salnet_train.backends.base import Backend, BackendModule, set_backend
from salnet_train.config.method import Architecture
from salnet_train.models.components import create_backbone, create_pooling
from salnet_train.models.mixer import Mixer
from salprep.errors import InputError


class Crops(NamedTuple):
    """Standardised foregrounds and backgrounds at full image size, with masked pixels set to 0."""

    foregrounds: Tensor  # (n, height, width, 3)
    backgrounds: Tensor  # (n, height, width, 3)
    dilated_backgrounds: Tensor | None = None  # (radii, n, height, width, 3)


class EncodedFeatures(NamedTuple):
    """The backbones' feature maps of n images."""

    foregrounds: Tensor  # (n, ...)
    summed_maps: Tensor  # (n, ...): the sum of each image's foreground and original background.
    # (variants, n, ...): the backgrounds that hallucination uses. There is one variant for each
    # dilation radius, one in total without dilation, and none for a network on whole images.
    candidate_backgrounds: Tensor


class Femn(BackendModule):
    """The feature extractor of every trainable method.

    A network on whole images has only the `foreground` backbone, and the baselines also have no
    mixer.

    Args:
        architecture: The settings that select the components.
        backend: The backend to compute with.
        mirrors: At inference, also encode each image's horizontal flip, as a second view.

    Attributes:
        mean: The mean of each colour channel of the training images, from 0 to 255.
        std: The standard deviation of each colour channel.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, backend: Backend, mirrors: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.mirrors = mirrors
        self.foreground = create_backbone(architecture.backbone_name)
        if architecture.segmented and not architecture.shared_encoder:
            self.background = create_backbone(architecture.backbone_name)
        self.out_channels: int = self.foreground.out_channels  # type: ignore[assignment]
        has_mixer = architecture.network_spec.has_mixer
        self.mixer = Mixer(self.out_channels) if has_mixer else nn.Identity()
        self.pooling = create_pooling(architecture.pooling_name, self.out_channels)
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("std", torch.ones(3))
        set_backend(self, backend)

    def standardize_crops(self, foregrounds: Tensor, backgrounds: Tensor, masks: Tensor) -> Crops:
        """Standardise masked foregrounds and backgrounds by `self.mean` and `self.std`.

        The result equals standardising each whole image first and then applying its mask.

        Args:
            foregrounds: (n, height, width, 3) values from 0 to 255.
            backgrounds: (n, height, width, 3) values from 0 to 255: each image minus its
                foreground.
            masks: (n, height, width, 1 + radii) uint8: the soft mask, then any dilated masks.
        """
        # Width and colour are flattened, because an innermost dimension of 3 does not vectorise.
        shape = foregrounds.shape
        gain = (1 / self.std).repeat(shape[2])
        offset = (self.mean / self.std).repeat(shape[2])
        mask_weights = torch.stack([masks.movedim(-1, 0)] * 3, -1).flatten(-2) / 255
        foreground_offset = mask_weights[0] * offset
        foregrounds = torch.addcmul(-foreground_offset, foregrounds.flatten(2).float(), gain)
        backgrounds = torch.addcmul(
            foreground_offset - offset, backgrounds.flatten(2).float(), gain
        )
        dilated_backgrounds = None
        if masks.shape[-1] > 1:
            dilated_backgrounds = ((foregrounds + backgrounds) * (1 - mask_weights[1:])).view(
                -1, *shape
            )
        return Crops(foregrounds.view(shape), backgrounds.view(shape), dilated_backgrounds)

    def encode_crops(self, crops: Crops) -> EncodedFeatures:
        """Encode the masked foregrounds and backgrounds in `crops` with the backbones.

        A network on whole images encodes the sum of each foreground and its background instead.
        """
        if not self.architecture.segmented:
            maps = self._encode_views(self.foreground, crops.foregrounds + crops.backgrounds)
            no_backgrounds = maps[None][:0]  # The shape is (0, n, ...).
            return EncodedFeatures(maps, maps, no_backgrounds)

        image_count = crops.foregrounds.shape[0]  # len() would be a constant in an exported graph.
        backgrounds = crops.backgrounds
        if crops.dilated_backgrounds is not None:
            backgrounds = torch.cat([backgrounds, *crops.dilated_backgrounds])
        if self.architecture.shared_encoder:
            # The backbone has one set of running statistics, so all inputs form one batch.
            maps = self._encode_views(self.foreground, torch.cat([crops.foregrounds, backgrounds]))
            foreground_maps, background_maps = maps.tensor_split([image_count])
        else:
            foreground_maps = self._encode_views(self.foreground, crops.foregrounds)
            background_maps = self._encode_views(self.background, backgrounds)
        background_maps = background_maps.unflatten(0, (-1, image_count))
        candidates = background_maps if crops.dilated_backgrounds is None else background_maps[1:]
        return EncodedFeatures(foreground_maps, foreground_maps + background_maps[0], candidates)

    def forward(self, crops: Crops) -> Tensor:
        """Return the mixed feature map (Eq. 3) of each image with its original background."""
        return self.mixer(self.encode_crops(crops).summed_maps)

    def _encode_views(self, backbone: nn.Module, images: Tensor) -> Tensor:
        """Return the feature maps that `backbone` gives for `images`.

        With `mirrors` in evaluation mode, the map of each image's horizontal flip is appended
        along the height dimension.
        """
        maps = self._run_backbone(backbone, images)
        if self.mirrors and not self.training:
            return torch.cat([maps, self._run_backbone(backbone, images.flip(2))], 1)
        return maps

    def _run_backbone(self, backbone: nn.Module, images: Tensor) -> Tensor:
        """Return the (n, z, z, channels) maps of `images`, after checking `backbone`'s output."""
        maps = backbone(images.movedim(3, 1))
        if not isinstance(maps, Tensor):
            raise InputError(
                f"backbone={self.architecture.backbone_name} must return one tensor, but it "
                f"returned a {type(maps).__name__}."
            )
        if maps.ndim != 4 or maps.shape[1] != self.out_channels or maps.shape[2] != maps.shape[3]:
            raise InputError(
                f"backbone={self.architecture.backbone_name} must return square feature maps of "
                f"shape (batch_size, {self.out_channels}, side, side), but it returned "
                f"{tuple(maps.shape)}."
            )
        maps = maps.movedim(1, 3).to(self.backend.dtype)
        return maps.contiguous() if self.backend.optimized else maps
