"""Declarations of the arguments and options that several command modules share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ImageStore = Annotated[
    Path, Argument(metavar="IMAGES", help="The image store that `salprep ingest` wrote.")
]
DetectorSettings = Annotated[
    str,
    Option(help="The detector's settings as a YAML mapping, such as '{weights: my.safetensors}'."),
]
SkipBadImages = Annotated[
    bool,
    Option("--skip-bad-images", help="Skip and list unreadable images instead of failing."),
]
KeepCheckpoint = Annotated[
    bool,
    Option(
        "--keep-checkpoint",
        help="Keep the final checkpoint, so that repeating the command does not train again.",
    ),
]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Also replace output files that this command did not write, or that were edited.",
    ),
]
