"""Conversion of the photo types that the Python API accepts (paths, PIL images, arrays) to RGB."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from salprep.errors import InputError
from salprep.io.images import convert_to_rgb, read_image

Photo = str | Path | Image.Image | np.ndarray


def convert_to_photo_list(photos: Iterable[Photo]) -> list[Photo]:
    """Return `photos` as a list.

    Raises:
        InputError: `photos` is a single photo. Without this check, each character of a path or each
            row of an array would be treated as a photo.
    """
    # A 1-D array holds paths or objects, and a 4-D array holds several photos of one size.
    is_single_array = isinstance(photos, np.ndarray) and photos.ndim not in (1, 4)
    if is_single_array or isinstance(photos, str | Path | Image.Image):
        raise InputError(
            f"Expected several photos, but got a single {type(photos).__name__}. "
            "Pass photos as a list, even if there is only one."
        )
    return list(photos)


def read_photo(photo: Photo, min_size: int | None = None) -> np.ndarray:
    """Return the pixels of `photo` as a uint8 RGB array of shape (height, width, 3).

    Args:
        photo: A path, a PIL image, or a uint8 RGB array of shape (height, width, 3).
        min_size: If set and `photo` is a path, the file may be decoded faster at a reduced size,
            with a height and width of at least `min_size` pixels.

    Raises:
        InputError: The image cannot be decoded, or the array has another dtype or shape.
    """
    if isinstance(photo, Image.Image):
        try:
            return convert_to_rgb(photo)
        except OSError as error:  # Pillow decodes lazily, so a corrupt file fails only here.
            raise InputError(f"{getattr(photo, 'filename', photo)}: {error}") from error
    if isinstance(photo, str | Path):
        return read_image(Path(photo), min_size=min_size)
    pixels = np.asarray(photo)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or pixels.size == 0:
        raise InputError(
            "Expected the photo to be a non-empty uint8 RGB array of shape (height, width, 3), "
            f"but got dtype {pixels.dtype} and shape {pixels.shape}."
        )
    return np.ascontiguousarray(pixels)
