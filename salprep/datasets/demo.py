"""A synthetic dataset in which only the foreground object identifies the class.

A class is a (colour, pattern) pair, which fills the object. The background has the pattern and a
desaturated colour of another class, so the background misleads a model that ignores saliency.
"""

import colorsys
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from salprep.datasets.entries import Entry
from salprep.errors import InputError
from salprep.io.file_names import is_ignored_file
from salprep.io.images import write_image

_IMAGE_SIZE = 64
_HUE_DEGREES = {
    "red": 0, "orange": 30, "yellow": 58, "green": 115,
    "cyan": 180, "blue": 225, "violet": 272, "pink": 318,
}  # fmt: skip
_PATTERNS = ("plain", "striped", "barred", "chequered", "dotted")
CLASSES = list(product(_HUE_DEGREES, _PATTERNS))
# Classes are assigned to these splits in rotation. Validation and test classes are then new
# combinations of colours and patterns that also occur in training.
_SPLIT_CYCLE = ("train", "test", "train", "val", "train", "train", "test", "train", "val")
_OBJECT_VERTEX_COUNT = 9


def _generate_texture(class_index: int, saturation: float, rng: np.random.Generator) -> np.ndarray:
    """Return a (64, 64, 3) RGB image in [0, 1] with the colour and pattern `CLASSES[class_index]`.

    `saturation`, from 0 to 1, sets both the saturation of the colour and the pattern's contrast.
    """
    color, pattern = CLASSES[class_index]
    period = rng.uniform(8, 11)
    phases = rng.random((2, 1, 1))
    coordinates = np.mgrid[:_IMAGE_SIZE, :_IMAGE_SIZE]
    y_wave, x_wave = np.sin(2 * np.pi * (coordinates / period + phases))
    is_dark = {
        "plain": np.zeros_like(y_wave, bool),
        "striped": y_wave > 0.3,
        "barred": x_wave > 0.3,
        "chequered": y_wave * x_wave > 0,
        "dotted": y_wave + x_wave > 1,
    }[pattern]
    hue = (_HUE_DEGREES[color] + rng.normal(0, 6)) % 360 / 360
    brightness = rng.uniform(0.75, 1)
    rgb = colorsys.hsv_to_rgb(hue, saturation, brightness)
    return (1 - 0.4 * saturation * is_dark[..., None]) * rgb


def _generate_object_mask(rng: np.random.Generator) -> np.ndarray:
    """Return a (64, 64, 1) mask in [0, 1] of a random polygon near the image's centre."""
    angles = np.linspace(0, 2 * np.pi, _OBJECT_VERTEX_COUNT, endpoint=False) + rng.random()
    base_radius = _IMAGE_SIZE * rng.uniform(0.24, 0.32)
    radii = base_radius * rng.uniform(0.8, 1.15, _OBJECT_VERTEX_COUNT)
    center = _IMAGE_SIZE * rng.uniform(0.42, 0.58, (2, 1))
    vertices = radii * [np.cos(angles), np.sin(angles)] + center
    mask = np.zeros((_IMAGE_SIZE, _IMAGE_SIZE), np.uint8)
    cv2.fillPoly(mask, [vertices.T.round().astype(np.int32)], (255,), cv2.LINE_AA)
    return mask[..., None] / 255


def generate_demo_image(
    class_index: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Generate one image of a class.

    Args:
        class_index: An index into `CLASSES`.
        rng: The source of randomness.

    Returns:
        The (64, 64, 3) uint8 RGB image, and its object's (64, 64) float mask in [0, 1].
    """
    background_class_index = (class_index + int(rng.integers(1, len(CLASSES)))) % len(CLASSES)
    foreground = _generate_texture(class_index, saturation=rng.uniform(0.8, 1), rng=rng)
    background = _generate_texture(
        background_class_index, saturation=rng.uniform(0.25, 0.5), rng=rng
    )
    background *= rng.uniform(0.5, 0.9)
    mask = _generate_object_mask(rng)
    noise = rng.normal(0, 0.02, foreground.shape)
    image = mask * foreground + (1 - mask) * background + noise
    return (image.clip(0, 1) * 255).astype(np.uint8), mask[..., 0]


def list_demo_entries(images_per_class: int = 40) -> list[Entry]:
    """List `images_per_class` entries for each class in `CLASSES`, without generating images."""
    entries = []
    for class_index, (color, pattern) in enumerate(CLASSES):
        split = _SPLIT_CYCLE[class_index % len(_SPLIT_CYCLE)]
        label = f"{pattern}_{color}"
        for image_index in range(images_per_class):
            entries.append(Entry(split, label, f"{split}/{label}/{image_index:03}.png"))
    return entries


def generate_demo_dataset(
    output_directory: Path, images_per_class: int = 40, seed: int = 0
) -> None:
    """Write the demo dataset as {train,val,test}/<class>/<image>.

    Args:
        output_directory: A directory that is missing, is empty or has an earlier demo dataset.
        images_per_class: The number of images in each class.
        seed: The random seed.

    Raises:
        InputError: If `output_directory` has visible files that the demo would not replace.
    """
    entries = list_demo_entries(images_per_class)
    # Each path is an image, or one of the image's parent directories.
    demo_paths = {
        path for entry in entries for path in (Path(entry.path), *Path(entry.path).parents)
    }
    for path in output_directory.rglob("[!.]*"):
        relative_path = path.relative_to(output_directory)
        if relative_path not in demo_paths and not any(map(is_ignored_file, relative_path.parts)):
            raise InputError(
                f"{output_directory} contains {relative_path}, which is not part of this demo "
                "dataset. Choose a new or empty directory, so that the demo images are not mixed "
                "with other files."
            )
    rng = np.random.default_rng(seed)
    for entry_index, entry in enumerate(entries):
        image, _ = generate_demo_image(entry_index // images_per_class, rng)
        write_image(output_directory / entry.path, image)
