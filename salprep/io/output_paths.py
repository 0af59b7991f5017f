"""Comparisons of a command's output paths with its input paths, for the overwrite rule."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from salprep.errors import InputError

_MAX_LISTED_PATHS = 10
_NON_DATASET_SUFFIXES = ".h5", ".hdf5", ".safetensors"


def format_reasons(reason_by_path: Mapping[Path, str]) -> str:
    """Return up to _MAX_LISTED_PATHS indented lines "<path> <reason>", and a count of the rest."""
    lines = [f"{path} {reason}" for path, reason in reason_by_path.items()]
    omitted_count = len(lines) - _MAX_LISTED_PATHS
    if omitted_count > 0:
        lines[_MAX_LISTED_PATHS:] = [f"and {omitted_count:,} more ({len(lines):,} files in total)"]
    return "".join(f"\n  {line}" for line in lines)


def check_output_paths(output_paths: Sequence[Path], input_paths: Iterable[Path]) -> None:
    """Check that `output_paths` can be written without destroying an input or another output.

    Raises:
        InputError: One of `output_paths` is the same file as another output or as one of
            `input_paths`, or is a directory, a device or a pipe.
    """
    input_by_file_id = {_get_file_id(path): path for path in input_paths}
    previous_outputs = set()
    reason_by_path = {}
    for path in output_paths:
        absolute_path = path.absolute()
        input_path = input_by_file_id.get(_get_file_id(path))
        if input_path == path:
            reason_by_path[path] = "is also an input"
        elif input_path:
            reason_by_path[path] = f"is also an input, under the name {input_path}"
        elif absolute_path in previous_outputs:
            reason_by_path[path] = "is the path of two different outputs"
        elif path.exists() and not path.is_file():
            reason_by_path[path] = "is not a regular file"
        previous_outputs.add(absolute_path)
    if reason_by_path:
        raise InputError(
            "These outputs cannot be written, even with --overwrite. Choose another output path."
            + format_reasons(reason_by_path)
        )


def find_dataset_inputs(output_path: Path, dataset_directories: Iterable[Path]) -> list[Path]:
    """Return `[output_path]` if that file is part of one of `dataset_directories`, or else `[]`.

    A command passes the result to `protect_outputs` as inputs, instead of listing a whole dataset.
    Every existing file in a dataset's directory is part of the dataset, except stores and weights.
    """
    if output_path.suffix.lower() in _NON_DATASET_SUFFIXES or not output_path.exists():
        return []
    # A dataset can be reached through a symbolic link, and can also contain symbolic links.
    parent_directories = [*output_path.absolute().parents, *output_path.resolve().parents]
    parent_ids = set(map(_get_file_id, parent_directories))
    return [] if parent_ids.isdisjoint(map(_get_file_id, dataset_directories)) else [output_path]


def get_relative_paths(paths: Iterable[Path], directory: Path) -> list[str]:
    """Return `paths` relative to `directory`, so that they are the same in a copied project."""
    return [os.path.relpath(path.resolve(), directory.resolve()) for path in paths]


def _get_file_id(path: Path) -> tuple[int, int] | str:
    """Return the device and inode of the file at `path`, or the absolute path if there is no file.

    All names of one file, including symbolic links, have the same device and inode.
    """
    try:
        status = path.stat()
    except OSError:
        return os.path.abspath(path)  # noqa: PTH100 (Path.resolve is much slower)
    return status.st_dev, status.st_ino
