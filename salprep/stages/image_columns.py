"""Decoding and resizing of a dataset's images into the pixel columns of an image store."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from salprep.datasets.dataset_format import ARCHIVE_BATCH_SIZE
from salprep.datasets.entries import Entries
from salprep.datasets.image_sources import LocatedImage, decode_image, iter_image_sources
from salprep.io.batches import read_batches
from salprep.io.hashing import hash_pixels
from salprep.io.store import UNCROPPED_COLUMN
from salprep.io.transforms import resize_to_square
from salprep.runtime.progress import track_progress
from salprep.runtime.threads import map_in_threads

if TYPE_CHECKING:
    from salprep.stages.framing import ObjectCropper

_CROPPING_BATCH_SIZE = 16  # A batch is held in memory at full size.


def write_image_columns(
    store: h5py.File, directory: Path, entries: Entries, size: int, cropper: "ObjectCropper | None"
) -> np.ndarray:
    """Decode the images of `entries`, resize them to `size` × `size`, and write them to `store`.

    With `cropper`, the column `images` holds the crops, and UNCROPPED_COLUMN holds the whole
    images. The attribute `source_size` is set to the original "<width>x<height>" of the images, or
    to "mixed" if the original sizes differ.

    Returns:
        A 64-bit hash of each row of `images`, in an array of shape (len(entries),).
    """
    shape = len(entries), size, size, 3
    image_column = store.create_dataset("images", shape, np.uint8)
    if cropper:
        store.create_dataset(UNCROPPED_COLUMN, shape, np.uint8)
    pixel_hashes = np.empty(len(entries), "<u8")
    source_sizes: set[str] = set()

    def load_image(image: LocatedImage) -> tuple[int, np.ndarray, np.ndarray | None]:
        """Return the entry index, the resized pixels and, for cropping, the original pixels."""
        pixels = decode_image(image)
        if len(source_sizes) < 2:  # Two distinct sizes already make `source_size` "mixed".
            height, width, _ = pixels.shape
            source_sizes.add(f"{width}x{height}")
        return image.entry_index, resize_to_square(pixels, size), pixels if cropper else None

    images = iter_image_sources(directory, entries)
    batch_size = _CROPPING_BATCH_SIZE if cropper else ARCHIVE_BATCH_SIZE
    with track_progress("ingest", len(entries)) as progress_bar:
        for batch in read_batches(images, load_image, batch_size):
            entry_indices, resized_images, photos = zip(*batch, strict=True)
            row_indices, rows = np.array(entry_indices), np.stack(resized_images)
            if cropper:
                _write_rows(store[UNCROPPED_COLUMN], row_indices, rows)
                crops = cropper.crop_photos(photos)
                rows = np.stack(map_in_threads(partial(resize_to_square, size=size), crops))
            _write_rows(image_column, row_indices, rows)
            pixel_hashes[row_indices] = [hash_pixels(row.data) for row in rows]
            progress_bar.update(len(batch))
    store.attrs["source_size"] = source_sizes.pop() if len(source_sizes) == 1 else "mixed"
    return pixel_hashes


def _write_rows(column: h5py.Dataset, row_indices: np.ndarray, values: np.ndarray) -> None:
    """Set `column[row_indices] = values`, with one write for each range of consecutive rows."""
    boundaries = np.flatnonzero(np.diff(row_indices) != 1) + 1
    for start, stop in pairwise([0, *boundaries, len(row_indices)]):
        first_index = row_indices[start]
        column[first_index : first_index + stop - start] = values[start:stop]
