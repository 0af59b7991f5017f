"""The crop stage: merges shards of masks into a saliency store with foregrounds and backgrounds."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from salprep.errors import InputError
from salprep.io.store import (
    UNCROPPED_COLUMN,
    check_derived_from,
    create_store,
    open_store,
    read_store_settings,
    split_into_blocks,
)
from salprep.io.transforms import split_image
from salprep.runtime.progress import track_progress


def _get_shard_range(shard: h5py.File) -> range:
    """Return the indices in the image store of the images whose masks are in `shard`."""
    start = int(shard.attrs["first_row"])
    return range(start, start + len(shard["masks"]))


def _check_shards(shards: Sequence[h5py.File], image_store: h5py.File) -> None:
    """Check that `shards`, sorted by first row, can be merged into one saliency store.

    Raises:
        InputError: A shard was not created from `image_store`, two shards differ in their detector
            settings, or `shards` do not cover each image of `image_store` exactly once.
    """
    for shard in shards:
        check_derived_from(shard, image_store)
        if shard.attrs["fingerprint"] != shards[0].attrs["fingerprint"]:
            raise InputError(
                f"The shards {shards[0].filename} and {shard.filename} were created with "
                "different detectors or settings."
            )
    image_count = len(image_store["images"])
    shard_ranges = [_get_shard_range(shard) for shard in shards]
    starts = [indices.start for indices in shard_ranges]
    stops = [indices.stop for indices in shard_ranges]
    # Each shard must start where the previous one stops, from 0 up to `image_count`.
    if [*starts, image_count] != [0, *stops]:
        actual_ranges = ", ".join(f"[{indices.start}, {indices.stop})" for indices in shard_ranges)
        raise InputError(
            f"The shards do not cover each of the {image_count} images of {image_store.filename} "
            f"exactly once. The shards' index ranges are {actual_ranges}."
        )


def _write_crop_datasets(
    store: h5py.File, images: h5py.Dataset, shards: Sequence[h5py.File]
) -> None:
    """Write the HDF5 datasets `masks`, `foregrounds` and `backgrounds` to `store`.

    The masks are copied from `shards`. Each mask splits the corresponding row of `images` into a
    foreground and a background.
    """
    masks = store.create_dataset("masks", images.shape[:3], np.uint8)
    foregrounds = store.create_dataset("foregrounds", images.shape, np.uint8)
    backgrounds = store.create_dataset("backgrounds", images.shape, np.uint8)
    with track_progress("crop", len(images)) as progress:
        for shard in shards:
            shard_range = _get_shard_range(shard)
            offset = shard_range.start
            for block in split_into_blocks(images, shard_range):
                block_masks = shard["masks"][block.start - offset : block.stop - offset]
                masks[block] = block_masks
                foregrounds[block], backgrounds[block] = split_image(images[block], block_masks)
                progress.update(len(block_masks))


def write_crops(image_store_path: Path, shard_paths: Sequence[Path], output_path: Path) -> None:
    """Write a saliency store with the mask, foreground and background of each image.

    Args:
        image_store_path: The image store from which the shards were created.
        shard_paths: All shards of one detector, in any order.
        output_path: The saliency store to write.

    Raises:
        InputError: The shards come from another image store, differ in their detector settings,
            or do not cover each image exactly once.
    """
    with ExitStack() as stack:
        image_store = stack.enter_context(open_store(image_store_path, "images"))
        shards = [stack.enter_context(open_store(path, "shard")) for path in shard_paths]
        # An empty shard has the same first row as the next shard, so the length breaks the tie.
        shards.sort(key=lambda shard: (shard.attrs["first_row"], len(shard["masks"])))
        _check_shards(shards, image_store)
        settings = read_store_settings(shards[0])
        with create_store(output_path, "saliency", settings, image_store) as store:
            _write_crop_datasets(store, image_store["images"], shards)
            if UNCROPPED_COLUMN in image_store:
                store.copy(image_store[UNCROPPED_COLUMN], UNCROPPED_COLUMN)
