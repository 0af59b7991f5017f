"""A custom detector whose saliency maps are read from a directory of precomputed maps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from salprep.errors import InputError
from salprep.io.batches import read_batches
from salprep.io.file_names import get_stem
from salprep.io.listing import check_unique_stems, index_images_by_stem
from salprep.io.masks import create_map_reader
from salprep.io.path_summaries import format_path_list
from salprep.io.transforms import resize_image

_BATCH_SIZE = 256


def find_maps(map_directory: Path, image_paths: Sequence[str]) -> list[Path]:
    """Find the saliency map of each image.

    A map has the same relative path as its image, with any suffix. If the image's file name is
    unique in the dataset, the map may instead be at the top level of `map_directory`.

    Args:
        map_directory: The directory that contains the maps.
        image_paths: The paths of the images, relative to the dataset's directory.

    Returns:
        The path of each image's map, in the order of `image_paths`.

    Raises:
        InputError: Two image paths differ only in their suffix, or an image has no map.
    """
    maps_by_stem = index_images_by_stem(map_directory)
    check_unique_stems(image_paths)
    stems = [get_stem(image_path) for image_path in image_paths]
    base_names = [stem.rpartition("/")[2] for stem in stems]
    base_name_counts = Counter(base_names)
    map_paths, images_without_map = [], []
    for image_path, stem, base_name in zip(image_paths, stems, base_names, strict=True):
        if stem in maps_by_stem:
            map_paths.append(maps_by_stem[stem])
        elif base_name in maps_by_stem and base_name_counts[base_name] == 1:
            map_paths.append(maps_by_stem[base_name])
        else:
            images_without_map.append(image_path)

    if images_without_map:
        unused_maps = sorted(map(str, set(maps_by_stem.values()) - set(map_paths)))
        unused_maps_section = (
            f"\nThese maps match no image:{format_path_list(unused_maps)}" if unused_maps else ""
        )
        raise InputError(
            f"Expected {map_directory} to contain a saliency map for each image, at the "
            "same relative path as the image. If an image's file name is unique in the dataset, "
            "its map may instead be at the top level of that directory. Maps are missing for "
            f"{len(images_without_map)} of {len(image_paths)} images:"
            f"{format_path_list(images_without_map)}{unused_maps_section}"
        )
    return map_paths


def read_maps(map_paths: Sequence[Path], indices: range, size: int) -> Iterator[list[np.ndarray]]:
    """Read the saliency maps at `indices`, and resize each map to `size` × `size` pixels.

    Args:
        map_paths: The maps of the whole dataset, so that every shard infers the same value range.
        indices: The indices in `map_paths` of the maps to read.
        size: The side length of the resized maps, in pixels.

    Yields:
        Batches of (size, size) uint8 maps.

    Raises:
        InputError: A map is unreadable or ambiguous, or all maps at `indices` are empty. The error
            for empty maps is raised after the last batch has been yielded.
    """
    read_map = create_map_reader(map_paths)

    def read_resized_map(index: int) -> np.ndarray:
        return resize_image(read_map(map_paths[index]), size, size)

    has_salient_pixels = False
    for batch in read_batches(indices, read_resized_map, _BATCH_SIZE):
        has_salient_pixels = has_salient_pixels or bool(np.any(batch))
        yield batch
    if indices and not has_salient_pixels:
        raise InputError(
            f"Expected saliency maps with salient pixels, but all {len(indices)} maps from "
            f"{map_paths[indices[0]]} onwards are 0 everywhere. If the maps had a scale of 0 to 1, "
            "multiply their values by 255 before saving them as integers."
        )
