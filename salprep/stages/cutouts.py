"""Cutouts: photos whose background is transparent."""

from pathlib import Path

import cv2
import numpy as np

from salprep.io.decoding import apply_orientation, decode_file

# A saliency map is rarely exactly 0 or 255. Without these limits, a cutout would keep a faint copy
# of the background, and its object would be slightly transparent.
_MAX_TRANSPARENT_SALIENCY = 51
_MIN_OPAQUE_SALIENCY = 204
_ALPHA_BY_SALIENCY = np.rint(
    np.interp(np.arange(256), [_MAX_TRANSPARENT_SALIENCY, _MIN_OPAQUE_SALIENCY], [0, 255])
).astype(np.uint8)


def read_opacity(image_path: Path) -> np.ndarray | None:
    """Return the upright (height, width) uint8 alpha channel of an image file, if it has one.

    Raises:
        InputError: The file is missing, corrupt, too large or not an image.
    """
    # A JPEG file has no alpha channel, so `min_size` only avoids decoding it at full size.
    with decode_file(image_path, min_size=1) as image:
        if not image.has_transparency_data:
            return None
        return np.asarray(apply_orientation(image.convert("RGBA").getchannel("A"), image))


def create_cutout(
    image: np.ndarray, saliency_map: np.ndarray, opacity: np.ndarray | None = None
) -> np.ndarray:
    """Make the background of `image` transparent.

    Args:
        image: A (height, width, 3) uint8 RGB image.
        saliency_map: The image's (height, width) uint8 saliency map.
        opacity: The image's original (height, width) uint8 alpha channel, if it had one. No pixel
            of the cutout is more opaque than in `opacity`.

    Returns:
        A (height, width, 4) uint8 RGBA image. Fully transparent pixels are black, so that the
        background cannot be recovered from a shared cutout.
    """
    alpha = cv2.LUT(saliency_map, _ALPHA_BY_SALIENCY)
    if opacity is not None:
        alpha = np.minimum(alpha, opacity)
    rgba_image = cv2.merge([*cv2.split(image), alpha])
    return cv2.copyTo(rgba_image, mask=alpha)  # The pixels outside the mask are 0.
