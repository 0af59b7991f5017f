"""The commands that run or export a detector: `detect`, `cutout`, `shard` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salprep.cli.parameters import DetectorSettings, ImageStore, Overwrite, SkipBadImages
from salprep.cli.process import configure_process_for_detector
from salprep.io.overwrite import protect_outputs

DetectorName = Annotated[
    str,
    Argument(
        metavar="DETECTOR",
        help="A built-in detector, such as rbd, mnl or rfcn, or a name for a custom detector that "
        "--settings defines.",
    ),
]
ImageDirectory = Annotated[
    Path, Argument(metavar="IMAGES", help="The directory of images, searched recursively.")
]
PngDirectory = Annotated[
    Path, Argument(metavar="OUT", file_okay=False, help="The directory for the PNG files.")
]


def detect_images(
    detector_name: DetectorName,
    image_directory: ImageDirectory,
    output_directory: PngDirectory,
    settings: DetectorSettings = "",
    skip_bad_images: SkipBadImages = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a saliency map for each image in a directory.

    Each map is a PNG file in OUT, with the same size and relative path as its image.
    """
    from salprep.runtime.settings import parse_settings
    from salprep.stages.directory_detection import detect_directory

    configure_process_for_detector(detector_name)
    detect_directory(
        detector_name,
        image_directory,
        output_directory,
        parse_settings(settings),
        skip_bad_images,
        overwrite,
    )


def write_cutouts(
    detector_name: DetectorName,
    image_directory: ImageDirectory,
    output_directory: PngDirectory,
    settings: DetectorSettings = "",
    skip_bad_images: SkipBadImages = False,
    overwrite: Overwrite = False,
) -> None:
    """Remove the background of each image in a directory.

    Each cutout is a transparent PNG file in OUT, with the same size and relative path as its image.
    """
    from salprep.runtime.settings import parse_settings
    from salprep.stages.directory_detection import CUTOUTS, detect_directory

    configure_process_for_detector(detector_name)
    detect_directory(
        detector_name,
        image_directory,
        output_directory,
        parse_settings(settings),
        skip_bad_images,
        overwrite,
        output_kind=CUTOUTS,
    )


def detect_store_shard(
    detector_name: DetectorName,
    image_store_path: ImageStore,
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The shard (HDF5) to write.")
    ],
    index: Annotated[int, Option(min=0, help="The index of this shard, from 0.")] = 0,
    count: Annotated[int, Option(min=1, help="The total number of shards.")] = 1,
    settings: DetectorSettings = "",
    overwrite: Overwrite = False,
) -> None:
    """Run a detector on one shard of an image store."""
    from salprep.runtime.settings import parse_settings
    from salprep.stages.detection import detect_shard, list_detector_inputs

    detector_settings = parse_settings(settings)
    input_paths = [
        image_store_path,
        *list_detector_inputs(detector_name, detector_settings, output_path),
    ]
    with protect_outputs("salprep shard", [output_path], input_paths, overwrite):
        configure_process_for_detector(detector_name)
        detect_shard(detector_name, image_store_path, output_path, index, count, detector_settings)


def export_network(
    detector_name: Annotated[
        str, Argument(metavar="DETECTOR", help="A learned detector, such as mnl or rfcn.")
    ],
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The .onnx file to write.")
    ],
    settings: DetectorSettings = "",
    size: Annotated[
        int | None,
        Option(
            help="The side length of the model's input, in pixels. [default: 224 for the bundled "
            "weights, otherwise the --size of `salprep train`]"
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Export a detector's network as an ONNX model."""
    from salprep.detectors.learned.export import export_detector
    from salprep.learning.onnx_export import get_external_data_path
    from salprep.runtime.settings import parse_settings
    from salprep.stages.detection import list_detector_inputs

    detector_settings = parse_settings(settings)
    output_paths = [output_path, get_external_data_path(output_path)]
    input_paths = list_detector_inputs(detector_name, detector_settings, output_path)
    with protect_outputs("salprep export", output_paths, input_paths, overwrite):
        export_detector(detector_name, output_path, detector_settings, size)
