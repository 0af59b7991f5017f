"""The queries that are copies of a classifier's examples, which would inflate its accuracy."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from salnet_train.data.copies import find_first_copies
from salnet_train.data.image_signatures import SIGNATURE_DTYPE, compute_signature


class ExampleCopyFinder:
    """Compares queries with the JPEG `example_thumbnails`, whatever their sizes and encodings."""

    def __init__(self, example_thumbnails: Iterable[bytes]) -> None:
        self._signatures = list(map(_compute_thumbnail_signature, example_thumbnails))
        self._example_count = len(self._signatures)
        self._query_paths: list[Path] = []

    def add_query(self, path: Path, thumbnail: bytes) -> None:
        """Record the query at `path`, given its JPEG `thumbnail`."""
        self._query_paths.append(path)
        self._signatures.append(_compute_thumbnail_signature(thumbnail))

    def find_copies(self) -> set[Path]:
        """Return the paths of the added queries that are copies of an example."""
        signatures = np.array(self._signatures, SIGNATURE_DTYPE)
        first_indices = find_first_copies(signatures, self._example_count)
        return {
            path
            for path, first_index in zip(self._query_paths, first_indices, strict=True)
            if first_index < self._example_count
        }


def _compute_thumbnail_signature(thumbnail: bytes) -> tuple[int, np.ndarray]:
    return compute_signature(np.asarray(Image.open(io.BytesIO(thumbnail))))
