"""Pixel operations on NumPy images: masking, resizing and conversion to uint8."""

import cv2
import numpy as np
from PIL import Image


def split_image(images: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split images into foregrounds and backgrounds (Eq. 1 and 2 of the SalNet paper).

    Args:
        images: A uint8 array of shape (..., 3).
        masks: A uint8 array of shape (...), in which 255 is foreground and 0 is background.

    Returns:
        The foregrounds, rounded to the nearest integer, and the backgrounds. Both have the shape
        and dtype of `images`, and foregrounds + backgrounds equals `images` exactly.
    """
    weights = np.repeat(masks[..., None], 3, axis=-1).astype(np.uint16)
    # Adding 127 makes the integer division by 255 round to the nearest integer.
    foregrounds = ((images * weights + 127) // 255).astype(np.uint8)
    return foregrounds, images - foregrounds


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize `image` to `height` × `width` pixels, without preserving its aspect ratio.

    An axis that shrinks uses area interpolation to avoid aliasing. An axis that grows uses bilinear
    interpolation.
    """
    # OpenCV only averages areas if neither axis grows, so shrinking is a separate step.
    reduced_height, reduced_width = min(height, image.shape[0]), min(width, image.shape[1])
    if (reduced_height, reduced_width) != image.shape[:2]:
        image = cv2.resize(image, (reduced_width, reduced_height), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_to_square(image: np.ndarray, size: int) -> np.ndarray:
    """Resize the uint8 `image` to `size` × `size` pixels with a Lanczos filter.

    The image is stretched instead of cropped, so that none of its content is lost.
    """
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.LANCZOS))


def convert_to_uint8(values: np.ndarray) -> np.ndarray:
    """Scale `values` from the range [0, 1] to [0, 255], and round them to uint8."""
    return np.rint(values * 255).astype(np.uint8)
