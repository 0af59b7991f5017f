"""Regenerate the figures in docs/images/ with SalNet's public API and commands.

The inputs are the generated demo dataset and three photos from scikit-image, all of which may be
distributed. docs/development.md credits the photos.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import skimage.data
from matplotlib.figure import Figure, FigureBase
from PIL import Image

import salnet

OUTPUT_DIRECTORY = Path(__file__).parent / "images"
DETECTORS = ("rbd", "mnl", "rfcn")
DILATION_RADII = (0.04, 0.08)  # The defaults of the `radii` setting.
CLASS_COUNT = 5

CaptionedImage = tuple[str, np.ndarray]


def plot_image_row(figure: FigureBase, images: Sequence[CaptionedImage], title: str = "") -> None:
    """Plot `images` side by side on `figure`, each above its caption, under the heading `title`."""
    if title:
        figure.suptitle(title, x=0.005, horizontalalignment="left", fontweight="bold")
    for axes, (caption, pixels) in zip(figure.subplots(1, len(images)), images, strict=True):
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, interpolation="lanczos")
        axes.set(xlabel=caption, xticks=[], yticks=[])


def save_figure(figure: Figure, file_name: str) -> None:
    """Write `figure` to the JPEG file `file_name` in OUTPUT_DIRECTORY."""
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    figure.savefig(OUTPUT_DIRECTORY / file_name, dpi=100, pil_kwargs={"quality": 88})


def apply_mask(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Multiply the uint8 RGB `photo` by the (height, width) uint8 `mask`, in which 255 means 1."""
    return (photo * (mask[..., None] / 255)).round().astype(np.uint8)


def separate_photo(photo: np.ndarray, saliency_map: np.ndarray) -> list[CaptionedImage]:
    """Return four captioned images: `photo`, `saliency_map`, the foreground and the background."""
    foreground = apply_mask(photo, saliency_map)
    return [
        ("photo", photo),
        ("saliency map", saliency_map),
        ("foreground", foreground),
        ("background", photo - foreground),
    ]


def read_image(path: Path) -> np.ndarray:
    """Return the pixels of the image file at `path`."""
    with Image.open(path) as image:
        return np.asarray(image)


def classify_demo_images(run_directory: Path) -> tuple[list[CaptionedImage], list[CaptionedImage]]:
    """Label one demo image from each of CLASS_COUNT test classes, given one example per class.

    Args:
        run_directory: The directory of a model that was trained on the demo's training classes.

    Returns:
        The examples, captioned with their class, and the queries, captioned with their prediction.
    """
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "salprep", "demo", directory, "--images", "2"]
        subprocess.run(command, check=True)
        class_directories = sorted(Path(directory, "test").iterdir())[:CLASS_COUNT]
        examples = [(path.name, read_image(path / "000.png")) for path in class_directories]
        queries = [read_image(path / "001.png") for path in class_directories]
    classifier = salnet.Classifier({label: [image] for label, image in examples}, run_directory)
    captions = [
        prediction.label if prediction.label == label else f"{prediction.label}\n(wrong)"
        for (label, _), prediction in zip(examples, classifier.predict(queries), strict=True)
    ]
    return examples, list(zip(captions, queries, strict=True))


def write_overview_figure(photo: np.ndarray, saliency_map: np.ndarray, run_directory: Path) -> None:
    """Write overview.jpg, the README's figure.

    The top row separates `photo` with `saliency_map`. The bottom row shows demo images, labelled by
    the model in `run_directory`.
    """
    examples, queries = classify_demo_images(run_directory)
    figure = Figure((9, 3.85), layout="constrained")
    top_panel, bottom_panel = figure.subfigures(2, 1, squeeze=False, height_ratios=(6, 5)).flat
    separated_images = separate_photo(photo, saliency_map)
    plot_image_row(top_panel, separated_images, "SalNet separates the object from its scene")
    example_panel, query_panel = bottom_panel.subfigures(1, 2, wspace=0.06)
    plot_image_row(example_panel, examples, "Given one example of each class...")
    plot_image_row(query_panel, queries, "...it labels new images")
    for axes in (*example_panel.axes, *query_panel.axes):
        # A class name such as "striped_red" is too wide for one line.
        axes.set_xlabel(axes.get_xlabel().replace("_", "\n"))
        axes.set_anchor("N")  # Aligns the images at the top, whatever their captions' heights.
    save_figure(figure, "overview.jpg")


def write_dilation_figure(photo: np.ndarray, saliency_map: np.ndarray) -> None:
    """Write dilation.jpg: the background of `photo`, undilated and at each of DILATION_RADII."""
    images = [("photo", photo), ("background", apply_mask(photo, 255 - saliency_map))]
    for radius in DILATION_RADII:
        dilated_mask = salnet.dilate(saliency_map, radius)
        images.append((f"dilation radius {radius}", apply_mask(photo, 255 - dilated_mask)))
    figure = Figure((9, 1.8), layout="constrained")
    plot_image_row(figure, images)
    save_figure(figure, "dilation.jpg")


def write_detectors_figure(photos: Sequence[np.ndarray]) -> None:
    """Write detectors.jpg: one row for each of `photos`, with the map from each of DETECTORS."""
    maps_by_detector = {detector: salnet.detect(photos, detector) for detector in DETECTORS}
    figure = Figure((9, 1.75 * len(photos)), layout="constrained")
    for photo_index, panel in enumerate(figure.subfigures(len(photos), 1, squeeze=False).flat):
        captioned_maps = [(name, maps_by_detector[name][photo_index]) for name in DETECTORS]
        plot_image_row(panel, [("photo", photos[photo_index]), *captioned_maps])
    save_figure(figure, "detectors.jpg")


def main() -> None:
    """Write every figure to OUTPUT_DIRECTORY."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directory", type=Path, help="a 1-shot run on the demo dataset")
    arguments = parser.parse_args()
    coffee = skimage.data.coffee()
    (saliency_map,) = salnet.detect([coffee], "rfcn")
    write_overview_figure(coffee, saliency_map, arguments.run_directory)
    write_dilation_figure(coffee, saliency_map)
    write_detectors_figure([coffee, skimage.data.rocket(), skimage.data.cat()])


if __name__ == "__main__":
    main()
