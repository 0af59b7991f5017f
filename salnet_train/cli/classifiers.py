"""The subcommands that write a classifier's file: `fit` and `update`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salnet_train.cli.prediction import Detector, InputSize, Model, UnlabelledPath
from salprep.cli import DetectorSettings, Overwrite, SkipBadImages
from salprep.errors import InputError


def fit_classifier(
    examples_directory: Annotated[
        Path,
        Argument(metavar="EXAMPLES", help="A directory of labelled examples, as <class>/<photo>."),
    ],
    output_path: Annotated[
        Path, Option("--out", dir_okay=False, help="The file to write, such as shop.salnet.")
    ],
    model: Model = None,
    detector: Detector = None,
    settings: DetectorSettings = "",
    size: InputSize = None,
    unlabelled_path: UnlabelledPath = None,
    skip_bad_images: SkipBadImages = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit a classifier to a few examples of each class, and save it as one file."""
    from salnet_train.prediction.classifier_sources import ExampleDirectory
    from salnet_train.prediction.file_commands import fit_classifier_file
    from salprep.runtime.device import configure_process
    from salprep.runtime.settings import parse_settings

    configure_process()
    source = ExampleDirectory(
        examples_directory, unlabelled_path, model, detector, parse_settings(settings), size
    )
    fit_classifier_file(source, output_path, skip_bad_images, overwrite)


def update_classifier(
    classifier_path: Annotated[
        Path, Argument(metavar="CLASSIFIER", help="The file that `salnet fit` wrote.")
    ],
    corrections_paths: Annotated[
        list[Path] | None,
        Option(
            "--corrections",
            metavar="FILE.csv",
            help="A CSV file from the gallery, an edited labels.csv, or a CSV file with the "
            "columns `path` and `label`. If several files list a photo, the last file applies.",
        ),
    ] = None,
    examples_directories: Annotated[
        list[Path] | None,
        Option(
            "--add",
            metavar="EXAMPLES",
            help="A directory of more examples or classes, as <class>/<photo>.",
        ),
    ] = None,
    removed_names: Annotated[
        list[str] | None, Option("--remove", metavar="CLASS", help="A class to remove.")
    ] = None,
    model: Annotated[
        str | None, Option(help="The new location of the model, if its directory has moved.")
    ] = None,
    settings: DetectorSettings = "",
    skip_bad_images: SkipBadImages = False,
    overwrite: Annotated[
        bool,
        Option(
            "--overwrite",
            help="Also remove a class that has corrections, and replace a list of skipped images "
            "that this command did not write.",
        ),
    ] = False,
) -> None:
    """Add corrections or examples to a saved classifier, or remove classes.

    You can repeat and combine --corrections, --add and --remove.
    """
    if not (corrections_paths or examples_directories or removed_names):
        raise InputError("Expected at least one of --corrections, --add and --remove.")

    from salnet_train.prediction.file_commands import update_classifier_file
    from salprep.runtime.device import configure_process
    from salprep.runtime.settings import parse_settings

    configure_process()
    update_classifier_file(
        classifier_path,
        corrections_paths or [],
        examples_directories or [],
        removed_names or [],
        model=model,
        settings=parse_settings(settings),
        skip_bad_images=skip_bad_images,
        overwrite=overwrite,
    )
