"""Reading images that have more than 8 bits a sample."""

import cv2
import numpy as np
import pytest
from PIL import Image

from salprep.io.images import read_image
from salprep.io.photos import read_photo

RAMP = np.tile(np.arange(256), (4, 1))
RAMP_RGB = np.dstack([RAMP] * 3)


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(RAMP.astype(np.uint16), id="8_in_16_bits"),
        pytest.param((RAMP * 4 + 3).astype(np.uint16), id="10_in_16_bits"),
        pytest.param((RAMP * 16 + 9).astype(np.uint16), id="12_in_16_bits"),
        pytest.param((RAMP * 64).astype(np.uint16), id="14_in_16_bits"),
        pytest.param((RAMP * 256 + 77).astype(np.uint16), id="16_bits"),
        pytest.param((RAMP << 24).astype(np.uint32), id="unsigned_32_bits"),
        pytest.param(RAMP.astype(np.int32), id="8_in_32_bits"),
        pytest.param((RAMP * 8 - 1000).astype(np.int16), id="signed"),
        pytest.param(np.where(RAMP == 0, -3, RAMP * 16).astype(np.int16), id="signed_noise"),
        pytest.param(np.float32(np.where(RAMP == 255, 1.02, RAMP / 255)), id="float_just_over_1"),
        pytest.param(np.float32(np.where(RAMP == 0, np.nan, RAMP / 255)), id="float_with_nan"),
        pytest.param(np.float32(RAMP / 127.5 - 1), id="float_from_minus_1"),
        pytest.param(np.float32(RAMP / 50), id="float_to_5"),
        pytest.param(np.float32(RAMP), id="float_to_255"),
        pytest.param((RAMP_RGB * 16).astype(np.uint16), id="rgb_12_in_16_bits"),
        pytest.param(
            np.dstack([RAMP_RGB * 16, np.full_like(RAMP, 65535)]).astype(np.uint16),
            id="rgba_12_in_16_bits",
        ),
    ],
)
def test_read_image_with_high_bit_depth_returns_full_range(tmp_path, samples):
    cv2.imwrite(tmp_path / "ramp.tif", samples)
    np.testing.assert_array_equal(read_image(tmp_path / "ramp.tif"), RAMP_RGB)


def test_read_image_with_dark_image_converted_to_16_bits_keeps_brightness(tmp_path):
    cv2.imwrite(tmp_path / "dark.png", (RAMP // 20 * 257).astype(np.uint16))
    np.testing.assert_array_equal(read_image(tmp_path / "dark.png"), RAMP_RGB // 20)


def test_read_image_with_inverted_16_bit_tiff_returns_positive_image(tmp_path):
    negative = Image.fromarray(((255 - RAMP) * 257).astype(np.uint16))
    negative.save(tmp_path / "scan.tif", tiffinfo={262: 0})  # PhotometricInterpretation
    np.testing.assert_array_equal(read_image(tmp_path / "scan.tif"), RAMP_RGB)


def test_read_photo_with_image_converted_to_mode_i_returns_original_pixels():
    image = Image.fromarray(RAMP.astype(np.uint8)).convert("I")
    np.testing.assert_array_equal(read_photo(image), RAMP_RGB)
