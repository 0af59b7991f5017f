"""The `ren_pickles` and `gidaris_pickles` formats: miniImageNet as one pickle for each split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from salprep.datasets.dataset_format import ARCHIVE_BATCH_SIZE, DatasetFormat
from salprep.datasets.entries import Entries, Entry, sort_entries
from salprep.datasets.per_split_files import PerSplitFiles
from salprep.datasets.unpickling import LazyArray, read_pickle
from salprep.errors import InputError


def _decode_name(name: Any) -> str:
    """Return a pickled key or class `name` as a string, decoding it from UTF-8 if it is bytes."""
    return name.decode() if isinstance(name, bytes) else str(name)


def _extract_ren_labels(content: dict[str, Any]) -> list[str]:
    """Return the class name of each image in the unpickled `content` of a `ren_pickles` file.

    `content["class_dict"]` maps each class name to the indices of the class's images.
    """
    index_label_pairs = sorted(
        (image_index, _decode_name(class_name))
        for class_name, image_indices in content["class_dict"].items()
        for image_index in image_indices
    )
    if [image_index for image_index, _ in index_label_pairs] != list(range(len(index_label_pairs))):
        raise ValueError("'class_dict' must assign exactly one class to each image")
    return [label for _, label in index_label_pairs]


def _extract_gidaris_labels(content: dict[str, Any]) -> list[str]:
    """Return the class name of each image in the unpickled `content` of a `gidaris_pickles` file.

    `content["labels"]` has the class ID of each image. The names are in either `catname2label`, a
    dict from name to ID, or `label2catname`, a dict from ID to name or a list of names.
    """
    class_ids = list(content["labels"])
    if "catname2label" in content:
        name_by_id = {class_id: name for name, class_id in content["catname2label"].items()}
    elif isinstance(content["label2catname"], dict):
        name_by_id = content["label2catname"]
    else:
        # Class IDs are numbered across all splits. If an ID is too large to index `class_names`,
        # then `class_names` covers only this split, and starts at the lowest of `class_ids`.
        class_names = list(content["label2catname"])
        first_id = 0 if max(class_ids) < len(class_names) else min(class_ids)
        name_by_id = dict(enumerate(class_names, first_id))
    unnamed_ids = set(class_ids) - name_by_id.keys()
    if unnamed_ids:
        raise ValueError(f"label {min(unnamed_ids)} has no class name")
    return [_decode_name(name_by_id[class_id]) for class_id in class_ids]


def _check_images(images: LazyArray, label_count: int) -> None:
    """Raise `ValueError` unless `images` contains `label_count` uint8 RGB images."""
    if label_count == 0:
        raise ValueError("the file contains no labels")
    if images.dtype != np.uint8 or images.shape[0] != label_count or images.shape[3:] != (3,):
        raise ValueError(
            f"expected uint8 images with shape ({label_count}, height, width, 3), but got "
            f"{images.dtype} with shape {images.shape}"
        )


@dataclass(frozen=True)
class _PickleReader:
    """Reads the pickles of one format, each of which contains a dictionary.

    Attributes:
        files: The names of the pickle files.
        images_key: The dictionary key of the (image_count, height, width, 3) array.
        extract_labels: Returns each image's class name from the dictionary.
    """

    files: PerSplitFiles
    images_key: str
    extract_labels: Callable[[dict[str, Any]], list[str]]

    def create_format(self, name: str) -> DatasetFormat:
        """Return a `DatasetFormat` named `name` that lists and reads images with this reader."""
        return DatasetFormat(
            name=name,
            matches_directory=self.files.matches_directory,
            list_entries=self._list_entries,
            iter_archive_images=self._iter_archive_images,
        )

    def _read_images_and_labels(self, path: Path) -> tuple[LazyArray, list[str]]:
        """Return the lazily read images of the pickle at `path`, and each image's class name.

        Raises:
            InputError: If the file is not a valid pickle of this reader's format.
        """
        raw_content = read_pickle(path)
        try:
            content = {_decode_name(key): value for key, value in raw_content.items()}
            images = content[self.images_key]
            labels = self.extract_labels(content)
            _check_images(images, len(labels))
        except KeyError as error:
            raise InputError(
                f"{path} has no key {error}. The keys in the file are: {', '.join(content)}."
            ) from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a valid miniImageNet pickle: {error}.") from None
        return images, labels

    def _iter_entries(self, directory: Path) -> Iterator[Entry]:
        """Yield an entry for each image in the train, val and test pickles in `directory`."""
        for split, path in self.files.find_files(directory).items():
            images, labels = self._read_images_and_labels(path)
            del images  # Protocol 0 loads the pixels, so free them before reading the next pickle.
            for row_index, label in enumerate(labels):
                image_name = f"{split}/{label}/{row_index}.png"
                yield Entry(split, label, image_name, archive=path.name, archive_row=row_index)

    def _list_entries(self, directory: Path) -> Entries:
        """List the images of the pickles in `directory`, in the row order of a store."""
        return sort_entries(directory, self._iter_entries(directory))

    def _iter_archive_images(self, path: Path) -> Iterator[np.ndarray]:
        """Yield each (height, width, 3) uint8 image in the pickle at `path`, in row order."""
        images, _ = self._read_images_and_labels(path)
        try:
            for batch in images.iter_batches(ARCHIVE_BATCH_SIZE):
                yield from batch
        except ValueError as error:
            raise InputError(f"{path} is corrupt ({error}). Download it again.") from None


REN_FORMAT = _PickleReader(
    files=PerSplitFiles("mini-imagenet-cache-{}.pkl"),
    images_key="image_data",
    extract_labels=_extract_ren_labels,
).create_format("ren_pickles")

# This download also has train_phase_val and train_phase_test files. They contain more images of
# the training classes, and are not read.
GIDARIS_FORMAT = _PickleReader(
    files=PerSplitFiles("miniImageNet_category_split_{}.pickle", train_name="train_phase_train"),
    images_key="data",
    extract_labels=_extract_gidaris_labels,
).create_format("gidaris_pickles")
