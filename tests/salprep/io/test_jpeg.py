"""Reading JPEG files that lack their end marker, or that also lack pixels."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from salprep.errors import InputError
from salprep.io.images import read_image

VIDEO_TRAILER = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(20_000)


@pytest.fixture(
    params=[
        pytest.param({}, id="baseline"),
        pytest.param({"progressive": True}, id="progressive"),
        pytest.param({"restart_marker_rows": 1}, id="restart_markers"),
    ]
)
def jpeg_content(request):
    """The bytes of a complete JPEG file of random pixels."""
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", **request.param)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "trailer", [b"", b"\xff", bytes(3), b"camera data" * 9, VIDEO_TRAILER], ids=len
)
def test_read_image_with_jpeg_without_end_marker_returns_all_pixels(
    tmp_path, jpeg_content, trailer
):
    (tmp_path / "photo.jpg").write_bytes(jpeg_content[:-2] + trailer)
    expected = read_image(io.BytesIO(jpeg_content))
    np.testing.assert_array_equal(read_image(tmp_path / "photo.jpg"), expected)


@pytest.mark.parametrize("min_size", [None, 1])
@pytest.mark.parametrize("missing_byte_count", [5, 40, 700])
def test_read_image_with_jpeg_without_last_pixels_raises_input_error(
    jpeg_content, missing_byte_count, min_size
):
    with pytest.raises(InputError, match="truncated"):
        read_image(io.BytesIO(jpeg_content[:-missing_byte_count]), min_size)


def test_read_image_with_jpeg_truncated_at_any_marker_raises_input_error(jpeg_content):
    # A file that ends with a complete scan or restart interval is the hardest to detect.
    for marker in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", jpeg_content):
        with pytest.raises(InputError):
            read_image(io.BytesIO(jpeg_content[: marker.start()]))


def test_read_image_with_zeros_in_place_of_last_pixels_raises_input_error(jpeg_content):
    with pytest.raises(InputError, match="truncated"):
        read_image(io.BytesIO(jpeg_content[:-700] + bytes(4096)))


def test_read_image_with_zeros_after_end_marker_returns_all_pixels(jpeg_content):
    expected = read_image(io.BytesIO(jpeg_content))
    np.testing.assert_array_equal(read_image(io.BytesIO(jpeg_content + bytes(4096))), expected)
