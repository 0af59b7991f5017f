"""Reading masks and saliency maps that mark the object in different ways."""

import re

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from salprep.errors import InputError
from salprep.io.masks import create_map_reader, read_mask

# The regions are the background (0), two objects (1 and 2), and a border around the objects (3).
REGIONS = np.zeros((40, 60), np.uint8)
REGIONS[4:30, 4:28] = REGIONS[10:36, 32:56] = 3
REGIONS[8:26, 8:24] = 1
REGIONS[14:32, 36:52] = 2
EXPECTED_MASK = np.array([0, 255, 255, 0], np.uint8)[REGIONS]

BLACK, WHITE, RED, GREEN, BLUE = (0, 0, 0), (255,) * 3, (128, 0, 0), (0, 128, 0), (0, 0, 255)
VOID_COLOR = (224, 224, 192)
PURPLE, YELLOW = (68, 1, 84), (253, 231, 37)  # The ends of Matplotlib's default colour map.


def create_image(region_values, dtype=np.uint8):
    """Return an image in which the region i of REGIONS has the value `region_values[i]`."""
    return Image.fromarray(np.array(region_values, dtype)[REGIONS])


def create_palette_image(region_indices, color_by_index, **info):
    image = create_image(region_indices)
    colors = [color_by_index.get(index, BLACK) for index in range(256)]
    image.putpalette(np.array(colors, np.uint8).tobytes())
    image.info.update(info)
    return image


def save_image(image, directory, name="mask"):
    path = directory / f"{name}.{'tif' if image.mode in ('I', 'F') else 'png'}"
    image.save(path)
    return path


def read_single_map(path):
    return create_map_reader([path])(path)


LABEL_IMAGES = {
    "8_bit_ones": create_image([0, 1, 1, 0]),
    "1_bit": create_image([0, 1, 1, 0], bool),
    "16_bit_ones": create_image([0, 1, 1, 0], np.uint16),
    "16_bit_255": create_image([0, 255, 255, 0], np.uint16),
    "16_bit_65535": create_image([0, 65535, 65535, 0], np.uint16),
    "32_bit_ones": create_image([0, 1, 1, 0], np.int32),
    "32_bit_255": create_image([0, 255, 255, 0], np.int32),
    "float_labels": create_image([0, 1, 2, 0], np.float32),
    "gray_labels": create_image([0, 1, 2, 0]),
    "gray_void": create_image([0, 1, 15, 255]),
    "16_bit_void": create_image([0, 1, 2, 65535], np.uint16),
    "negative_void": create_image([0, 1, 2, -1], np.int32),
    "palette": create_palette_image([0, 1, 2, 0], {1: RED, 2: GREEN}),
    "palette_void": create_palette_image([0, 1, 90, 255], {1: RED, 90: BLUE, 255: VOID_COLOR}),
    "palette_all_black": create_palette_image([0, 1, 2, 0], {}),
    "palette_white_background": create_palette_image([0, 1, 2, 0], {0: WHITE, 1: RED, 2: BLUE}),
    "palette_reordered": create_palette_image([1, 0, 0, 1], {0: WHITE}),
    "palette_transparent": create_palette_image([2, 0, 1, 2], {1: RED, 2: WHITE}, transparency=2),
    "rgb_labels": create_image([(0, 0, 0), (1, 0, 0), (2, 0, 0), (0, 0, 0)]),
    "rgb_colors": create_image([BLACK, BLUE, WHITE, BLACK]),
    "rgb_void": create_image([BLACK, RED, GREEN, VOID_COLOR]),
    "opaque_alpha": create_image([(*color, 255) for color in (BLACK, RED, GREEN, BLACK)]),
    "white_in_alpha": create_image([(*WHITE, alpha) for alpha in (0, 255, 255, 0)]),
    "black_in_alpha": create_image([(0, alpha) for alpha in (0, 255, 255, 0)]),
    "cutout": create_image([(*WHITE, 0), (9, 9, 9, 255), (*YELLOW, 255), (*RED, 0)]),
    "transparent_void": create_image([(*BLACK, 255), (*WHITE, 255), (*WHITE, 255), (*WHITE, 0)]),
}


@pytest.mark.parametrize("read_file", [read_mask, read_single_map])
@pytest.mark.parametrize("encoding", LABEL_IMAGES)
def test_read_mask_or_map_with_labels_returns_255_on_objects(tmp_path, encoding, read_file):
    path = save_image(LABEL_IMAGES[encoding], tmp_path)
    np.testing.assert_array_equal(read_file(path), EXPECTED_MASK)


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(create_image([0, 38, 75, 0]), id="colors_converted_to_gray"),
        pytest.param(create_image([0, 1000, 26001, 0], np.uint16), id="instance_ids"),
        pytest.param(create_image([(*RED, alpha) for alpha in (0, 99, 99, 0)]), id="overlay"),
        pytest.param(create_image([PURPLE, YELLOW, YELLOW, PURPLE]), id="color_map"),
        pytest.param(create_image([16, 235, 235, 16]), id="video_range"),
    ],
)
def test_read_mask_with_other_levels_selects_objects(tmp_path, image):
    np.testing.assert_array_equal(read_mask(save_image(image, tmp_path)) > 128, EXPECTED_MASK > 0)


@pytest.mark.parametrize(
    "alpha_channels", [[], [np.full(REGIONS.shape, 65535)]], ids=["rgb", "rgba"]
)
def test_read_mask_with_16_bit_color_labels_returns_255_on_objects(tmp_path, alpha_channels):
    channels = [EXPECTED_MASK // 255] * 3 + alpha_channels
    cv2.imwrite(tmp_path / "mask.png", np.dstack(channels).astype(np.uint16))
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), EXPECTED_MASK)


def test_read_mask_with_100_instances_returns_255_on_all_instances(tmp_path):
    cell = np.pad(np.ones((4, 4), np.uint8), 1)
    labels = np.kron(np.arange(1, 101, dtype=np.uint8).reshape(10, 10), cell)
    mask = read_mask(save_image(Image.fromarray(labels), tmp_path))
    np.testing.assert_array_equal(mask, 255 * (labels > 0))


def test_read_mask_with_exif_rotation_returns_upright_mask(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    LABEL_IMAGES["palette_void"].rotate(90, expand=True).save(tmp_path / "mask.png", exif=exif)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), EXPECTED_MASK)


@pytest.mark.parametrize(
    ("image", "listing"),
    [
        (create_image([2, 1, 1, 3]), "1, 2, 3"),
        (create_image([1, 2, 2, 1]), "1, 2"),
        (create_image([0, 255, 255, 128]), "0, 128, 255"),
        (create_image([0, 2, 2, 1]), "0, 1, 2"),
        (create_image([0, 1, 3, 2]), "0, 1, 2, 3"),
        (create_image([0, 1, 1, 220]), "0, 1, 220"),
        (create_image([0, -1, -1, 0], np.int32), "-1, 0"),
        (create_palette_image([2, 1, 1, 3], {1: RED, 2: GREEN, 3: BLUE}), "1, 2, 3"),
        (create_palette_image([0, 1, 1, 0], {0: WHITE}), "0, 1"),
        (create_image([WHITE, RED, RED, WHITE]), "(128, 0, 0), (255, 255, 255)"),
        (create_image([BLACK, RED, RED, WHITE]), "(0, 0, 0), (128, 0, 0), (255, 255, 255)"),
    ],
)
def test_read_mask_with_ambiguous_values_raises_with_path_and_values(tmp_path, image, listing):
    message = f"mask.{'tif' if image.mode == 'I' else 'png'}: the mask has the values {listing}, wh"
    with pytest.raises(InputError, match=re.escape(message)):
        read_mask(save_image(image, tmp_path))


@pytest.mark.parametrize("quality", [30, 70, 95, 100])
def test_read_mask_with_jpeg_noise_returns_gray_values(tmp_path, quality):
    Image.fromarray(EXPECTED_MASK).save(tmp_path / "mask.jpg", quality=quality)
    expected = cv2.imread(tmp_path / "mask.jpg", cv2.IMREAD_GRAYSCALE)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.jpg"), expected)


@pytest.mark.parametrize("read_file", [read_mask, read_single_map])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
@pytest.mark.parametrize(
    "pixels",
    [
        pytest.param(cv2.blur(EXPECTED_MASK, (2, 1)), id="one_antialiasing_level"),
        pytest.param(cv2.GaussianBlur(EXPECTED_MASK, (7, 7), 0), id="blurred"),
        pytest.param(np.kron(np.arange(0, 256, 5), np.ones((4, 4))), id="superpixels"),
    ],
)
def test_read_mask_or_map_with_soft_values_returns_gray_values(tmp_path, pixels, mode, read_file):
    path = save_image(Image.fromarray(pixels.astype(np.uint8)).convert(mode), tmp_path)
    np.testing.assert_array_equal(read_file(path), pixels)


def test_create_map_reader_with_faint_gradient_keeps_gray_values(tmp_path):
    pixels = np.kron(np.arange(20, dtype=np.uint8), np.ones((4, 4), np.uint8))
    path = save_image(Image.fromarray(pixels), tmp_path)
    np.testing.assert_array_equal(read_single_map(path), pixels)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 256)])
def test_create_map_reader_with_faint_map_among_soft_maps_keeps_map_faint(tmp_path, dtype, scale):
    soft_image = create_image(scale * np.array([0, 255, 200, 90]), dtype)
    faint_image = create_image(scale * np.array([0, 2, 2, 1]), dtype)
    paths = [save_image(soft_image, tmp_path, "soft"), save_image(faint_image, tmp_path, "faint")]
    assert create_map_reader(paths)(paths[1]).max() == 2
