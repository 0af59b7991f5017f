"""Export of torch modules as ONNX graphs."""

import glob
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from salprep.errors import InputError
from salprep.io.atomic import write_atomically
from salprep.io.overwrite import remove_output
from salprep.learning.log_levels import suppress_log_warnings


def get_external_data_path(model_path: Path) -> Path:
    """Return the file beside `model_path` that holds the weights if they exceed 1.5 GB."""
    return model_path.with_name(f"{model_path.name}.data")


def write_onnx(
    module: nn.Module,
    example_inputs: dict[str, Tensor],
    batched_inputs: Sequence[str],
    output_name: str,
    output_path: Path,
) -> None:
    """Export `module` in evaluation mode.

    Args:
        module: The module to export. It must return one tensor.
        example_inputs: An example of each positional input, by its name in the graph.
        batched_inputs: The names of the inputs that share a first dimension of any length.
        output_name: The name of the graph's output.
        output_path: The file to write. Weights over 1.5 GB are written to the separate file
            `get_external_data_path(output_path)`.

    Raises:
        InputError: If `output_path` does not end in .onnx.
    """
    check_onnx_suffix(output_path)
    dynamic_dimensions = {name: ["count"] for name in batched_inputs}
    program = convert_to_onnx(module, example_inputs, dynamic_dimensions, [output_name])
    save_program(program, output_path)


def check_onnx_suffix(output_path: Path) -> None:
    """Raise InputError if `output_path` does not end in .onnx."""
    if output_path.suffix.lower() != ".onnx":
        raise InputError(f"The output file must end in .onnx, but it is {output_path}.")


def convert_to_onnx(
    module: nn.Module,
    example_inputs: dict[str, Tensor],
    dynamic_dimensions: dict[str, list[str]],
    output_names: list[str],
) -> torch.onnx.ONNXProgram:
    """Return the graph of `module` in evaluation mode.

    Args:
        module: The module to convert.
        example_inputs: An example of each positional input, by its name in the graph.
        dynamic_dimensions: By input name, the names of the input's leading dimensions that may have
            any length. Dimensions with the same name have the same length.
        output_names: The name of each tensor that `module` returns.
    """
    dynamic_shapes = [
        dict(enumerate(map(torch.export.Dim, dynamic_dimensions.get(name, []))))
        for name in example_inputs
    ]
    # The exporter's warnings are about torch's internals, and a user cannot act on them.
    with (
        suppress_log_warnings("torch.onnx"),
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
    ):
        program = torch.onnx.export(
            module.eval(),
            tuple(example_inputs.values()),
            input_names=list(example_inputs),
            output_names=output_names,
            dynamic_shapes=dynamic_shapes,
            verbose=False,
        )
    assert program is not None
    return program


def save_program(program: torch.onnx.ONNXProgram, model_path: Path) -> None:
    """Write the graph of `program` to `model_path`, with an external data file if it needs one."""
    data_path = get_external_data_path(model_path)
    prefix, suffix = f".{model_path.name}.", ".partial"
    for stale_directory in model_path.parent.glob(f"{glob.escape(prefix)}????????{suffix}/"):
        shutil.rmtree(stale_directory, ignore_errors=True)  # Left behind by a killed export.
    # torch derives the data file's name from the graph file's name, and stores it in the graph. The
    # graph is therefore saved under its final name in a temporary directory.
    with (
        write_atomically(model_path) as temporary_model_path,
        TemporaryDirectory(suffix, prefix, model_path.parent) as directory,
    ):
        saved_model_path = Path(directory, model_path.name)
        saved_data_path = get_external_data_path(saved_model_path)
        program.save(saved_model_path, external_data=False)
        saved_model_path.replace(temporary_model_path)
        has_external_data = saved_data_path.exists()
        if has_external_data:
            with write_atomically(data_path) as temporary_data_path:
                saved_data_path.replace(temporary_data_path)
    if not has_external_data:
        remove_output(data_path)
