"""The signatures of stored images."""

import hashlib

import numpy as np
import pytest

from salnet_train.data.image_signatures import compute_signature, compute_store_signatures
from salprep.io import store as store_module
from salprep.io.store import open_store


def test_compute_signature_returns_sha256_prefix_and_mean_luma_and_chroma():
    image = np.zeros((16, 16, 3), np.uint8)
    image[:8, :, 0] = 255  # The upper half is red, and the lower half is black.

    pixel_hash, thumbnail = compute_signature(image)

    assert pixel_hash.to_bytes(8) == hashlib.sha256(image).digest()[:8]
    assert thumbnail.tolist() == [76] * 32 + [0] * 32 + [255, 85] * 2 + [128, 128] * 2


@pytest.mark.parametrize("store_name", ["images.h5", "rbd.h5"])
def test_compute_store_signatures_with_any_store_kind_uses_unmasked_pixels_of_selected_rows(
    store_directory, store_name, rng, monkeypatch
):
    monkeypatch.setattr(store_module, "BLOCK_BYTES", 10_000)  # A block has three images.
    with open_store(store_directory / "images.h5") as image_store:
        images = image_store["images"][:]
    is_selected = rng.random(len(images)) < 0.2

    with open_store(store_directory / store_name) as store:
        signatures = compute_store_signatures(store, is_selected)

    expected = np.array(list(map(compute_signature, images[is_selected])), signatures.dtype)
    np.testing.assert_array_equal(signatures, expected)
