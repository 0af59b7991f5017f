"""The subcommand `export`, which writes a fitted classifier or a few-shot model as an ONNX file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from salnet_train.runs.files import list_run_files
from salprep.cli import DetectorSettings, Overwrite
from salprep.errors import InputError
from salprep.io.overwrite import protect_outputs

_DEFAULT_WAY = 5
_DEFAULT_SHOT = 1


def export_onnx(
    source: Annotated[
        str,
        Argument(
            help="A classifier file from `salnet fit`, or a model that `salnet predict` accepts."
        ),
    ],
    output_path: Annotated[Path, Argument(dir_okay=False, help="The ONNX file to write.")],
    way: Annotated[
        int | None,
        Option(min=2, help=f"For a model: the number of classes. [default: {_DEFAULT_WAY}]"),
    ] = None,
    shot: Annotated[
        int | None,
        Option(min=1, help=f"For a model: the examples per class. [default: {_DEFAULT_SHOT}]"),
    ] = None,
    model: Annotated[
        str | None, Option(help="For a classifier: the new location of its model, if it has moved.")
    ] = None,
    settings: DetectorSettings = "",
    overwrite: Overwrite = False,
) -> None:
    """Export a fitted classifier to ONNX, or a model for a fixed way and shot."""
    is_classifier = Path(source).is_file() or Path(source).suffix == ".salnet"
    if is_classifier and (way or shot):
        raise InputError(
            f"{source} is a classifier, so its classes and examples are fixed. "
            "Omit --way and --shot."
        )
    if not is_classifier and (model or settings):
        raise InputError(
            f"--model and --settings apply only to a classifier file, but {source} is not a file. "
            "Omit both options."
        )

    from salnet_train.prediction.export import export_model
    from salnet_train.prediction.export_classifier import export_classifier
    from salprep.learning.onnx_export import get_external_data_path
    from salprep.runtime.device import configure_process
    from salprep.runtime.settings import parse_settings

    output_paths = [output_path, get_external_data_path(output_path)]
    input_paths = [Path(source)] if is_classifier else list_run_files(Path(source))
    with protect_outputs("salnet export", output_paths, input_paths, overwrite):
        configure_process()
        if is_classifier:
            export_classifier(Path(source), output_path, model, parse_settings(settings) or None)
        else:
            export_model(source, output_path, way or _DEFAULT_WAY, shot or _DEFAULT_SHOT)
