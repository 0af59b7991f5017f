"""Decoding of image files to PIL images. The photo reader and the mask reader both use it."""

import errno
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile

from salprep.errors import InputError
from salprep.io.bit_depth import reduce_bit_depth
from salprep.io.isolated_pillow import open_image
from salprep.io.jpeg import load_jpeg
from salprep.limits import MAX_IMAGE_BYTES, check_file_size

# These errors come from the operating system, so they must not mark an image as unreadable.
_TRANSIENT_ERRNOS = (errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_JPEG_FORMATS = ("JPEG", "MPO")
_MAX_HIGH_BYTE_OF_12_BITS = 15
_PNG_CICP_PATTERN = re.compile(rb"\0\0\0\x04cICP(..)", re.DOTALL)
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _read_content(source: Path | BinaryIO) -> bytes:
    """Return all bytes of the file `source`."""
    if isinstance(source, Path):
        return source.read_bytes()
    source.seek(0)
    return source.read()


def _read_nclx_profile(content: bytes, image_format: str) -> dict[str, int] | None:
    """Return the CICP code points of a PNG or AVIF file, which Pillow does not report.

    Args:
        content: The bytes of the file.
        image_format: "PNG" or "AVIF".

    Returns:
        The code points, under the keys that `pillow_heif` uses, or None if the file has none.
    """
    if image_format == "AVIF":
        with suppress(ValueError):  # libheif rejects some files that Pillow can decode.
            return pillow_heif.open_heif(content).info.get("nclx_profile")
    elif match := _PNG_CICP_PATTERN.search(content, endpos=content.find(b"IDAT")):
        primaries, transfer = match[1]
        return {"color_primaries": primaries, "transfer_characteristics": transfer}
    return None


def _load_full_precision_colors(image: Image.Image, content: bytes) -> None:
    """Replace the colours of `image` by a rescaled decoding of the 16-bit image file `content`."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    samples = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if samples is not None:
        pixels = np.array(image)
        pixels[..., :3] = reduce_bit_depth(samples)
        image.frombytes(pixels.tobytes())


def _load_image(image: ImageFile.ImageFile, source: Path | BinaryIO) -> Image.Image:
    """Decode and return `image`, which was opened from `source` and is not a JPEG file."""
    if image.format == "HEIF":
        # `image.load` would hide errors if the host program set Pillow's LOAD_TRUNCATED_IMAGES.
        return pillow_heif.open_heif(_read_content(source)).to_pillow()
    if image.format in ("PNG", "AVIF"):
        image.info["nclx_profile"] = _read_nclx_profile(_read_content(source), image.format)
    is_16_bit_color = any(re.search("RGBA?;16", str(tile.args)) for tile in image.tile[:1])
    image.load()
    # Pillow keeps only the high byte of a 16-bit colour sample, which turns a mask's label indices
    # into 0, and makes 10-bit and 12-bit values nearly black.
    if is_16_bit_color and np.asarray(image)[..., :3].max() <= _MAX_HIGH_BYTE_OF_12_BITS:
        _load_full_precision_colors(image, _read_content(source))
    return image


@contextmanager
def decode_file(source: Path | BinaryIO, min_size: int | None = None) -> Iterator[Image.Image]:
    """Decode an image file. Errors in decoding or in the `with` block become InputErrors.

    Args:
        source: The path of the file, or a binary file object.
        min_size: If set, a JPEG file may be decoded faster at a reduced size, with a height and
            width of at least `min_size` pixels.

    Yields:
        The file's main image, in the file's mode. The caller must call `apply_orientation`.

    Raises:
        InputError: The file is missing, corrupt, too large or not an image. The message starts
            with `source`.
        OSError: The operating system reported a transient error, such as EIO or ENOMEM.
    """
    try:
        if isinstance(source, Path):
            check_file_size(source, MAX_IMAGE_BYTES)
        with open_image(source) as image:
            if image.format in _JPEG_FORMATS:
                yield load_jpeg(image, _read_content(source), min_size)
            else:
                yield _load_image(image, source)
    except InputError:
        raise
    except MemoryError:
        raise OSError(errno.ENOMEM, "Not enough memory to read the image", str(source)) from None
    except Image.UnidentifiedImageError as error:
        raise InputError(
            f"{source}: not an image in a supported format. If a photo viewer can open the file, "
            "save it again as PNG or JPEG."
        ) from error
    except Exception as error:  # Decoders raise many exception types for invalid files.
        if getattr(error, "errno", None) in _TRANSIENT_ERRNOS:
            raise
        raise InputError(f"{source}: {error}") from error


def apply_orientation(image: Image.Image, original: Image.Image) -> Image.Image:
    """Return `image` rotated and flipped as the EXIF orientation of `original` specifies.

    `ImageOps.exif_transpose` is not used, because it also rewrites all other tags, and fails if
    one of them is malformed.
    """
    try:
        orientation = original.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, TypeError, ValueError, struct.error):  # The EXIF block is unreadable.
        return image
    method = _TRANSPOSE_BY_ORIENTATION.get(orientation)
    return image if method is None else image.transpose(method)
