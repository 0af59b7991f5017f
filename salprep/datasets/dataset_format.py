"""The interface that every dataset format implements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from salprep.datasets.entries import Entries

# An image as it is stored in a dataset: the path of a file, the bytes of a file, or RGB pixels.
type ImageSource = Path | bytes | np.ndarray

ARCHIVE_BATCH_SIZE = 256  # The number of images that are read from an archive at a time.


@dataclass(frozen=True, kw_only=True)
class DatasetFormat:
    """How to recognize, list and read one directory layout.

    Attributes:
        name: The value that a store records in its `form` attribute.
        matches_directory: Returns whether a directory has this layout. It must also accept an
            incomplete download, so that `list_entries` can report what is missing.
        list_entries: Lists the images in a directory without decoding any. If `generates_split`
            is true, the split of an entry may be "", and `list_dataset` then assigns it.
        iter_archive_images: Yields every image of one archive file, in the archive's row order.
            It is None if each image is a separate file.
        generates_split: Whether SalNet generates a train/val/test split and saves it in a split
            file, because the layout need not define a split.
        has_external_labels: Whether an image's class or split can change without a change to the
            image file, for example when a CSV file is edited. A check for stale stores must then
            hash the entries as well as the files.
        has_parts: Whether the splits are nested in parts (`p1/train`), and several images can be
            crops of one photo, as in Open MIC.
        reads_all_subdirectories: Whether every subdirectory belongs to the dataset. If false, the
            dataset includes only the subdirectories that contain listed images.
    """

    name: str
    matches_directory: Callable[[Path], bool]
    list_entries: Callable[[Path], Entries]
    iter_archive_images: Callable[[Path], Iterator[ImageSource]] | None = None
    generates_split: bool = False
    has_external_labels: bool = False
    has_parts: bool = False
    reads_all_subdirectories: bool = False
