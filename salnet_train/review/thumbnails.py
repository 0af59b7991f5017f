"""The JPEG thumbnails that the gallery shows. Each keeps the aspect ratio of its photo."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from salprep.io.transforms import resize_image

# The length of each thumbnail's long side, in pixels. A smaller photo is not enlarged.
PHOTO_SIDE = 384
EXAMPLE_SIDE = 96
SALIENCY_SIDE = 96

_JPEG_QUALITY = 75
# A classifier's file holds each example's thumbnail, which this quality keeps below about 4.5 kB.
_EXAMPLE_JPEG_QUALITY = 60


def create_photo_thumbnail(image: np.ndarray) -> bytes:
    """Return the thumbnail of a query, given as a uint8 RGB `image` of shape (height, width, 3)."""
    return _encode_jpeg(image, *_compute_thumbnail_shape(image.shape, PHOTO_SIDE))


def create_example_thumbnail(photo_thumbnail: bytes) -> bytes:
    """Return the thumbnail of an example, given the result of `create_photo_thumbnail`."""
    image = np.asarray(Image.open(io.BytesIO(photo_thumbnail)))
    height, width = _compute_thumbnail_shape(image.shape, EXAMPLE_SIDE)
    return _encode_jpeg(image, height, width, _EXAMPLE_JPEG_QUALITY)


def create_saliency_thumbnail(saliency_map: np.ndarray, photo_shape: Sequence[int]) -> bytes:
    """Return a greyscale thumbnail of `saliency_map` that has the aspect ratio of the photo.

    Args:
        saliency_map: A two-dimensional uint8 array of any size that covers the whole photo.
        photo_shape: The photo's height and width.
    """
    return _encode_jpeg(saliency_map, *_compute_thumbnail_shape(photo_shape, SALIENCY_SIDE))


def _compute_thumbnail_shape(shape: Sequence[int], max_side: int) -> tuple[int, int]:
    """Return the height and width in `shape`, scaled down so that neither exceeds `max_side`."""
    height, width = shape[:2]
    scale = min(1, max_side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _encode_jpeg(
    pixels: np.ndarray, height: int, width: int, quality: int = _JPEG_QUALITY
) -> bytes:
    """Return the uint8 array `pixels` as a JPEG file of `height` × `width` pixels."""
    buffer = io.BytesIO()
    image = Image.fromarray(resize_image(pixels, height, width))
    image.save(buffer, "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()
