"""Reading images whose colour space is given by CICP code points."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from salprep.io.images import read_image

BT709, BT2020, DISPLAY_P3 = 1, 9, 12
LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18


def save_png(path, image, primaries, transfer):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    image.save(path, "PNG", pnginfo=chunks)


def save_heic(path, image, primaries, transfer):
    heif_file = pillow_heif.from_pillow(image)
    heif_file.save(path, color_primaries=primaries, transfer_characteristics=transfer, quality=100)


def save_avif(path, image, primaries, transfer):
    image.save(path, "AVIF", quality=100)
    # Pillow can write only sRGB's code points, so they are replaced in the file's bytes.
    srgb_box = b"nclx" + bytes([0, BT709, 0, SRGB])
    expected_box = b"nclx" + bytes([0, primaries, 0, transfer])
    path.write_bytes(path.read_bytes().replace(srgb_box, expected_box))


@pytest.mark.parametrize("save_image", [save_png, save_heic, save_avif])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored_color", "expected_color"),
    [
        pytest.param(BT709, SRGB, (220, 40, 30), (220, 40, 30), id="srgb"),
        pytest.param(DISPLAY_P3, SRGB, (202, 61, 46), (220, 40, 30), id="display_p3"),
        pytest.param(BT2020, SRGB, (180, 74, 45), (220, 40, 30), id="bt2020"),
        pytest.param(BT709, LINEAR, (55, 55, 55), (128, 128, 128), id="linear"),
        # ITU-R BT.2408 gives a grey card as 38% of the signal range in both PQ and HLG.
        pytest.param(BT2020, PQ, (97, 97, 97), (100, 100, 100), id="pq_gray"),
        pytest.param(BT2020, HLG, (97, 97, 97), (118, 118, 118), id="hlg_gray"),
        pytest.param(BT2020, PQ, (148, 148, 148), (255, 255, 255), id="pq_white"),
        pytest.param(BT2020, HLG, (191, 191, 191), (255, 255, 255), id="hlg_white"),
    ],
)
def test_read_image_with_cicp_code_points_returns_srgb(
    tmp_path, save_image, primaries, transfer, stored_color, expected_color
):
    save_image(tmp_path / "photo", Image.new("RGB", (16, 16), stored_color), primaries, transfer)
    actual_color = read_image(tmp_path / "photo")[8, 8].astype(int)
    np.testing.assert_allclose(actual_color, expected_color, atol=4)
