"""Random rectangular crops and flips of images together with their masks, for pre-training."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from salnet_train.data.reader import Batch
from salnet_train.models.femn import Crops

MAX_ASPECT_RATIO = 4 / 3


def sample_crop_parameters(rng: np.random.Generator, count: int, min_area: float) -> np.ndarray:
    """Sample `count` rectangular crops, each covering at least `min_area` of the image's area.

    The parameters are sampled on the CPU, so that every device trains on the same crops.

    Returns:
        A (count, 4) array: half the width, half the height, and the x and y of the centre, in an
        image that spans −1 to 1. A negative width means a horizontal flip.
    """
    area = rng.uniform(min_area, 1, count)
    aspect_ratios = MAX_ASPECT_RATIO ** rng.uniform(-1, 1, count) if min_area < 1 else 1
    half_sides = np.sqrt([area * aspect_ratios, area / aspect_ratios]).clip(max=1)
    centers = (1 - half_sides) * rng.uniform(-1, 1, half_sides.shape)
    half_sides[0] *= rng.choice([-1, 1], count)
    return np.concatenate([half_sides, centers], dtype=np.float32).T.copy()


def augment_batch(
    batch: Batch, crop_parameters: Tensor, side: int, mean: Tensor, std: Tensor
) -> tuple[Tensor, Tensor]:
    """Crop and resize each image together with its masks, and standardise the image.

    Args:
        batch: n images with their masks.
        crop_parameters: (n, 4), from `sample_crop_parameters`.
        side: The side of the resulting squares, in pixels.
        mean: The (3,) channel means to subtract.
        std: The (3,) channel standard deviations to divide by.

    Returns:
        The (n, 3, side, side) images, and their (n, mask_count, side, side) masks from 0 to 1.
    """
    # The channels come first here, because an innermost dimension of 3 does not vectorise.
    channels = torch.cat([batch.images, batch.masks], 3).movedim(3, 1).contiguous().float()
    pixel_centers = (2 * torch.arange(side, device=crop_parameters.device) + 1) / side - 1
    half_sides, centers = crop_parameters[:, :2, None], crop_parameters[:, 2:, None]
    x, y = (half_sides * pixel_centers + centers).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3)
    channels = F.grid_sample(channels, grid, padding_mode="border", align_corners=False)

    images = (channels[:, :3] - mean[:, None, None]) / std[:, None, None]
    return images, channels[:, 3:] / 255


def split_images(images: Tensor, scenes: Tensor, masks: Tensor) -> Crops:
    """Return the foregrounds of `images` and the backgrounds of `scenes`, with channels last.

    Args:
        images: (n, 3, side, side) standardised images.
        scenes: The images that provide the backgrounds. Without hallucination, they are `images`.
        masks: (n, mask_count, side, side) values from 0 to 1. The first mask selects the
            foreground, and the last mask is removed from the background.
    """
    foregrounds = images * masks[:, :1]
    backgrounds = scenes - scenes * masks[:, -1:]
    return Crops(foregrounds.movedim(1, 3).contiguous(), backgrounds.movedim(1, 3).contiguous())
