"""`salnet.embed`, which converts photos to vectors for search, clustering or other classifiers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.prediction.loading import DEFAULT_MODEL
from salprep.errors import InputError
from salprep.io.photos import Photo, convert_to_photo_list


def embed(
    photos: Iterable[Photo],
    model: str | Path = DEFAULT_MODEL,
    *,
    detector: str | None = None,
    settings: dict[str, Any] | None = None,
    size: int | None = None,
) -> np.ndarray:
    """Compute an embedding of each of `photos`. The other arguments are those of `Classifier`.

    Returns:
        A (photos, d) float32 array. Each row has unit length, so the dot product of two rows is
        the cosine similarity of two photos.

    Raises:
        InputError: If `photos` is empty, a photo cannot be read, or the model or the detector
            cannot be loaded.
    """
    photo_list = convert_to_photo_list(photos)
    if not photo_list:
        raise InputError("Expected at least one photo, but `photos` is empty.")
    return compute_embeddings(EmbeddingSource(model, detector, settings, size), photo_list)


def compute_embeddings(
    source: EmbeddingSource, photos: Sequence[Photo], progress_label: str = "photos"
) -> np.ndarray:
    """Return the (photos, d) unit-length embeddings of `photos`, computed with `source`."""
    model = source.loaded_model.model
    return np.concatenate(
        [
            model.compute_embeddings(encoded.query[None]).numpy()
            for encoded in source.iter_encoded_photos(photos, progress_label)
        ]
    )
