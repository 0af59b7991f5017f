"""Colour handling of photos: conversion to sRGB, and the background behind transparent pixels."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from salprep.io.cicp import convert_cicp_to_srgb

# A profile counts as sRGB if converting it changes 8-bit values by less than this on average.
_MAX_SRGB_DIFFERENCE = 1
_PROBE_LEVELS = np.arange(0, 256, 15, dtype=np.uint8)

_BACKGROUND_LEVELS = (255, 0, 128)  # White, black and grey, in order of preference.
_MIN_CONTRAST = 64  # A pixel is distinct from the background if one channel differs by this much.
_MAX_INDISTINCT_FRACTION = 0.25


def _changes_colors(transform: ImageCms.ImageCmsTransform) -> bool:
    """Return whether `transform` changes a grid of probe colours by more than rounding errors."""
    colors = np.stack(np.meshgrid(*[_PROBE_LEVELS] * 3), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(colors).convert(transform.input_mode)
    differences = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return bool(np.abs(differences).mean() >= _MAX_SRGB_DIFFERENCE)


@lru_cache(maxsize=32)
def _build_srgb_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB for images that have `icc_profile` and the Pillow mode `mode`.

    Returns:
        None if `icc_profile` is equivalent to sRGB. Also None if `icc_profile` is corrupt or does
        not match `mode`, because photo viewers ignore such a profile.
    """
    srgb_profile = ImageCms.createProfile("sRGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(icc_profile), srgb_profile, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    return transform if _changes_colors(transform) else None


def convert_to_srgb(image: Image.Image, metadata: dict[Any, Any]) -> Image.Image:
    """Return `image` as an sRGB image in the mode RGB. Any alpha channel is discarded.

    Args:
        image: An image with up to 8 bits a sample.
        metadata: The `info` dictionary of the opened file. Its `icc_profile`, or else its
            `nclx_profile`, gives the colour space of `image`. The default colour space is sRGB.
    """
    icc_profile = metadata.get("icc_profile")
    if isinstance(icc_profile, bytes):
        profile_mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
        transform = _build_srgb_transform(icc_profile, profile_mode)
        if transform:
            return transform.apply(image.convert(profile_mode))
    rgb_image = image if image.mode == "RGB" else image.convert("RGB")
    if not icc_profile and (nclx_profile := metadata.get("nclx_profile")):
        return convert_cicp_to_srgb(
            rgb_image, nclx_profile["color_primaries"], nclx_profile["transfer_characteristics"]
        )
    return rgb_image


def _select_background_level(image: Image.Image, alpha: Image.Image) -> int:
    """Return the first of _BACKGROUND_LEVELS from which most visible pixels of `image` differ.

    Args:
        image: An RGB image.
        alpha: The opacity of each pixel of `image`. A pixel counts in proportion to its opacity.
    """
    pixels, weights = np.asarray(image), np.asarray(alpha)
    min_channel, max_channel = pixels.min(axis=2), pixels.max(axis=2)
    max_indistinct_weight = _MAX_INDISTINCT_FRACTION * weights.sum()
    for level in _BACKGROUND_LEVELS:
        lower_bound, upper_bound = level - _MIN_CONTRAST, level + _MIN_CONTRAST
        is_indistinct = (min_channel > lower_bound) & (max_channel < upper_bound)
        if weights[is_indistinct].sum() <= max_indistinct_weight:
            return level
    return _BACKGROUND_LEVELS[-1]


def composite_on_background(image: Image.Image, alpha: Image.Image) -> Image.Image:
    """Composite the RGB `image`, with the opacity `alpha`, onto a contrasting plain background.

    The background is white, or is black or grey if the object would be invisible on white.
    """
    if alpha.getextrema() == (255, 255):
        return image
    level = _select_background_level(image, alpha)
    background = Image.new("RGBA", image.size, (level, level, level))
    foreground = Image.merge("RGBA", (*image.split(), alpha))
    return Image.alpha_composite(background, foreground).convert("RGB")
