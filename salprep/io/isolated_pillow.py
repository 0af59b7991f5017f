"""A private instance of Pillow that has SalNet's pixel limit and can open HEIF files.

Pillow keeps its pixel limit and its format registry in module globals, and has no per-call
override: the JPEG, TIFF, GIF, WebP and AVIF plugins each read the global limit themselves. Changing
those globals would affect the host program, and changing them temporarily is not thread-safe.
Pillow uses relative imports, so this module imports the installed package a second time under
another name, and configures only that instance.
"""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, BinaryIO

import PIL
import pillow_heif
from PIL import Image, ImageFile

from salprep.limits import MAX_IMAGE_PIXELS

_PACKAGE_NAME = "_salprep_pillow"


def _check_pixel_count(size: tuple[int, int], **_options: object) -> None:
    """Raise DecompressionBombError if `size` (width, height) has over MAX_IMAGE_PIXELS pixels."""
    width, height = size
    if max(1, width) * max(1, height) > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError(
            f"{width}×{height} pixels exceeds the limit of {MAX_IMAGE_PIXELS:,} pixels"
        )


def _is_heif_header(header: bytes) -> bool:
    """Return whether `header`, the first bytes of a file, indicates a HEIF file other than AVIF.

    AVIF files are left to Pillow's built-in AVIF plugin.
    """
    mime_type = pillow_heif.get_file_mimetype(header)
    return pillow_heif.is_supported(header) and not mime_type.startswith("image/avif")


def _import_isolated_image_module() -> Any:
    """Import and configure a second instance of the module `PIL.Image`, and return it."""
    spec = spec_from_file_location(_PACKAGE_NAME, PIL.__file__)
    assert spec is not None
    assert spec.loader is not None
    package = module_from_spec(spec)
    sys.modules[_PACKAGE_NAME] = package
    spec.loader.exec_module(package)
    # Both instances use one C extension and one exception class, so that `PIL` functions accept
    # the second instance's images, and `except PIL.UnidentifiedImageError` catches its errors.
    vars(package).update(_imaging=Image.core, UnidentifiedImageError=PIL.UnidentifiedImageError)

    image_module: Any = import_module(f"{_PACKAGE_NAME}.Image")
    image_module.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS // 2  # Pillow's limit is twice this setting.
    # Pillow's own check would print a warning for an image above half of MAX_IMAGE_PIXELS.
    image_module._decompression_bomb_check = _check_pixel_count
    image_module.register_open("HEIF", pillow_heif.HeifImageFile, _is_heif_header)
    # Some photo editors write PNG metadata that exceeds Pillow's limit of 1 MB per chunk. The
    # limit on the total size of the text chunks remains.
    png_module: Any = import_module(f"{_PACKAGE_NAME}.PngImagePlugin")
    png_module.MAX_TEXT_CHUNK = png_module.MAX_TEXT_MEMORY
    return image_module


_IMAGE_MODULE = _import_isolated_image_module()


def open_image(source: Path | BinaryIO) -> ImageFile.ImageFile:
    """Open the image file `source` and read only the header, as `PIL.Image.open` does.

    Returns:
        An image with Pillow's interface. It need not be an instance of `PIL.Image.Image`.

    Raises:
        PIL.Image.DecompressionBombError: The header declares more than MAX_IMAGE_PIXELS pixels.
        PIL.UnidentifiedImageError: The file is in no supported format.
    """
    return _IMAGE_MODULE.open(source)
