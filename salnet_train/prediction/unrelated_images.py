"""Generated images that belong to no class, for estimating the similarity of unrelated photos."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

UNRELATED_IMAGE_COUNT = 4
_UNRELATED_IMAGE_SIZE = 128
_DISC_COUNT = 300
# This limit applies to an encoder that gives all images nearly the same embedding.
_MAX_UNRELATED_COSINE = 0.999


@contextmanager
def create_unrelated_images() -> Iterator[list[Path]]:
    """Yield the paths of temporary images of random discs, which are the same in every call.

    The images are files so that the embedding cache holds their features.
    """
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.bmp") for index in range(UNRELATED_IMAGE_COUNT)]
        for path in paths:
            image = Image.new("RGB", (_UNRELATED_IMAGE_SIZE, _UNRELATED_IMAGE_SIZE))
            # Many small discs in front of a few large ones have the statistics of a natural image.
            for radius in np.geomspace(_UNRELATED_IMAGE_SIZE, 2, _DISC_COUNT):
                center = rng.uniform(0, _UNRELATED_IMAGE_SIZE, 2).tolist()
                color = rng.integers(160) + rng.integers(96, size=3)
                ImageDraw.Draw(image).circle(center, radius, tuple(color.tolist()))
            image.save(path)
        yield paths


def estimate_unrelated_cosine(embeddings: Tensor, unrelated_embeddings: Tensor) -> float:
    """Return the median cosine between the unit-length `embeddings` and `unrelated_embeddings`."""
    return min(float((unrelated_embeddings @ embeddings.T).median()), _MAX_UNRELATED_COSINE)
