"""Running detectors on directories of images."""

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.stages.directory_detection import CUTOUTS, detect_directory

JPEG_OPTIONS = {"quality": 100, "subsampling": 0}
HEIC_OPTIONS = {"quality": -1, "chroma": 444}
QUARTER_TURNS_BY_ORIENTATION = {3: 2, 6: 1, 8: 3}


def create_photo():
    """Return a non-square image with an off-centre object, and few enough colours for a palette."""
    pixels = np.full((72, 96, 3), (70, 110, 60), np.uint8)
    pixels[:24] = (150, 180, 220)
    pixels[:8, 80:] = 255
    pixels[20:52, 24:56] = (220, 60, 40)
    return Image.fromarray(pixels)


def save_image(image, path, orientation=None, **options):
    """Save `image` to `path` with the encoder `options`.

    If `orientation` is set, the pixels are rotated so that this EXIF value restores `image`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation is not None:
        image = Image.fromarray(np.rot90(image, QUARTER_TURNS_BY_ORIENTATION[orientation]))
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        options["exif"] = exif.tobytes()
    if path.suffix == ".heic":
        pillow_heif.from_pillow(image).save(path, **options)
    else:
        image.save(path, **options)


def save_lossless_variants(photo, directory):
    """Save `photo` in `directory` in each encoding that must decode to the original pixels."""
    transparent_pixels = np.array(photo.convert("RGBA"))
    is_white = (transparent_pixels == 255).all(axis=2)
    transparent_pixels[is_white] = 0  # Transparent pixels are decoded as white.
    save_image(Image.fromarray(transparent_pixels), directory / "alpha.png")
    save_image(photo, directory / "png_content.JPEG", format="PNG")
    save_image(photo.quantize(), directory / "palette.png")
    save_image(photo, directory / "webp.webp", lossless=True)
    save_image(photo, directory / "bmp.bmp")
    save_image(photo, directory / "lzw.tiff", compression="tiff_lzw")
    save_image(photo.convert("CMYK"), directory / "cmyk.tif")
    save_image(photo, directory / "orientation_3.png", orientation=3)
    save_image(photo, directory / "orientation_6.tiff", orientation=6)
    save_image(photo, directory / "orientation_8.webp", orientation=8, lossless=True)
    cv2.imwrite(directory / "16_bit.png", np.asarray(photo, np.uint16)[..., ::-1] * 257)


def save_lossy_variants(photo, directory):
    save_image(photo, directory / "jpeg.JPG", **JPEG_OPTIONS)
    save_image(photo.convert("CMYK"), directory / "cmyk.jpg", **JPEG_OPTIONS)
    save_image(photo, directory / "rotated_jpeg.jpg", orientation=6, **JPEG_OPTIONS)
    save_image(photo, directory / "heic.heic", **HEIC_OPTIONS)
    save_image(photo, directory / "rotated_heic.heic", orientation=6, **HEIC_OPTIONS)


def save_grayscale_variants(photo, directory):
    save_image(photo.convert("RGB"), directory / "rgb.png")
    save_image(photo.convert("LA"), directory / "alpha.png")
    save_image(Image.fromarray(np.asarray(photo, np.uint16) * 257), directory / "16_bit.png")


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    """One photo in colour and in greyscale, with subdirectories of other encodings of each."""
    directory = tmp_path_factory.mktemp("photos")
    photo = create_photo()
    save_image(photo, directory / "color.PNG")
    save_image(photo.convert("L"), directory / "gray.png")
    save_lossless_variants(photo, directory / "lossless")
    save_lossy_variants(photo, directory / "lossy")
    save_grayscale_variants(photo.convert("L"), directory / "grayscale")
    return directory


@pytest.fixture(scope="module", params=["rbd", "mnl", "rfcn"])
def map_directory(request, photo_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("maps")
    detect_directory(request.param, photo_directory, directory)
    return directory


def test_detect_directory_with_distinct_object_writes_high_contrast_map(map_directory):
    assert np.ptp(read_image(map_directory / "color.png")) > 128


@pytest.mark.parametrize(
    ("variant_directory", "reference_name", "max_mean_error"),
    [("lossless", "color.png", 0), ("grayscale", "gray.png", 0), ("lossy", "color.png", 3)],
)
def test_detect_directory_with_other_encodings_of_photo_writes_same_map(
    photo_directory, map_directory, variant_directory, reference_name, max_mean_error
):
    expected_map = read_image(map_directory / reference_name).astype(int)
    for photo_path in (photo_directory / variant_directory).iterdir():
        actual_map = read_image(map_directory / variant_directory / f"{photo_path.stem}.png")
        assert np.abs(actual_map - expected_map).mean() <= max_mean_error, photo_path.name


def test_detect_directory_with_cutouts_writes_upright_object_on_transparent_background(
    photo_directory, tmp_path
):
    detect_directory("rbd", photo_directory, tmp_path, output_kind=CUTOUTS)

    expected_object = np.asarray(create_photo().convert("RGBA"))[24:48, 28:52]
    for photo_path in (photo_directory / "lossless").iterdir():
        with Image.open(tmp_path / "lossless" / f"{photo_path.stem}.png") as cutout:
            pixels = np.asarray(cutout)
        assert pixels.shape == (72, 96, 4), photo_path.name
        assert np.array_equal(pixels[24:48, 28:52], expected_object), photo_path.name
        assert not pixels[60:].any(), photo_path.name


def test_detect_directory_with_side_above_png_encoder_limit_raises_input_error(tmp_path):
    save_image(Image.new("RGB", (1_000_001, 1)), tmp_path / "photos/line.png")
    with pytest.raises(InputError, match="has 1000001×1 pixels"):
        detect_directory("rbd", tmp_path / "photos", tmp_path / "maps")
    assert not (tmp_path / "maps/line.png").exists()
