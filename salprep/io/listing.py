"""Listing the images in a directory, and matching them to masks by name. No image is opened."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from salprep.errors import InputError
from salprep.io.directories import walk_files
from salprep.io.file_names import (
    IMAGE_SUFFIXES,
    get_stem,
    has_image_suffix,
)
from salprep.io.path_summaries import (
    format_count,
    format_examples,
    format_path_list,
    format_suffix_counts,
    list_conversion_advice,
)

_CLASHING_NAMES_MESSAGE = (
    "These files differ only in their suffix, so they would share one saliency map or mask. Rename "
    "them, or move the files of one type to another directory:"
)


def describe_skipped_files(directory: Path) -> list[str]:
    """Return messages that count the non-image files under `directory`, one for each suffix."""
    suffix_counts = Counter(
        Path(relative_path).suffix
        for relative_path in walk_files(directory)
        if not has_image_suffix(relative_path)
    )
    messages = []
    for suffix, file_count in suffix_counts.items():
        count_phrase = format_count(file_count, "non-image file", "non-image files")
        suffix_description = f"the suffix '{suffix}'" if suffix else "no suffix"
        messages.append(f"Skipped {count_phrase} with {suffix_description} in {directory}.")
    return messages


def walk_images(directory: Path, layout_hint: str = "") -> Iterator[str]:
    """Return an iterator over the sorted relative paths of all images under `directory`.

    Args:
        directory: The directory to search recursively.
        layout_hint: A sentence that describes the expected layout, for the error message.

    Raises:
        InputError: `directory` is not a directory, or contains no images.
    """
    relative_paths = filter(has_image_suffix, walk_files(directory))
    first_path = next(relative_paths, None)
    if first_path is None:
        raise InputError(f"{_describe_directory_without_images(directory)} {layout_hint}".strip())
    return chain([first_path], relative_paths)


def _describe_directory_without_images(directory: Path) -> str:
    """Return sentences that say which files `directory` contains, and how to obtain images."""
    relative_paths = list(walk_files(directory))
    if not relative_paths:
        return f"{directory} contains no images and no other visible files. Check the path."
    advice = list_conversion_advice(relative_paths) or [
        f"An image needs one of these suffixes: {', '.join(sorted(IMAGE_SUFFIXES))}."
    ]
    return (
        f"{directory} contains no images, only {format_suffix_counts(relative_paths)} "
        f"({format_examples(relative_paths)}). {' '.join(advice)}"
    )


def list_images(directory: Path) -> list[str]:
    """Return the relative paths that `walk_images` yields for `directory`, as a list."""
    return list(walk_images(directory))


def check_unique_stems(paths: Sequence[str]) -> None:
    """Raise an InputError that lists the image `paths` that differ only in their suffix, if any."""
    stems = list(map(get_stem, paths))
    stem_counts = Counter(stems)
    if len(stem_counts) < len(paths):
        clashing_paths = [
            path for path, stem in zip(paths, stems, strict=True) if stem_counts[stem] > 1
        ]
        raise InputError(_CLASHING_NAMES_MESSAGE + format_path_list(clashing_paths))


def index_images_by_stem(directory: Path) -> dict[str, Path]:
    """Return the path of each image under `directory`, keyed by relative path without suffix.

    An image has the same key as its saliency map and its mask, which are in other directories.

    Raises:
        InputError: There are no images, or several images have the same key.
    """
    relative_paths = list_images(directory)
    path_by_stem = {get_stem(path): directory / path for path in relative_paths}
    if len(path_by_stem) < len(relative_paths):
        check_unique_stems([f"{directory}/{path}" for path in relative_paths])
    return path_by_stem


def pair_with_masks(image_directory: Path, mask_directory: Path) -> list[tuple[Path, Path]]:
    """Pair each image in `image_directory` with the mask of the same stem in `mask_directory`.

    Returns:
        A list of (image path, mask path), sorted by image.

    Raises:
        InputError: An image has no mask, or a mask has no image.
    """
    image_paths = index_images_by_stem(image_directory)
    mask_paths = index_images_by_stem(mask_directory)
    if image_paths.keys() != mask_paths.keys():
        lines = [
            f"{image_directory} and {mask_directory} must contain the same file names, apart from "
            "suffixes. Rename or remove the unpaired files."
        ]
        for directory, path_by_stem, other_stems in (
            (image_directory, image_paths, mask_paths.keys()),
            (mask_directory, mask_paths, image_paths.keys()),
        ):
            unpaired_paths = [
                str(path) for stem, path in path_by_stem.items() if stem not in other_stems
            ]
            if unpaired_paths:
                lines.append(
                    f"Unpaired in {directory} ({len(unpaired_paths):,} of {len(path_by_stem):,}):"
                    f"{format_path_list(unpaired_paths)}"
                )
        raise InputError("\n".join(lines))
    return [(image_path, mask_paths[stem]) for stem, image_path in image_paths.items()]
