"""The composite stage, which pastes each image's object onto the background of another image.

The other image is called the donor. Evaluating on composites shows how much a model relies on
the background to recognise a class.
"""

import hashlib
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from salprep.errors import InputError
from salprep.io.hashing import hash_json
from salprep.io.store import (
    COMPOSITE_KEY,
    copy_index,
    create_store,
    open_store,
    read_store_origin,
    read_store_settings,
    write_batches,
)
from salprep.io.transforms import split_image
from salprep.runtime.threads import map_in_threads
from salprep.stages.dilation import dilate

# The donor's mask is dilated by this fraction of the side, so that no part of its object remains.
_REMOVAL_RADIUS = 0.04
_INPAINTING_RADIUS_PIXELS = 3
_BATCH_SIZE = 256
# All other settings of a saliency store describe its detector.
_IMAGE_STORE_KEYS = {"dataset", "size", "framing", "object_detector"}


def create_composite(
    image: np.ndarray, mask: np.ndarray, donor: np.ndarray, donor_mask: np.ndarray
) -> np.ndarray:
    """Remove the object of `donor` by inpainting, and paste the object of `image` onto the result.

    The images are (size, size, 3) uint8 arrays, and the soft masks are (size, size) uint8 arrays.
    """
    removal_mask = dilate(donor_mask, _REMOVAL_RADIUS)
    # Inpainting leaves the input unchanged if the mask covers all of it, so the object is erased.
    _, erased_donor = split_image(donor, removal_mask)
    scene = cv2.inpaint(erased_donor, removal_mask, _INPAINTING_RADIUS_PIXELS, cv2.INPAINT_TELEA)
    foreground, _ = split_image(image, mask)
    _, background = split_image(scene, mask)
    return cv2.add(foreground, background)


def sample_donor_indices(labels: np.ndarray, splits: np.ndarray, seed: int) -> np.ndarray:
    """Return, for each image, the index of a random image of another class of the same split.

    Raises:
        InputError: A split has only one class.
    """
    donor_indices = np.empty(len(labels), int)
    for split in np.unique(splits):
        # Each split has a new generator, so that changing one split does not affect the others.
        rng = np.random.default_rng(seed)
        split_indices = np.flatnonzero(splits == split)
        split_labels = labels[split_indices]
        for label in np.unique(split_labels):
            is_in_class = split_labels == label
            if is_in_class.all():
                raise InputError(
                    f"Composites need at least two classes in each split, but {split} has one."
                )
            donors = rng.choice(split_indices[~is_in_class], is_in_class.sum())
            donor_indices[split_indices[is_in_class]] = donors
    return donor_indices


def write_composites(saliency_store_path: Path, output_path: Path, seed: int = 0) -> None:
    """Write an image store with a composite of each image that is not in the training split.

    Args:
        saliency_store_path: The store whose masks separate the objects from their backgrounds.
        output_path: The image store to write.
        seed: The seed that selects the backgrounds.

    Raises:
        InputError: The input is not a saliency store, has only a training split, or has a split
            with only one class.
    """
    with open_store(saliency_store_path, "saliency") as source:
        splits = source["splits"].asstr()[:]
        start = int(np.sum(splits == "train"))  # A store's training split comes first.
        if start == len(splits):
            raise InputError(f"{saliency_store_path} has no validation split and no test split.")
        donor_indices = start + sample_donor_indices(source["labels"][start:], splits[start:], seed)
        with create_store(output_path, "images", _build_settings(source, seed)) as store:
            copy_index(source, store, start)
            pixels_hash = _write_images(source, store, list(enumerate(donor_indices, start)))
            inputs_hash = hash_json([source.attrs["fingerprint"], pixels_hash])
            store.attrs.update(read_store_origin(source), inputs=inputs_hash)


def _build_settings(source: h5py.File, seed: int) -> dict[str, Any]:
    """Return the settings of the composites of the saliency store `source`."""
    settings = read_store_settings(source)
    detector = {key: value for key, value in settings.items() if key not in _IMAGE_STORE_KEYS}
    origin = {"images": source.attrs["inputs"], "object_detector": detector, "seed": seed}
    return {"dataset": settings["dataset"], "size": settings["size"], COMPOSITE_KEY: origin}


def _write_images(source: h5py.File, store: h5py.File, index_pairs: list[tuple[int, int]]) -> str:
    """Write a composite of each pair of row indices of `source`, and return the pixels' hash."""
    hasher = hashlib.sha256()

    def read_row(index: int) -> tuple[np.ndarray, np.ndarray]:
        return source["foregrounds"][index] + source["backgrounds"][index], source["masks"][index]

    def composite_pair(index_pair: tuple[int, int]) -> np.ndarray:
        index, donor_index = index_pair
        return create_composite(*read_row(index), *read_row(donor_index))

    def iter_batches() -> Iterator[list[np.ndarray]]:
        for batch in batched(index_pairs, _BATCH_SIZE):
            composites = map_in_threads(composite_pair, batch)
            hasher.update(np.stack(composites).data)
            yield composites

    shape = len(index_pairs), *source["foregrounds"].shape[1:]
    write_batches(store.create_dataset("images", shape, np.uint8), iter_batches(), "composite")
    return hasher.hexdigest()
