"""Reading files that have malformed metadata, or that contain several images."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from salprep.errors import InputError
from salprep.io.image_validation import validate_images
from salprep.io.images import read_image

PIXELS = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
IMAGE = Image.fromarray(PIXELS)
EXIF_PREFIX = b"Exif\0\0"
ASCII_TYPE, SHORT_TYPE, RATIONAL_TYPE = 2, 3, 5


def create_exif(tag, value_type):
    """Return an EXIF block with the orientation 6, and with `tag` stored as `value_type`."""
    entries = [
        struct.pack("<HHII", ExifTags.Base.Orientation, SHORT_TYPE, 1, 6),
        struct.pack("<HHII", tag, value_type, 1, 38),  # 38 is the offset of the rational 3/2.
    ]
    return EXIF_PREFIX + b"II*\0\x08\0\0\0\x02\0" + b"".join(entries) + struct.pack("<3I", 0, 3, 2)


def encode_and_read(image_format, **options):
    buffer = io.BytesIO()
    IMAGE.save(buffer, image_format, **options)
    return read_image(buffer)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("exif", "quarter_turns"),
    [
        pytest.param(create_exif(ExifTags.Base.Software, RATIONAL_TYPE), -1, id="rational_text"),
        pytest.param(create_exif(ExifTags.Base.XResolution, ASCII_TYPE), -1, id="text_resolution"),
        pytest.param(create_exif(ExifTags.Base.GPSInfo, RATIONAL_TYPE), -1, id="rational_gps"),
        pytest.param(EXIF_PREFIX + create_exif(0, SHORT_TYPE), -1, id="doubled_prefix"),
        pytest.param(EXIF_PREFIX, 0, id="empty"),
        pytest.param(EXIF_PREFIX + b"not a TIFF header", 0, id="no_tiff_header"),
        pytest.param(EXIF_PREFIX + b"II*\0", 0, id="truncated_header"),
    ],
)
def test_read_image_with_malformed_exif_applies_only_orientation(image_format, exif, quarter_turns):
    expected = np.rot90(encode_and_read(image_format), quarter_turns)
    np.testing.assert_array_equal(encode_and_read(image_format, exif=exif, dpi=(72, 72)), expected)


def test_read_image_with_two_megabytes_of_png_metadata_returns_pixels():
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("History", "edited " * 300_000, zip=True)
    np.testing.assert_array_equal(encode_and_read("PNG", pnginfo=metadata), PIXELS)


def test_read_image_with_mpo_file_returns_first_image(tmp_path):
    IMAGE.save(tmp_path / "stereo.mpo", save_all=True, append_images=[IMAGE.rotate(180)])
    np.testing.assert_array_equal(read_image(tmp_path / "stereo.mpo"), encode_and_read("JPEG"))


def test_read_image_with_10_bit_hif_file_returns_8_bit_pixels(tmp_path):
    samples = np.full((64, 64, 3), 100 * 257, np.uint16)
    pillow_heif.from_bytes("RGB;16", (64, 64), samples.tobytes()).save(tmp_path / "photo.hif")
    np.testing.assert_allclose(read_image(tmp_path / "photo.hif").astype(int), 100, atol=2)


@pytest.fixture
def heic_path(tmp_path):
    """A HEIC file of PIXELS that has an embedded thumbnail."""
    heif_file = pillow_heif.from_pillow(IMAGE)
    heif_file.info["thumbnails"] = [48]
    heif_file.save(tmp_path / "photo.heic")
    return tmp_path / "photo.heic"


def test_read_image_with_heic_thumbnail_and_min_size_returns_main_image(heic_path):
    np.testing.assert_array_equal(read_image(heic_path, min_size=8), read_image(heic_path))


def test_validate_images_with_corrupt_heic_and_intact_thumbnail_skips_file(heic_path):
    content = bytearray(heic_path.read_bytes())
    main_image_offset = content.index(b"mdat") + 4
    content[main_image_offset : main_image_offset + 64] = b"\xff" * 64
    heic_path.write_bytes(content)
    with validate_images([heic_path], skip_bad_images=True) as errors:
        assert list(errors) == [heic_path]


def test_read_image_with_truncated_heic_ignores_host_load_truncated_setting(heic_path, monkeypatch):
    heic_path.write_bytes(heic_path.read_bytes()[: heic_path.stat().st_size // 2])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(InputError, match=r"photo\.heic"):
        read_image(heic_path)
