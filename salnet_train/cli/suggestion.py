"""The subcommand `suggest`, which selects the photos to label first."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salnet_train.cli.prediction import Detector, InputSize, Model
from salprep.cli import DetectorSettings, Overwrite, SkipBadImages


def suggest_photos(
    photo_directory: Annotated[Path, Argument(help="A directory of photos without labels.")],
    output_directory: Annotated[
        Path, Option("--out", file_okay=False, help="The directory to copy the selection to.")
    ],
    count: Annotated[
        int, Option(min=1, help="The number of photos to select. Allow about three for each class.")
    ] = 60,
    model: Model = None,
    detector: Detector = None,
    settings: DetectorSettings = "",
    size: InputSize = None,
    skip_bad_images: SkipBadImages = False,
    overwrite: Overwrite = False,
) -> None:
    """Select typical and varied photos to label first, and copy them to a directory."""
    from salnet_train.prediction.loading import DEFAULT_MODEL
    from salnet_train.prediction.suggestion import write_suggestions
    from salprep.runtime.device import configure_process
    from salprep.runtime.settings import parse_settings

    configure_process()
    write_suggestions(
        photo_directory,
        output_directory,
        count,
        skip_bad_images,
        overwrite,
        model=model or DEFAULT_MODEL,
        detector=detector,
        settings=parse_settings(settings),
        size=size,
    )
