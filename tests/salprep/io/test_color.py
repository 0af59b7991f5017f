"""Colour profiles and transparency of photos."""

import struct

import h5py
import numpy as np
import pytest
from PIL import Image, ImageCms

from salprep.io.images import read_image
from salprep.io.photos import read_photo
from salprep.io.transforms import resize_to_square
from salprep.stages.ingest import ingest_dataset

# The rows are the XYZ coordinates of the red, green and blue primaries, adapted to D50.
SRGB = np.array([[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]])
P3 = np.array([[0.5151, 0.2412, -0.0011], [0.2920, 0.6922, 0.0419], [0.1571, 0.0666, 0.7841]])
ADOBE = np.array([[0.6097, 0.3111, 0.0195], [0.2053, 0.6257, 0.0609], [0.1492, 0.0632, 0.7446]])
PROPHOTO = np.array([[0.7977, 0.2880, 0], [0.1352, 0.7119, 0], [0.0313, 0.0001, 0.8249]])
RED = np.array([220, 40, 30])
OBJECT = np.pad(np.ones((32, 32), bool), 16)


def encode_xyz(coordinates):
    return struct.pack(">3i", *(round(value * 2**16) for value in coordinates))


def create_icc_profile(gamma, primaries=None):
    """Return an ICC version 2 display profile, which is greyscale if `primaries` is None."""
    white_point = encode_xyz([0.9642, 1, 0.8249])
    curve = struct.pack(">4s4xIH2x", b"curv", 1, round(gamma * 256))
    tags = {b"wtpt": b"XYZ " + bytes(4) + white_point}
    if primaries is None:
        tags[b"kTRC"] = curve
    else:
        for channel, primary in zip((b"r", b"g", b"b"), primaries, strict=True):
            tags[channel + b"XYZ"] = b"XYZ " + bytes(4) + encode_xyz(primary)
            tags[channel + b"TRC"] = curve
    offset = 132 + 12 * len(tags)
    tag_table = struct.pack(">I", len(tags))
    for signature, content in tags.items():
        tag_table += struct.pack(">4sII", signature, offset, len(content))
        offset += len(content)
    color_space = b"GRAY" if primaries is None else b"RGB "
    header_fields = (offset, 2, b"mntr", color_space, b"XYZ ", b"acsp", white_point)
    header = struct.pack(">I4xB3x4s4s4s12x4s28x12s48x", *header_fields)
    return header + tag_table + b"".join(tags.values())


def create_cutout(color):
    """Return an RGBA image of OBJECT in `color`, on a transparent background of the same colour."""
    image = Image.new("RGB", OBJECT.shape, color)
    image.putalpha(Image.fromarray(OBJECT))
    return image


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize(
    ("gamma", "primaries"),
    [(2.2, P3), (2.2, ADOBE), (1.8, PROPHOTO)],
    ids=["p3", "adobe_rgb", "prophoto"],
)
def test_read_image_with_wide_gamut_profile_returns_srgb(tmp_path, gamma, primaries, mode):
    linear_srgb = ((RED / 255 + 0.055) / 1.055) ** 2.4
    stored_color = 255 * (linear_srgb @ SRGB @ np.linalg.inv(primaries)) ** (1 / gamma)
    image = Image.new("RGB", (4, 4), tuple(np.rint(stored_color).astype(int)))
    image = image.convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / "red.png", icc_profile=create_icc_profile(gamma, primaries))
    np.testing.assert_allclose(read_image(tmp_path / "red.png")[0, 0].astype(int), RED, atol=2)


def test_read_image_with_linear_gray_profile_returns_srgb(tmp_path):
    Image.new("L", (4, 4), 55).save(tmp_path / "gray.png", icc_profile=create_icc_profile(1))
    np.testing.assert_allclose(read_image(tmp_path / "gray.png").astype(int), 128, atol=1)


@pytest.mark.parametrize(
    "icc_profile",
    [
        pytest.param(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), id="srgb"),
        pytest.param(create_icc_profile(1), id="other_mode"),
        pytest.param(b"not a profile", id="corrupt"),
    ],
)
def test_read_image_with_srgb_or_unusable_profile_returns_stored_pixels(tmp_path, icc_profile):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png", icc_profile=icc_profile)
    np.testing.assert_array_equal(read_image(tmp_path / "photo.png"), pixels)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(
    ("object_level", "background_level"), [(255, 0), (235, 0), (128, 255), (0, 255)]
)
def test_read_image_with_cutout_returns_object_on_contrasting_background(
    tmp_path, mode, object_level, background_level
):
    create_cutout((object_level,) * 3).convert(mode).save(tmp_path / "cutout.png")
    expected = np.where(OBJECT, object_level, background_level)
    np.testing.assert_array_equal(read_image(tmp_path / "cutout.png")[..., 0], expected)


def test_read_image_with_black_and_white_cutout_returns_gray_background(tmp_path):
    image = create_cutout("white")
    image.paste("black", (16, 16, 32, 48))
    image.save(tmp_path / "cutout.png")
    assert (read_image(tmp_path / "cutout.png")[~OBJECT] == 128).all()


def test_detect_command_with_white_cutout_writes_map_of_object(run_salprep, tmp_path):
    (tmp_path / "photos").mkdir()
    create_cutout("white").save(tmp_path / "photos/mug.png")
    run_salprep("detect", "rbd", tmp_path / "photos", tmp_path / "maps")
    is_salient = read_image(tmp_path / "maps/mug.png")[..., 0] > 128
    assert (is_salient == OBJECT).mean() > 0.98


def test_ingest_dataset_with_white_cutout_stores_object(tmp_path):
    for split in ("train", "val", "test"):
        (tmp_path / f"data/{split}/{split}_mug").mkdir(parents=True)
        create_cutout("white").save(tmp_path / f"data/{split}/{split}_mug/mug.png")
    ingest_dataset(tmp_path / "data", tmp_path / "images.h5", size=64)
    with h5py.File(tmp_path / "images.h5") as store:
        np.testing.assert_array_equal(store["images"][0, ..., 0], 255 * OBJECT)


def test_read_photo_with_white_cutout_returns_object():
    pixels = resize_to_square(read_photo(create_cutout("white")), 64)
    np.testing.assert_array_equal(pixels[..., 0], 255 * OBJECT)
