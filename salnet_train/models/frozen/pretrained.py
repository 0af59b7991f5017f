"""`PretrainedEncoder`, which computes the descriptors of images with a timm model."""

import torch
from torch import Tensor, nn

from salnet_train.config.method import Method
from salnet_train.models.frozen.descriptors import create_descriptors
from salnet_train.models.frozen.encoders import CropEncoder, SparseEncoder
from salnet_train.models.frozen.sampling import normalize_masks, resize_images
from salprep.learning.timm_models import create_timm_model
from salprep.learning.timm_sources import InputSizeError


class PretrainedEncoder(nn.Module):
    """Loads the timm model `method.encoder`, and computes with it in `dtype`.

    Raises:
        InputError: If the model's weights cannot be downloaded, or the model gives no grid of patch
            features at `method.encoder_size`.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, method: Method, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = create_timm_model(method.encoder, True, method.encoder_size, num_classes=0)
        self.network.eval().requires_grad_(False).to(dtype)
        for name in "mean", "std":
            values = 255 * torch.tensor(self.network.pretrained_cfg[name])
            self.register_buffer(name, values[:, None, None])
        self._region_encoder = self._create_region_encoder(method, dtype)

    def forward(self, images: Tensor, masks: Tensor, photo_shapes: Tensor, size: int) -> Tensor:
        """Return the descriptor of each of `images`.

        Args:
            images: (n, side, side, 3) uint8 RGB images.
            masks: (n, height, width) uint8 saliency maps.
            photo_shapes: (n, 2): the height and the width of each photo before it was resized.
            size: The side that `images` are resized to before their regions are sampled.
        """
        inputs = (images.permute(0, 3, 1, 2).contiguous().float() - self.mean) / self.std
        features = self._region_encoder.encode_images(
            resize_images(inputs, size), normalize_masks(masks), photo_shapes
        )
        return create_descriptors(features, self._region_encoder.project_patches, photo_shapes)

    def _create_region_encoder(
        self, method: Method, dtype: torch.dtype
    ) -> CropEncoder | SparseEncoder:
        """Return a sparse encoder if the model and the method allow one, or else a crop encoder.

        Raises:
            InputSizeError: If the encoder gives no grid of patches that a mask can select from.
        """
        name, size = method.encoder, method.encoder_size
        native_size = self.network.pretrained_cfg["input_size"][-1]
        encoder: CropEncoder | SparseEncoder
        try:
            if method.segmented and SparseEncoder.supports_model(self.network):
                encoder = SparseEncoder(self.network, dtype)
            else:
                encoder = CropEncoder(self.network, size, dtype)
        except (AssertionError, AttributeError, IndexError, RuntimeError, ValueError) as error:
            raise InputSizeError(
                f"{name} does not give a square grid of features at encoder_size={size}: {error}",
                native_size,
            ) from None
        if method.segmented and encoder.grid_side < 2:
            raise InputSizeError(
                f"{name} gives only one patch at encoder_size={size}, so a mask would have no "
                "effect. Increase --size, or encoder_size in the method's settings.",
                native_size,
            )
        return encoder
