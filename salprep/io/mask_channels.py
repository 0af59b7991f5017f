"""Extraction of a mask from the palette indices, the alpha channel or the colours of an image."""

import cv2
import numpy as np
from PIL import Image

from salprep.io.bit_depth import get_finite_samples, has_high_bit_depth
from salprep.io.label_maps import (
    MAX_LABEL_INDEX,
    AmbiguousMaskError,
    compute_border_fraction,
    dilate_region,
    is_label_map,
    select_objects,
)

_MAX_PALETTE_OBJECT_INDEX = 254
_MAX_COLOR_NOISE = 16  # Lossy compression changes a channel of a grey pixel by up to this much.
_WHITE = 0xFFFFFF
_PASCAL_VOC_VOID_COLOR = 0xE0E0C0


def _format_colors(packed_colors: np.ndarray) -> list[str]:
    """Return the 24-bit `packed_colors` as tuples of the form "(red, green, blue)"."""
    return [str(tuple(color.to_bytes(3))) for color in packed_colors.tolist()]


def _select_palette_objects(indices: np.ndarray, rgba: np.ndarray) -> np.ndarray | None:
    """Return a boolean array that is true on the objects of a palette image.

    Args:
        indices: The palette index of each pixel, in an array of shape (height, width).
        rgba: The colour of each pixel, in an array of shape (height, width, 4).

    Returns:
        None if the indices are not labels, so that the caller must read the colours instead. An
        encoder that builds a palette only to compress an image assigns the indices in any order.

    Raises:
        AmbiguousMaskError: The indices and their colours do not determine the background.
    """
    levels, first_pixel_indices = np.unique(indices, return_index=True)
    palette = rgba.reshape(-1, 4)[first_pixel_indices]
    colors, alphas = palette[:, :3], palette[:, 3]
    is_opaque_palette = alphas.all()
    is_transparent_or_black = (alphas == 0) | ~colors.any(axis=1)
    has_zero_index = levels[0] == 0
    zero_border_fraction = compute_border_fraction(indices == 0)
    if is_transparent_or_black.any() and not (has_zero_index and is_transparent_or_black[0]):
        # An index other than 0 has the colour of a background.
        if is_opaque_palette and zero_border_fraction == 1:
            raise AmbiguousMaskError(
                levels.tolist(),
                "the palette index 0 surrounds the image, but another index is black, so either "
                "index may be the background",
            )
        return None
    # By convention, index 0 is transparent, or is black in a palette without transparency.
    is_conventional = alphas[0] == 0 or (is_transparent_or_black[0] and is_opaque_palette)
    if has_zero_index and not is_conventional and zero_border_fraction < 0.5:
        return None
    has_only_grays = not np.ptp(colors, axis=1).any() and colors.any()
    has_soft_alpha = len(np.unique(alphas[alphas > 0])) > 1
    if has_only_grays or has_soft_alpha:
        return None
    if len(levels) > MAX_LABEL_INDEX and not is_label_map(indices, levels):
        return None
    return select_objects(indices, levels, _MAX_PALETTE_OBJECT_INDEX) & (rgba[..., 3] > 0)


def _is_mask_in_alpha(rgb: np.ndarray, alpha: np.ndarray) -> bool:
    """Return whether the opacities `alpha` mark the object, rather than the colours `rgb`.

    Raises:
        AmbiguousMaskError: Either the transparent or the black pixels may be the background.
    """
    is_visible = alpha > alpha.max() // 2
    if is_visible.all() or not is_visible.any():
        return False
    is_black = is_visible & ~rgb.any(axis=2)
    has_black_background = is_black.sum() > is_visible.sum() / 2 and rgb[is_visible].any()
    if not has_black_background:
        return True
    if compute_border_fraction(is_black) > compute_border_fraction(~is_visible):
        return False
    raise AmbiguousMaskError(
        ["transparent", "opaque black", "other opaque colours"],
        "the black pixels may be the background or a part of the object",
    )


def _select_colored_objects(packed_colors: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return a boolean array that is true where `packed_colors` is neither black nor void.

    Args:
        packed_colors: The 24-bit colour of each pixel, in an array of shape (height, width).
        levels: The distinct colours, in ascending order.

    Raises:
        AmbiguousMaskError: No pixel is black, or white pixels touch pixels of another object.
    """
    if levels[0] != 0:
        raise AmbiguousMaskError(
            _format_colors(levels), "none of them is black, so any of them may be the background"
        )
    is_object = ~np.isin(packed_colors, (0, _PASCAL_VOC_VOID_COLOR))
    is_white = packed_colors == _WHITE
    if (dilate_region(is_white) & is_object & ~is_white).any():
        raise AmbiguousMaskError(
            _format_colors(levels), "white may mark an object, or a void border around an object"
        )
    return is_object


def _extract_from_colors(rgb: np.ndarray) -> np.ndarray:
    """Return the mask in the (height, width, 3) array `rgb`, as `extract_mask_values` does."""
    luminance = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    max_channel = rgb.max(axis=2)
    max_noise = _MAX_COLOR_NOISE if max_channel.max() > MAX_LABEL_INDEX else 0
    if (max_channel - rgb.min(axis=2)).max() <= max_noise:
        return luminance

    packed_colors = rgb @ np.array([2**16, 2**8, 1])
    levels = np.unique(packed_colors)
    is_one_color_on_black = len(levels) == 2 and levels[0] == 0
    if is_one_color_on_black or (len(levels) != 2 and is_label_map(packed_colors, levels)):
        return _select_colored_objects(packed_colors, levels)
    if max_channel.min() <= _MAX_COLOR_NOISE:
        return max_channel  # On black, luminance would make a blue object fainter than a green one.
    # An image without black is accepted if its border is dark, as with most colour maps.
    if compute_border_fraction(luminance > luminance.max() // 2) > 0.5:
        raise AmbiguousMaskError(_format_colors(levels), "the background is not a dark colour")
    return luminance


def extract_mask_values(image: Image.Image) -> np.ndarray:
    """Return the single channel that holds the mask in `image`, ignoring any colour profile.

    Returns:
        An array of shape (height, width). If palette indices or colours label the objects, the
        array is boolean and is true on the objects. Otherwise it holds grey values or opacities,
        in the file's own range.

    Raises:
        AmbiguousMaskError: The indices or colours do not determine the object.
    """
    if has_high_bit_depth(image):
        return get_finite_samples(image)
    if image.mode == "L" and not image.has_transparency_data:
        return np.asarray(image)
    rgba = np.asarray(image.convert("RGBA"))
    if image.mode == "P":
        is_object = _select_palette_objects(np.asarray(image), rgba)
        if is_object is not None:
            return is_object
    rgb, alpha = rgba[..., :3], rgba[..., 3]
    if _is_mask_in_alpha(rgb, alpha):
        return alpha
    return _extract_from_colors(rgb * (alpha > 0)[..., None])
