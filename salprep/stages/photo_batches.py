"""Decoding of photos in batches of a bounded size, for a detector."""

from collections.abc import Iterator, Sequence

import numpy as np

from salprep.io.batches import read_batches
from salprep.io.photos import Photo, read_photo
from salprep.runtime.threads import get_thread_count

# A batch ends when it reaches either limit, so memory use does not grow with the number of photos.
_BATCH_PHOTO_LIMIT = 64
_BATCH_BYTE_LIMIT = 2**27


def read_photo_batches(photos: Sequence[Photo]) -> Iterator[list[np.ndarray]]:
    """Decode `photos` on a thread pool, and yield batches of RGB arrays in the order of `photos`.

    A batch ends when it reaches _BATCH_PHOTO_LIMIT photos or _BATCH_BYTE_LIMIT bytes.
    """
    batch: list[np.ndarray] = []
    for images in read_batches(photos, read_photo, get_thread_count()):
        batch.extend(images)
        byte_count = sum(image.nbytes for image in batch)
        if len(batch) >= _BATCH_PHOTO_LIMIT or byte_count >= _BATCH_BYTE_LIMIT:
            yield batch
            batch = []
    if batch:
        yield batch
