"""Random augmentation of a detector's training images, on the images' device."""

import torch
from torch import Tensor
from torch.nn import functional as F

from salprep.detectors.learned.transforms import resize_bilinear

_MIN_CROP_SCALE = 0.7
_MAX_CROP_SCALE = 1.05
_MAX_SHEAR = 0.15
_MAX_CHANNEL_MIXING = 0.15
_MAX_BRIGHTNESS_SHIFT = 0.1
_MIN_STRONG_CROP_SCALE = 0.45
_MAX_MIXUP_WEIGHT = 0.5
_MAX_UPSCALE_FACTOR = 1.6


def sample_affine_transforms(
    count: int, device: torch.device, min_crop_scale: float = _MIN_CROP_SCALE
) -> Tensor:
    """Return `count` random 2×3 affine matrices that crop, stretch, shear and flip an image.

    Each side of a crop is at least `min_crop_scale` times the image's side.
    """
    scales = _sample_uniform((count, 2), min_crop_scale, _MAX_CROP_SCALE, device)
    translations = (1 - scales) * _sample_uniform((count, 2), -1, 1, device)
    flip_signs = torch.randint(2, (count,), device=device) * 2 - 1
    scales[:, 0] *= flip_signs
    shears = _sample_uniform((count, 2), -_MAX_SHEAR, _MAX_SHEAR, device)
    # The scales form the diagonal of each matrix, and the shears its antidiagonal.
    linear_parts = scales.diag_embed() + shears.diag_embed().flip(2)
    return torch.cat([linear_parts, translations[..., None]], dim=2)


def apply_affine_transforms(images: Tensor, transforms: Tensor, size: int) -> Tensor:
    """Apply one of `transforms` to each of `images`, and resample to `size` × `size` pixels.

    The transforms use relative coordinates, so an image and a mask of different sizes stay aligned.

    Args:
        images: A (batch, channels, height, width) float tensor.
        transforms: The (batch, 2, 3) result of `sample_affine_transforms`.
        size: The side length of the output, in pixels.

    Returns:
        A (batch, channels, size, size) tensor.
    """
    grid = F.affine_grid(transforms, [len(transforms), 1, size, size], align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def augment_strongly(images: Tensor) -> Tensor:
    """Crop `images` to as little as a fifth of their area, and blend pairs of the crops (mixup).

    Both operations can change which object is salient, so the images' labels become invalid.

    Args:
        images: A (batch, channels, size, size) float tensor.

    Returns:
        A tensor with the shape of `images`.
    """
    transforms = sample_affine_transforms(len(images), images.device, _MIN_STRONG_CROP_SCALE)
    crops = apply_affine_transforms(images, transforms, images.shape[2])
    # About half of the weights are negative and are clamped to 0, so those crops stay unblended.
    mixup_weights = _sample_uniform(
        (len(images), 1, 1, 1), -_MAX_MIXUP_WEIGHT, _MAX_MIXUP_WEIGHT, images.device
    )
    return crops.lerp(crops.roll(1, dims=0), mixup_weights.clamp(min=0))


def jitter_colors(images: Tensor) -> Tensor:
    """Randomly mix the channels and shift the brightness of each image.

    Args:
        images: A (batch, 3, height, width) tensor with values from 0 to 1.

    Returns:
        A tensor with the shape of `images` and values from 0 to 1.
    """
    count, device = len(images), images.device
    mixing_matrices = torch.eye(3, device=device) + _sample_uniform(
        (count, 3, 3), -_MAX_CHANNEL_MIXING, _MAX_CHANNEL_MIXING, device
    )
    brightness_shifts = _sample_uniform(
        (count, 1, 1), -_MAX_BRIGHTNESS_SHIFT, _MAX_BRIGHTNESS_SHIFT, device
    )
    # These offsets cancel the effect of the mixing on a grey pixel whose channels are all 0.5.
    gray_offsets = 0.5 - 0.5 * mixing_matrices.sum(dim=2, keepdim=True)
    jittered = torch.baddbmm(gray_offsets + brightness_shifts, mixing_matrices, images.flatten(2))
    return jittered.clamp_(0, 1).view_as(images)


def resize_with_random_blur(images: Tensor, size: int) -> Tensor:
    """Shrink `images` to a random side length of at most `size`, and enlarge them to `size`.

    The result is as blurred as a small image that detection enlarges to `size` pixels.
    """
    upscale_factor = float(torch.empty(()).uniform_(1, _MAX_UPSCALE_FACTOR))
    reduced_size = round(size / upscale_factor)
    reduced = F.interpolate(images, (reduced_size, reduced_size), mode="bilinear", antialias=True)
    return resize_bilinear(reduced, (size, size))


def _sample_uniform(
    shape: tuple[int, ...], minimum: float, maximum: float, device: torch.device
) -> Tensor:
    """Return a tensor of uniform random values from `minimum` to `maximum`."""
    return torch.empty(shape, device=device).uniform_(minimum, maximum)
