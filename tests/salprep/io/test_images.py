"""Decoding of image files in different formats, modes and orientations."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from salprep.errors import InputError
from salprep.io.images import read_image

GRADIENT = np.add.outer(np.arange(32) * 3, np.arange(48) * 3).astype(np.uint8)
GRADIENT_IMAGE = Image.fromarray(GRADIENT)
GRADIENT_RGB = np.dstack([GRADIENT] * 3)


@pytest.mark.parametrize(
    ("file_name", "image", "save_options"),
    [
        ("gray.png", GRADIENT_IMAGE, {}),
        ("palette.png", GRADIENT_IMAGE.convert("P"), {}),
        ("alpha.png", GRADIENT_IMAGE.convert("RGBA"), {}),
        ("16_bit.png", Image.fromarray(GRADIENT.astype(np.uint16) * 257), {}),
        ("16_bit.tiff", Image.fromarray(GRADIENT.astype(np.uint16) * 257), {}),
        ("float.tiff", Image.fromarray(GRADIENT / np.float32(255)), {}),
        ("cmyk.tiff", GRADIENT_IMAGE.convert("CMYK"), {}),
        ("lossless.webp", GRADIENT_IMAGE, {"lossless": True}),
        ("gray.bmp", GRADIENT_IMAGE, {}),
        ("png_content.JPEG", GRADIENT_IMAGE, {"format": "PNG"}),
    ],
)
def test_read_image_with_lossless_encoding_returns_original_pixels(
    tmp_path, file_name, image, save_options
):
    image.save(tmp_path / file_name, **save_options)
    np.testing.assert_array_equal(read_image(tmp_path / file_name), GRADIENT_RGB)


def test_read_image_with_exif_rotation_returns_upright_pixels(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotate 90° clockwise for display.
    Image.fromarray(np.rot90(GRADIENT)).save(tmp_path / "rotated.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "rotated.png"), GRADIENT_RGB)


@pytest.mark.parametrize("file_name", ["photo.heic", "heic_content.jpg"])
def test_read_image_with_heic_file_returns_original_pixels_within_tolerance(tmp_path, file_name):
    pillow_heif.from_pillow(Image.fromarray(GRADIENT_RGB)).save(tmp_path / file_name, quality=100)
    np.testing.assert_allclose(read_image(tmp_path / file_name).astype(int), GRADIENT_RGB, atol=3)


def test_read_image_with_heic_file_object_returns_original_pixels_within_tolerance():
    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(GRADIENT_RGB)).save(buffer, quality=100)
    np.testing.assert_allclose(read_image(buffer).astype(int), GRADIENT_RGB, atol=3)


def test_read_image_with_avif_file_returns_original_pixels_within_tolerance(tmp_path):
    path = tmp_path / "photo.avif"
    Image.fromarray(GRADIENT_RGB).save(path, quality=100)
    np.testing.assert_allclose(read_image(path).astype(int), GRADIENT_RGB, atol=3)


def test_read_image_with_transparent_pixels_returns_white(tmp_path):
    Image.new("RGBA", (4, 4), (200, 0, 0, 0)).save(tmp_path / "transparent.png")
    assert (read_image(tmp_path / "transparent.png") == 255).all()


def test_read_image_with_text_file_raises_input_error(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"page\.jpg: not an image in a supported format"):
        read_image(tmp_path / "page.jpg")
