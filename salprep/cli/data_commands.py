"""The commands that create datasets and stores: `demo`, `ingest`, `crop`, `dilate`, `composite`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salprep.cli.parameters import DetectorSettings, ImageStore, Overwrite, SkipBadImages
from salprep.cli.process import configure_process_for_detector
from salprep.errors import InputError
from salprep.io.output_paths import find_dataset_inputs
from salprep.io.overwrite import protect_outputs
from salprep.limits import MAX_IMAGE_SIZE

SaliencyStore = Annotated[
    Path, Argument(metavar="SALIENCY", help="The saliency store that `salprep crop` wrote.")
]


def generate_demo(
    output_directory: Annotated[
        Path, Argument(metavar="OUT", file_okay=False, help="The directory for the dataset.")
    ],
    images_per_class: Annotated[
        int, Option("--images", min=1, help="The number of images in each class.")
    ] = 40,
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Generate the synthetic demo dataset.

    The class of each image depends only on the foreground object. The background is a distractor.
    """
    from salprep.datasets.demo import generate_demo_dataset, list_demo_entries

    output_paths = [output_directory / entry.path for entry in list_demo_entries(images_per_class)]
    with protect_outputs(
        "salprep demo", output_paths, [], overwrite, record_directory=output_directory
    ):
        generate_demo_dataset(output_directory, images_per_class, seed)


def ingest_images(
    dataset_directory: Annotated[
        Path, Argument(metavar="DIRECTORY", help="The directory that contains the dataset.")
    ],
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The image store (HDF5) to write.")
    ],
    size: Annotated[
        int,
        Option(min=16, max=MAX_IMAGE_SIZE, help="The side length of the stored images, in pixels."),
    ] = 84,
    name: Annotated[str, Option(help="The dataset's name. [default: the name of DIRECTORY]")] = "",
    split_file: Annotated[
        Path | None,
        Option(
            help="The CSV file that records the split of each class, for a dataset of class "
            "directories. [default: a file in the same directory as OUT]"
        ),
    ] = None,
    skip_bad_images: SkipBadImages = False,
    stamp: Annotated[
        str,
        Option(
            help="Text to save in the store. The workflow compares this text between runs to "
            "detect changes to the dataset."
        ),
    ] = "",
    object_detector: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Crop each photo around the object that this detector finds, before the photo is "
            "resized. [default: no cropping]",
        ),
    ] = "",
    settings: DetectorSettings = "",
    overwrite: Overwrite = False,
) -> None:
    """Decode a dataset into an image store.

    DIRECTORY may contain one subdirectory per class, one subdirectory per split, or a download of
    miniImageNet.
    """
    from salprep.datasets.split_file import get_split_file_path
    from salprep.io.image_validation import get_skipped_report_path
    from salprep.stages.ingest import ingest_dataset

    if settings and not object_detector:
        raise InputError("--settings configures a detector, so it requires --object-detector.")
    name = name or dataset_directory.resolve().name
    split_file = split_file or get_split_file_path(output_path, name)
    output_paths = [output_path, get_skipped_report_path(output_path)]
    input_paths = [split_file, *find_dataset_inputs(output_path, [dataset_directory])]
    cropper = None
    if object_detector:
        from salprep.runtime.settings import parse_settings
        from salprep.stages.detection import list_detector_inputs
        from salprep.stages.framing import ObjectCropper

        detector_settings = parse_settings(settings)
        input_paths += list_detector_inputs(object_detector, detector_settings, output_path)
        configure_process_for_detector(object_detector)
        cropper = ObjectCropper(object_detector, detector_settings)
    with protect_outputs("salprep ingest", output_paths, input_paths, overwrite):
        summary_lines = ingest_dataset(
            dataset_directory, output_path, size, name, split_file, skip_bad_images, stamp, cropper
        )
    for line in summary_lines:
        print(line)


def crop_images(
    image_store_path: ImageStore,
    shard_paths: Annotated[
        list[Path],
        Argument(metavar="SHARDS", help="All shards that `salprep shard` wrote for a detector."),
    ],
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The saliency store (HDF5) to write.")
    ],
    overwrite: Overwrite = False,
) -> None:
    """Merge a detector's shards into a saliency store.

    The store holds the mask, the foreground and the background of each image.
    """
    from salprep.stages.crops import write_crops

    with protect_outputs(
        "salprep crop", [output_path], [image_store_path, *shard_paths], overwrite
    ):
        write_crops(image_store_path, shard_paths, output_path)


def dilate_masks(
    saliency_store_path: SaliencyStore,
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The dilated store (HDF5) to write.")
    ],
    radius: Annotated[
        float,
        Option(
            min=0, max=0.5, help="The dilation radius, as a fraction of the image's side length."
        ),
    ],
    overwrite: Overwrite = False,
) -> None:
    """Dilate the masks of a saliency store."""
    from salprep.stages.dilation import dilate_store

    with protect_outputs("salprep dilate", [output_path], [saliency_store_path], overwrite):
        dilate_store(saliency_store_path, output_path, radius)


def composite_images(
    saliency_store_path: SaliencyStore,
    output_path: Annotated[
        Path, Argument(metavar="OUT", dir_okay=False, help="The image store (HDF5) to write.")
    ],
    seed: Annotated[int, Option(min=0, help="The random seed that selects the backgrounds.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Paste each validation and test object onto another class's background.

    Run a detector on the new store, and pass the result to `salnet evaluate` as --query-store.
    """
    from salprep.stages.composites import write_composites

    with protect_outputs("salprep composite", [output_path], [saliency_store_path], overwrite):
        write_composites(saliency_store_path, output_path, seed)
