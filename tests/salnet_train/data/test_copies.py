"""The search for copies of images."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from skimage import data

from salnet_train.data.copies import find_first_copies
from salnet_train.data.image_signatures import SIGNATURE_DTYPE, compute_signature
from salprep.datasets.demo import generate_demo_image
from salprep.io.transforms import resize_to_square


def list_first_copies(images, start_index=0):
    signatures = np.array(list(map(compute_signature, images)), SIGNATURE_DTYPE)
    return find_first_copies(signatures, start_index).tolist()


@pytest.fixture(scope="module")
def photos():
    return [resize_to_square(photo, 224) for photo in (data.coffee(), data.rocket(), data.cat())]


@pytest.mark.parametrize("size", [32, 84, 224])
@pytest.mark.parametrize("file_format", ["JPEG", "WEBP", "GIF"])
def test_find_first_copies_with_resized_and_encoded_photos_returns_originals(
    photos, file_format, size
):
    copies = []
    for photo in photos:
        file = BytesIO()
        Image.fromarray(photo).resize((150, 100)).save(file, file_format, quality=30)
        copies.append(resize_to_square(np.asarray(Image.open(file).convert("RGB")), size))
    assert list_first_copies(photos + copies, start_index=len(photos)) == [0, 1, 2]


def test_find_first_copies_with_other_colors_or_added_small_object_finds_no_copy(photos):
    photo = photos[0]
    photo_with_object = photo.copy()
    photo_with_object[100:116, 100:116] = 0, 0, 255
    assert list_first_copies([photo, photo[..., ::-1].copy(), photo_with_object]) == [0, 1, 2]


def test_find_first_copies_with_uniform_thumbnails_matches_only_equal_pixels():
    horizontal_stripes = np.zeros((32, 32, 3), np.uint8)
    horizontal_stripes[::2] = 200
    vertical_stripes = horizontal_stripes.transpose(1, 0, 2).copy()
    gray = np.full_like(horizontal_stripes, 100)
    images = [horizontal_stripes, vertical_stripes, gray, gray + 1, gray, vertical_stripes]
    assert list_first_copies(images) == [0, 1, 2, 3, 2, 1]


def test_find_first_copies_with_demo_images_of_one_class_finds_no_copy(rng):
    images = [generate_demo_image(0, rng)[0] for _ in range(200)]
    assert list_first_copies(images) == list(range(200))
