"""Validation of the `format_version` and `kind` fields that each SalNet file records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from salprep.errors import InputError


def check_format(
    path: Path, header: Mapping[str, Any], expected_kind: str, max_version: int
) -> None:
    """Check that this release can read a stored file, and that the file has the expected `kind`.

    Args:
        path: The file, which is named in error messages.
        header: The file's metadata.
        expected_kind: The required value of `header["kind"]`.
        max_version: The highest `format_version` that this release can read.

    Raises:
        InputError: The file is not from SalNet, is from a later release or has another `kind`.
    """
    if "format_version" not in header:
        raise InputError(f"{path} was not written by SalNet: its metadata has no 'format_version'.")
    if header["format_version"] > max_version:
        raise InputError(
            f"{path} has format version {header['format_version']}, but this release reads only "
            f"versions up to {max_version}. Upgrade SalNet."
        )
    if header["kind"] != expected_kind:
        raise InputError(
            f"Expected a file of kind '{expected_kind}', but {path} has kind '{header['kind']}'."
        )
