"""The summary of a dataset that ingest prints: its splits, ignored files and duplicate images."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import Entries
from salprep.io.listing import describe_skipped_files


def summarize_dataset(
    directory: Path, dataset_format: DatasetFormat, entries: Entries, pixel_hashes: np.ndarray
) -> list[str]:
    """Return the lines of a dataset's summary.

    Args:
        directory: The dataset's directory.
        dataset_format: The dataset's format.
        entries: The images that were stored.
        pixel_hashes: The (len(entries),) hashes of the stored images.
    """
    lines = _describe_splits(entries)
    for image_directory in _list_image_directories(directory, dataset_format, entries):
        lines += describe_skipped_files(image_directory)
    for paths in _find_cross_split_duplicates(entries, pixel_hashes):
        lines.append(f"These images are identical but in different splits: {', '.join(paths)}")
    return lines


def _describe_splits(entries: Entries) -> list[str]:
    """Return one line for each split of `entries`, with the numbers of images and classes."""
    class_counts: Counter[str] = Counter()
    image_counts: Counter[str] = Counter()
    for split, label in entries.class_keys:
        class_counts[split] += 1
        image_counts[split] += entries.class_sizes[split, label]
    return [
        f"The {split} split has {image_counts[split]} images of {class_count} classes."
        for split, class_count in class_counts.items()
    ]


def _list_image_directories(
    directory: Path, dataset_format: DatasetFormat, entries: Entries
) -> list[Path]:
    """Return the directories to search for non-image files, which the summary reports as skipped.

    The result is the dataset `directory` itself if `dataset_format` reads all subdirectories. If
    not, it is the top-level subdirectories that contain the image files of `entries`.
    """
    if dataset_format.reads_all_subdirectories:
        return [directory]
    top_level_names = dict.fromkeys(
        entry.path.partition("/")[0] for entry in entries if "/" in entry.path and not entry.archive
    )
    return [directory / name for name in top_level_names]


def _find_cross_split_duplicates(entries: Entries, pixel_hashes: np.ndarray) -> list[list[str]]:
    """Return the paths of each group of identical images that spans more than one split.

    Two of `entries` count as identical if their elements of `pixel_hashes` are equal.
    """
    sorted_hashes = np.sort(pixel_hashes)
    equals_previous = sorted_hashes[1:] == sorted_hashes[:-1]
    duplicate_hashes = set(sorted_hashes[1:][equals_previous])
    if not duplicate_hashes:
        return []
    duplicates_by_hash = defaultdict(list)
    for entry, pixel_hash in zip(entries, pixel_hashes, strict=True):
        if pixel_hash in duplicate_hashes:
            duplicates_by_hash[pixel_hash].append(entry)
    return [
        [entry.path for entry in duplicates]
        for duplicates in duplicates_by_hash.values()
        if len({entry.split for entry in duplicates}) > 1
    ]
