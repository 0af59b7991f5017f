"""Detection on a directory of images, with one PNG map or cutout for each image."""

import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from salprep.detectors import load_detector
from salprep.errors import InputError
from salprep.io.atomic import write_atomically
from salprep.io.image_validation import (
    filter_readable_paths,
    get_skipped_report_path,
    report_skipped,
    validate_images,
)
from salprep.io.listing import describe_skipped_files, index_images_by_stem
from salprep.io.overwrite import protect_outputs, remove_output
from salprep.runtime.progress import track_progress
from salprep.runtime.threads import map_in_threads
from salprep.stages.cutouts import create_cutout, read_opacity
from salprep.stages.photo_batches import read_photo_batches


class Detection(NamedTuple):
    """An image file, its (height, width, 3) uint8 pixels and its (height, width) uint8 map."""

    image_path: Path
    image: np.ndarray
    saliency_map: np.ndarray


class OutputKind(NamedTuple):
    """The kind of PNG file that a command writes for each image.

    Attributes:
        command: The command's name, under which the overwrite rule records the files.
        plural_name: The noun for the files in messages, such as "maps". Skipped images are listed
            in `<plural_name>.skipped.csv`.
        render_pixels: A function that returns the grey or BGRA pixels of one file.
    """

    command: str
    plural_name: str
    render_pixels: Callable[[Detection], np.ndarray]


def _render_cutout(detection: Detection) -> np.ndarray:
    """Return the cutout of the image in `detection`, in OpenCV's channel order BGRA."""
    opacity = read_opacity(detection.image_path)
    cutout = create_cutout(detection.image, detection.saliency_map, opacity)
    return cv2.cvtColor(cutout, cv2.COLOR_RGBA2BGRA)


MAPS = OutputKind("salprep detect", "maps", lambda detection: detection.saliency_map)
CUTOUTS = OutputKind("salprep cutout", "cutouts", _render_cutout)


def detect_directory(
    detector_name: str,
    image_directory: Path,
    output_directory: Path,
    settings: dict[str, Any] | None = None,
    skip_bad_images: bool = False,
    overwrite: bool = False,
    output_kind: OutputKind = MAPS,
) -> None:
    """Write a full-size PNG saliency map or cutout for each image under a directory.

    Args:
        detector_name: The detector to run.
        image_directory: The directory that is searched recursively for images.
        output_directory: The directory for the PNG files. Each file has its image's relative path,
            with the suffix .png.
        settings: The detector's settings.
        skip_bad_images: Whether to list unreadable images in maps.skipped.csv or
            cutouts.skipped.csv instead of failing.
        overwrite: Whether to also replace edited files, and files that this command did not write.
        output_kind: `MAPS` or `CUTOUTS`.

    Raises:
        InputError: An image cannot be read, `output_directory` is inside `image_directory`, or the
            overwrite rule protects an existing file.
    """
    if output_directory.resolve().is_relative_to(image_directory.resolve()):
        raise InputError(
            f"The output directory {output_directory} must be outside the image directory "
            f"{image_directory}. The {output_kind.plural_name} could overwrite images, or be read "
            "as images later."
        )
    output_path_by_image = {
        image_path: (output_directory / image_path.relative_to(image_directory)).with_suffix(".png")
        for image_path in index_images_by_stem(image_directory).values()
    }
    for message in describe_skipped_files(image_directory):
        print(message, file=sys.stderr)
    report_stem = output_directory / output_kind.plural_name
    with protect_outputs(
        output_kind.command,
        [*output_path_by_image.values(), get_skipped_report_path(report_stem)],
        output_path_by_image.keys(),
        overwrite,
        record_directory=output_directory,
    ):
        errors = _write_outputs(
            detector_name, settings, output_path_by_image, output_kind, skip_bad_images
        )
        report_skipped(report_stem, errors)


def _write_outputs(
    detector_name: str,
    settings: dict[str, Any] | None,
    output_path_by_image: dict[Path, Path],
    output_kind: OutputKind,
    skip_bad_images: bool,
) -> dict[Path, str]:
    """Run a detector on each image in `output_path_by_image`, and write the image's PNG file.

    Returns:
        The error message of each skipped image, keyed by path. Empty unless `skip_bad_images`.
    """

    def write_output(detection: Detection) -> None:
        output_path = output_path_by_image[detection.image_path]
        _write_png(output_path, output_kind.render_pixels(detection))

    detect_batch = load_detector(detector_name, settings)
    with validate_images(list(output_path_by_image), skip_bad_images) as errors:
        image_paths = filter_readable_paths(output_path_by_image, errors)
        remaining_paths = iter(image_paths)
        with track_progress(detector_name, len(image_paths)) as progress:
            for images in read_photo_batches(image_paths):
                batch_paths = islice(remaining_paths, len(images))
                detections = map(Detection, batch_paths, images, detect_batch(images))
                map_in_threads(write_output, detections)
                progress.update(len(images))
    for skipped_path in errors:
        # Any existing output was computed from an earlier version of the skipped file.
        remove_output(output_path_by_image[skipped_path])
    return errors


def _write_png(path: Path, pixels: np.ndarray) -> None:
    """Write the grey or BGRA `pixels` atomically, about twice as fast as `write_image`."""
    is_encoded, png_bytes = cv2.imencode(".png", pixels)
    if not is_encoded:
        raise InputError(
            f"Cannot write {path}: expected at most 1,000,000 pixels on each side, but the image "
            f"has {pixels.shape[1]}×{pixels.shape[0]} pixels. Crop or resize the image."
        )
    with write_atomically(path, fsync=False) as temporary_path:
        temporary_path.write_bytes(png_bytes.data)
