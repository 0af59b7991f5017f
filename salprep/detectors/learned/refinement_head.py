"""A small head that learns to predict noisy labels from the features of a frozen encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salprep.detectors.learned.transforms import resize_bilinear, standardize_rgb
from salprep.runtime.device import autocast, select_device
from salprep.runtime.progress import track_progress

STEPS_PER_ROUND = 300
_BATCH_SIZE = 32
_LEARNING_RATE = 3e-3
_HIDDEN_CHANNELS = 128

_ENCODER_BATCH_SIZE = 8
# The approximate number of images from which the mean and the standard deviation are estimated.
_STATISTICS_SAMPLE_SIZE = 256


@torch.no_grad()
def extract_patch_features(images: Tensor, encoder_name: str, encoder_size: int) -> Tensor:
    """Compute the last feature map of a pretrained encoder for each image.

    Args:
        images: A (count, 3, height, width) uint8 tensor.
        encoder_name: The name of a timm model.
        encoder_size: The side length of the encoder's input, in pixels.

    Returns:
        A (count, grid_height, grid_width, channels) float16 tensor on the device of `images`. Each
        channel is centred, and all channels together are scaled to a standard deviation of about 1.

    Raises:
        InputError: timm has no model `encoder_name`.
    """
    # The import is deferred, because timm takes seconds to import.
    from salprep.learning.timm_models import create_timm_model

    device = select_device()
    encoder = create_timm_model(encoder_name, True, encoder_size).to(device).eval()
    input_size = (encoder_size, encoder_size)
    feature_batches = []
    with track_progress("encode", len(images)) as progress_bar, autocast(device):
        for batch in images.split(_ENCODER_BATCH_SIZE):
            inputs = standardize_rgb(resize_bilinear(batch.to(device) / 255, input_size))
            # The argument 1 is the number of blocks to return, counted from the last block.
            (feature_maps,) = encoder.forward_intermediates(
                inputs, 1, norm=True, intermediates_only=True
            )
            feature_batches.append(
                feature_maps.permute(0, 2, 3, 1).to(images.device, torch.float16)
            )
            progress_bar.update(len(batch))
    features = torch.cat(feature_batches)
    sample_stride = max(1, len(features) // _STATISTICS_SAMPLE_SIZE)
    sample = features[::sample_stride].float()
    channel_means = sample.mean(dim=(0, 1, 2))
    return features.sub_(channel_means).div_((sample - channel_means).std())


class RefinementHead(nn.Module):
    """A two-layer perceptron on each patch, with separate weights for each of an image's labels.

    Args:
        in_channels: The number of channels of the features.
        labels_per_image: The number of maps to predict for an image: one per classical detector.
    """

    def __init__(self, in_channels: int, labels_per_image: int) -> None:
        super().__init__()
        hidden_channels = labels_per_image * _HIDDEN_CHANNELS
        self.layers = nn.Sequential(
            nn.Conv2d(in_channels, hidden_channels, kernel_size=1),
            nn.GELU(),
            # Each patch has four outputs per label, which become 2×2 pixels.
            nn.Conv2d(
                hidden_channels, labels_per_image * 4, kernel_size=1, groups=labels_per_image
            ),
            nn.PixelShuffle(2),
        )

    def forward(self, features: Tensor, output_size: int) -> Tensor:
        """Predict the logits of each image's labels from the image's patch `features`.

        Args:
            features: A (batch, grid_height, grid_width, in_channels) float32 tensor.
            output_size: The side length of the predictions, in pixels.

        Returns:
            (batch, labels_per_image, output_size, output_size) float32 logits.
        """
        with autocast(features.device):
            logits = self.layers(features.permute(0, 3, 1, 2))
        return resize_bilinear(logits.float().contiguous(), (output_size, output_size))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Train for `STEPS_PER_ROUND` steps to predict `labels`, starting from the current weights.

        The learning rate decays linearly from `_LEARNING_RATE` towards 0.

        Args:
            features: The result of `extract_patch_features` for all images.
            labels: The (count, labels_per_image, size, size) uint8 labels of those images.
        """
        device = next(self.parameters()).device
        optimizer = torch.optim.AdamW(self.parameters(), fused=True)
        for step in range(STEPS_PER_ROUND):
            indices = torch.randint(len(features), (_BATCH_SIZE,), device=features.device)
            logits = self(features.index_select(0, indices).to(device).float(), labels.shape[2])
            loss = F.binary_cross_entropy_with_logits(logits, labels[indices].to(device) / 255)
            optimizer.zero_grad()
            loss.backward()
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / STEPS_PER_ROUND)
            optimizer.step()
