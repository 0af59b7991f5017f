"""Reading of a dataset's images, whether they are separate files or rows of an archive."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from salprep.datasets import get_dataset_format
from salprep.datasets.dataset_format import ImageSource
from salprep.datasets.entries import Entries, Entry
from salprep.errors import InputError
from salprep.io.images import read_image


class LocatedImage(NamedTuple):
    """An image that is ready to decode.

    Attributes:
        entry_index: The index of `entry` in the dataset's entries.
        entry: The image's entry.
        source: The image's path, encoded bytes or pixels.
    """

    entry_index: int
    entry: Entry
    source: ImageSource


class _NamedBytesIO(io.BytesIO):
    """An in-memory image file that prints as `name`, so that error messages can identify it."""

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self.name = name

    def __str__(self) -> str:
        return self.name


def iter_image_sources(directory: Path, entries: Entries) -> Iterator[LocatedImage]:
    """Yield the image of every entry, in the order that is fastest to read.

    Each archive is read once, sequentially, so the order can differ from the order of `entries`.

    Args:
        directory: The dataset's directory.
        entries: The dataset's entries, or a subset.

    Raises:
        InputError: If an archive is corrupt, or lacks a row that an entry refers to.
    """
    # For each archive, this maps the index of each unread row to (entry index, entry).
    pending_by_archive: dict[str, dict[int, tuple[int, Entry]]] = defaultdict(dict)
    for entry_index, entry in enumerate(entries):
        if entry.archive:
            pending_by_archive[entry.archive][entry.archive_row] = (entry_index, entry)
        else:
            yield LocatedImage(entry_index, entry, directory / entry.path)

    for archive, pending_rows in pending_by_archive.items():
        iter_archive_images = get_dataset_format(directory).iter_archive_images
        assert iter_archive_images is not None
        for row_index, source in enumerate(iter_archive_images(directory / archive)):
            if row_index in pending_rows:
                entry_index, entry = pending_rows.pop(row_index)
                yield LocatedImage(entry_index, entry, source)
        if pending_rows:
            raise InputError(
                f"{directory / archive} has {len(pending_rows)} labels without an image. "
                "Download the file again."
            )


def decode_image(image: LocatedImage, min_size: int | None = None) -> np.ndarray:
    """Decode an image to (height, width, 3) uint8 RGB.

    Args:
        image: The image to decode.
        min_size: If set, a JPEG may be decoded faster at a reduced size, with a height and width
            of at least `min_size` pixels.

    Raises:
        InputError: If the image is missing, corrupt or too large.
    """
    if isinstance(image.source, np.ndarray):
        return image.source
    if isinstance(image.source, bytes):
        name = f"{image.entry.archive}, row {image.entry.archive_row}"
        return read_image(_NamedBytesIO(image.source, name), min_size=min_size)
    return read_image(image.source, min_size=min_size)
