"""The `openmic` format: the Open MIC dataset of museum exhibits (Koniusz et al., ECCV 2018).

It is distributed as the directories part1 to part4, or as one HDF5 file for each exhibition.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from salprep.datasets.class_entries import iter_class_entries
from salprep.datasets.dataset_format import ARCHIVE_BATCH_SIZE, DatasetFormat
from salprep.datasets.entries import Entries, Entry
from salprep.errors import InputError
from salprep.io.hashing import hash_json

# The exhibitions in each part.
EXHIBITIONS_BY_PART = {
    "p1": ("shn", "hon", "clv"),
    "p2": ("clk", "gls", "scl"),
    "p3": ("sci", "nat"),
    "p4": ("shx", "rlc"),
}
_CROPS_PER_PHOTO = 3
_VALIDATION_FRACTION = 0.2  # The fraction of each part's classes that is used for validation.
_MIN_VALIDATION_CLASS_COUNT = 2


def _matches_directory(directory: Path) -> bool:
    """Return whether `directory` contains Open MIC's part directories or HDF5 files."""
    return _has_part_directories(directory) or any(directory.glob("crops_*.hd5"))


def _has_part_directories(directory: Path) -> bool:
    return (directory / "part1").is_dir()


def _list_entries(directory: Path) -> Entries:
    """List the images in `directory`, each of which is a crop of a photo of a museum exhibit.

    Each of Open MIC's four parts is divided by class into two splits, such as p1/train and p1/val.
    """
    entries: list[Entry] = []
    for part in EXHIBITIONS_BY_PART:
        crops_by_label = defaultdict(list)
        for crop in _iter_part_entries(directory, part):
            crops_by_label[crop.label].append(crop)
        validation_labels = _select_validation_labels(list(crops_by_label))
        for label, crops in crops_by_label.items():
            split = f"{part}/val" if label in validation_labels else f"{part}/train"
            entries.extend(crop._replace(split=split) for crop in _assign_photo_ids(crops))
    return Entries(entries, sort_key=lambda class_key: class_key)


def _iter_part_entries(directory: Path, part: str) -> Iterator[Entry]:
    """Yield an entry for each image of `part` ("p1" to "p4"), with an empty `split` and `photo`.

    `directory` contains either the directories part1 to part4, or an HDF5 file for each exhibition.
    """
    if _has_part_directories(directory):
        directory_name = f"part{part.removeprefix('p')}"
        crops = iter_class_entries(
            directory / directory_name, split="", path_prefix=f"{directory_name}/"
        )
        for crop in crops:
            yield crop._replace(label=f"{part}/{crop.label}")
    else:
        for exhibition in EXHIBITIONS_BY_PART[part]:
            archive_path = _find_archive(directory, exhibition)
            for row_index, label in enumerate(_read_archive_labels(archive_path)):
                yield Entry(
                    split="",
                    label=f"{exhibition}/{label}",
                    path=f"{exhibition}/{row_index}.png",
                    archive=archive_path.name,
                    archive_row=row_index,
                )


def _find_archive(directory: Path, exhibition: str) -> Path:
    """Return the path of the HDF5 file of `exhibition` in `directory`. The file may not exist."""
    path = directory / f"crops_{exhibition}.hd5"
    alternative_path = directory / "crops_rel.hd5"  # Some downloads spell `rlc` as `rel`.
    if exhibition == "rlc" and not path.exists() and alternative_path.exists():
        return alternative_path
    return path


def _read_archive_labels(archive_path: Path) -> np.ndarray:
    """Return the (image_count,) integer labels in `archive_path`, without reading any image."""
    try:
        with h5py.File(archive_path, "r", locking=False) as archive:
            labels = archive["label"][:].ravel()
            images = archive["data"]
            has_expected_shape = len(images) == len(labels) and images.shape[3:] == (3,)
            if images.dtype != np.uint8 or not has_expected_shape:
                raise InputError(
                    f"{archive_path}: expected 'data' to be uint8 with shape ({len(labels)}, "
                    f"height, width, 3), but got {images.dtype} with shape {images.shape}."
                )
    except (OSError, KeyError) as error:
        raise InputError(
            f"The Open MIC dataset needs {archive_path}, but the file cannot be read ({error}). "
            "Expected an HDF5 file with the arrays 'data' and 'label'."
        ) from None
    return labels.astype(int)


def _select_validation_labels(labels: list[str]) -> list[str]:
    """Return the `labels` to use for validation, since Open MIC defines no validation classes.

    The result is _VALIDATION_FRACTION of `labels`, but at least _MIN_VALIDATION_CLASS_COUNT.
    Sorting by hash makes the selection pseudo-random and reproducible.
    """
    class_count = max(_MIN_VALIDATION_CLASS_COUNT, round(_VALIDATION_FRACTION * len(labels)))
    return sorted(labels, key=hash_json)[:class_count]


def _assign_photo_ids(crops: list[Entry]) -> Iterator[Entry]:
    """Yield the `crops` of one class in natural sort order, with `photo` set to a photo ID.

    Open MIC does not record the photo from which a crop was cut, so each group of three
    consecutive crops counts as one photo. If `len(crops)` is not a multiple of three, any two crops
    could be from the same photo, so all `crops` get the same ID.
    """
    crops_per_photo = _CROPS_PER_PHOTO if len(crops) % _CROPS_PER_PHOTO == 0 else len(crops)
    for index, crop in enumerate(sorted(crops, key=_get_natural_sort_key)):
        yield crop._replace(photo=f"{crop.label}/{index // crops_per_photo}")


def _get_natural_sort_key(entry: Entry) -> list[str | int]:
    """Return a key for `entry.path` that sorts 2.png before 10.png."""
    tokens = re.split(r"(\d+)", entry.path)
    return [int(token) if token.isdecimal() else token for token in tokens]


def _iter_archive_images(archive_path: Path) -> Iterator[np.ndarray]:
    """Yield each (height, width, 3) uint8 image in the HDF5 file `archive_path`, in row order."""
    with h5py.File(archive_path, "r", locking=False) as archive:
        images = archive["data"]
        for start in range(0, len(images), ARCHIVE_BATCH_SIZE):
            yield from images[start : start + ARCHIVE_BATCH_SIZE]


FORMAT = DatasetFormat(
    name="openmic",
    matches_directory=_matches_directory,
    list_entries=_list_entries,
    iter_archive_images=_iter_archive_images,
    has_parts=True,
)
