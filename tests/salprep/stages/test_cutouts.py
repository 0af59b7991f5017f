"""Cutouts, and the alpha channel of their source images."""

import numpy as np
from PIL import ExifTags, Image

from salprep.stages.cutouts import create_cutout, read_opacity

ORANGE_IMAGE = np.full((1, 3, 3), (250, 120, 10), np.uint8)


def test_create_cutout_makes_background_black_and_transparent_and_object_opaque():
    cutout = create_cutout(ORANGE_IMAGE, np.array([[30, 102, 230]], np.uint8))
    assert cutout.tolist() == [[[0, 0, 0, 0], [250, 120, 10, 85], [250, 120, 10, 255]]]


def test_create_cutout_with_opacity_keeps_transparent_pixels_transparent():
    saliency_map, opacity = np.array([[[255, 255, 0]], [[0, 90, 255]]], np.uint8)
    assert create_cutout(ORANGE_IMAGE, saliency_map, opacity)[..., 3].tolist() == [[0, 90, 0]]


def test_read_opacity_with_exif_orientation_returns_upright_alpha_channel(tmp_path, rng):
    pixels = rng.integers(256, size=(4, 6, 4), dtype=np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "rotated.png", exif=exif)
    assert np.array_equal(read_opacity(tmp_path / "rotated.png"), pixels[..., 3])


def test_read_opacity_without_alpha_channel_returns_none(tmp_path):
    Image.fromarray(ORANGE_IMAGE).save(tmp_path / "opaque.jpg")
    assert read_opacity(tmp_path / "opaque.jpg") is None
