"""Arguments and options that several subcommands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salnet_train.config.protocol import PROTOCOLS, ProtocolName

StoreArgument = Annotated[
    Path,
    Argument(help="A saliency store. A method that uses no masks also accepts an image store."),
]
ProtocolOption = Annotated[
    ProtocolName, Option(metavar="NAME", help=f"The protocol: {', '.join(PROTOCOLS)}.")
]
DilatedStoresOption = Annotated[
    list[Path] | None,
    Option("--dilated", help="A dilated store. Repeat the option for each radius."),
]
