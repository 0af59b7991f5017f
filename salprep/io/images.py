"""Reading image files as upright 8-bit sRGB arrays, and writing arrays as image files."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from salprep.io.atomic import write_atomically
from salprep.io.bit_depth import get_finite_samples, has_high_bit_depth, reduce_bit_depth
from salprep.io.color import composite_on_background, convert_to_srgb
from salprep.io.decoding import apply_orientation, decode_file

_TIFF_WHITE_IS_ZERO = 0


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    """Return the greyscale `image`, which has more than 8 bits a pixel, in the mode L."""
    pixels = reduce_bit_depth(get_finite_samples(image))
    tiff_tags = getattr(image, "tag_v2", {})
    if tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _TIFF_WHITE_IS_ZERO:
        pixels = 255 - pixels  # Pillow applies this tag only to images of up to 8 bits.
    return Image.fromarray(pixels)


def convert_to_rgb(image: Image.Image) -> np.ndarray:
    """Decode a PIL image in any mode, and return the pixels that a photo viewer shows.

    The image is converted to 8-bit sRGB and rotated by its EXIF orientation. Transparent pixels
    get a plain background that contrasts with the opaque pixels.

    Returns:
        A uint8 array of shape (height, width, 3).

    Raises:
        OSError: The image data is truncated or corrupt.
    """
    image.load()
    if has_high_bit_depth(image):
        rgb_image = convert_to_srgb(_convert_to_8_bits(image), image.info)
    elif image.has_transparency_data:
        alpha_image = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
        rgb_image = convert_to_srgb(alpha_image, image.info)
        rgb_image = composite_on_background(rgb_image, alpha_image.getchannel("A"))
    else:
        rgb_image = convert_to_srgb(image, image.info)
    return np.asarray(apply_orientation(rgb_image, image))


def read_image(source: Path | BinaryIO, min_size: int | None = None) -> np.ndarray:
    """Read an image file in any supported format as upright sRGB pixels.

    Args:
        source: The path of the file, or a binary file object.
        min_size: If set, a JPEG file may be decoded faster at a reduced size, with a height and
            width of at least `min_size` pixels.

    Returns:
        A uint8 array of shape (height, width, 3).

    Raises:
        InputError: The file is missing, corrupt, too large or not an image.
        OSError: The operating system reported a transient error, such as EIO or ENOMEM.
    """
    with decode_file(source, min_size) as image:
        return convert_to_rgb(image)


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write an image atomically.

    Args:
        path: The output file. Its suffix selects the format.
        pixels: A uint8 array of shape (height, width) or (height, width, 3).
    """
    with write_atomically(path, fsync=False) as temporary_path:
        # The default PNG compression level is three times slower.
        Image.fromarray(pixels).save(temporary_path, compress_level=1)
