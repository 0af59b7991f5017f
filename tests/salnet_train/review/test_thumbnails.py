"""The gallery's thumbnails."""

import io

import numpy as np
import pytest
from PIL import Image

from salnet_train.review.thumbnails import (
    create_example_thumbnail,
    create_photo_thumbnail,
    create_saliency_thumbnail,
)


@pytest.mark.parametrize(
    ("create_thumbnail", "height", "width", "expected_size"),
    [
        (create_photo_thumbnail, 600, 800, (384, 288)),
        (create_photo_thumbnail, 1000, 1, (1, 384)),
        (create_photo_thumbnail, 30, 40, (40, 30)),
        (
            lambda rgb: create_example_thumbnail(create_photo_thumbnail(rgb)),
            800,
            600,
            (72, 96),
        ),
    ],
)
def test_thumbnail_keeps_aspect_ratio_and_color(create_thumbnail, height, width, expected_size):
    image = np.full((height, width, 3), (200, 100, 0), np.uint8)
    thumbnail = Image.open(io.BytesIO(create_thumbnail(image)))
    assert (thumbnail.format, thumbnail.size) == ("JPEG", expected_size)
    assert thumbnail.getpixel((0, 0)) == pytest.approx((200, 100, 0), abs=3)


def test_saliency_thumbnail_of_square_map_has_aspect_ratio_of_photo():
    content = create_saliency_thumbnail(np.zeros((64, 64), np.uint8), (200, 400))
    thumbnail = Image.open(io.BytesIO(content))
    assert (thumbnail.mode, thumbnail.size) == ("L", (96, 48))
