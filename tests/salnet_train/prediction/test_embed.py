"""`salnet.embed`."""

import numpy as np
import pytest
from PIL import Image

import salnet


def test_embed_returns_unit_vector_for_each_photo_in_order(random_timm_weights, photos_by_class):
    first_path, second_path, *_ = (paths[0] for paths in photos_by_class.values())
    photos = [first_path, second_path, np.asarray(Image.open(first_path))]

    embeddings = salnet.embed(photos, "test_vit", detector="none")

    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), [1, 1, 1], rtol=1e-5)
    np.testing.assert_allclose(embeddings[0], embeddings[2], atol=1e-5)
    assert not np.allclose(embeddings[0], embeddings[1], atol=1e-3)


def test_embed_without_photos_raises_input_error():
    with pytest.raises(salnet.InputError, match="Expected at least one photo"):
        salnet.embed([])


def test_embed_with_trained_model_returns_centered_unit_vectors(photos_by_class, trained_run):
    embeddings = salnet.embed([paths[0] for paths in photos_by_class.values()], trained_run)

    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(embeddings.mean(1), 0, atol=1e-6)
