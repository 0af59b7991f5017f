"""The detection stage: runs a detector on photos, or on part of an image store."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from salprep.detectors import (
    Detector,
    get_detector_metadata,
    load_detector,
    resolve_detector_settings,
)
from salprep.detectors.precomputed_maps import find_maps, read_maps
from salprep.errors import InputError
from salprep.io.atomic import translate_disk_full_error
from salprep.io.output_paths import find_dataset_inputs
from salprep.io.photos import Photo, convert_to_photo_list
from salprep.io.store import (
    COMPOSITE_KEY,
    create_store,
    open_store,
    read_store_settings,
    split_into_blocks,
    write_batches,
)
from salprep.learning.checkpoint_paths import get_checkpoint_path, remove_checkpoints
from salprep.runtime.stage_versions import STAGE_VERSIONS
from salprep.stages.photo_batches import read_photo_batches


def detect(
    photos: Iterable[Photo], detector: str = "mnl", settings: dict[str, Any] | None = None
) -> list[np.ndarray]:
    """Compute a saliency map for each photo.

    Args:
        photos: Paths, PIL images, or uint8 RGB arrays of shape (height, width, 3).
        detector: "rbd", "mnl", "rfcn", or a custom name if `settings` has the key `function`.
        settings: The detector's settings, such as `{"weights": "my.safetensors"}`.

    Returns:
        For each photo, a uint8 array of shape (height, width) in which 255 is most salient.

    Raises:
        InputError: A photo cannot be read, or the detector or its settings are invalid.
    """
    batches = read_photo_batches(convert_to_photo_list(photos))
    detect_batch = load_detector(detector, settings)
    return [saliency_map for batch in batches for saliency_map in detect_batch(batch)]


def list_detector_inputs(
    detector_name: str, settings: dict[str, Any] | None, output_path: Path
) -> list[Path]:
    """Return a detector's input files, which writing to `output_path` must not replace.

    These files are the detector's weights, its source file, or one of its precomputed maps.
    """
    resolved_settings = resolve_detector_settings(detector_name, settings)
    paths = [value for value in resolved_settings.values() if isinstance(value, Path)]
    return paths + find_dataset_inputs(output_path, filter(Path.is_dir, paths))


def _detect_with_checkpoint(
    detect_batch: Detector, images: h5py.Dataset, indices: range, checkpoint_path: Path
) -> Iterator[list[np.ndarray]]:
    """Yield the saliency maps of `images` at `indices` in blocks, resuming from a checkpoint.

    The file at `checkpoint_path` holds the raw bytes of the maps that are already computed. A block
    that is complete in the file is read back. Any other block is computed with `detect_batch` and
    appended to the file.
    """
    map_shape = images.shape[1:3]
    with translate_disk_full_error(checkpoint_path), checkpoint_path.open("a+b") as checkpoint:
        checkpoint.seek(0)
        for block in split_into_blocks(images, indices):
            maps = np.empty((block.stop - block.start, *map_shape), np.uint8)
            block_offset = checkpoint.tell()
            read_byte_count = checkpoint.readinto(maps.data)
            if read_byte_count < maps.nbytes:
                checkpoint.truncate(block_offset)  # A killed job may have written a partial block.
                maps = np.stack(detect_batch(list(images[block])))
                checkpoint.write(maps.data)
                checkpoint.flush()
                os.fsync(checkpoint)
            yield list(maps)


def detect_shard(
    detector_name: str,
    image_store_path: Path,
    output_path: Path,
    shard_index: int = 0,
    shard_count: int = 1,
    settings: dict[str, Any] | None = None,
) -> None:
    """Write a shard with the saliency maps of one contiguous range of an image store.

    An interrupted job resumes from its checkpoint, which is next to `output_path`.

    Args:
        detector_name: The detector to run.
        image_store_path: The image store.
        output_path: The shard to write.
        shard_index: The index of this shard, from 0.
        shard_count: The number of equal ranges into which the images are divided.
        settings: The detector's settings. If the key `maps` names a directory, the maps are read
            from that directory instead of being computed.

    Raises:
        InputError: `shard_index` is out of range, or the store or the settings are invalid.
    """
    if shard_index >= shard_count:
        raise InputError(
            f"Expected a shard index from 0 to {shard_count - 1}, but got {shard_index}. "
            f"The shard count is {shard_count}."
        )
    metadata = get_detector_metadata(detector_name, settings)
    map_directory = resolve_detector_settings(detector_name, settings).get("maps")
    with open_store(image_store_path, "images") as image_store:
        if map_directory and read_store_settings(image_store).keys() & {COMPOSITE_KEY, "framing"}:
            raise InputError(
                f"The precomputed maps of {detector_name} describe the original images, but "
                f"{image_store_path} contains composites or cropped photos. Use a detector that "
                "computes its maps."
            )
        images = image_store["images"]
        image_count, size = images.shape[:2]
        start = image_count * shard_index // shard_count
        stop = image_count * (shard_index + 1) // shard_count
        if map_directory:
            map_paths = find_maps(map_directory, image_store["paths"].asstr()[:])
            batches = read_maps(map_paths, range(start, stop), size)
        else:
            version, fingerprint = STAGE_VERSIONS["detect"], image_store.attrs["fingerprint"]
            cache_key = [version, metadata, fingerprint, shard_index, shard_count]
            if "weights" in metadata:
                # A learned detector's maps depend on the device and the precision. The import is
                # deferred because it loads torch, which other detectors do not need.
                from salprep.runtime.device import get_precision_key

                cache_key.append(get_precision_key())
            checkpoint_path = get_checkpoint_path(output_path, cache_key)
            detect_batch = load_detector(detector_name, settings)
            batches = _detect_with_checkpoint(
                detect_batch, images, range(start, stop), checkpoint_path
            )
        with create_store(output_path, "shard", metadata, image_store) as shard:
            shard.attrs["first_row"] = start
            masks = shard.create_dataset("masks", (stop - start, size, size), np.uint8)
            write_batches(masks, batches, detector_name)
    remove_checkpoints(output_path)
