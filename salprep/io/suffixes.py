"""Checks that an output file's suffix matches the format that a command writes."""

from pathlib import Path

from salprep.errors import InputError


def check_png_suffix(output_path: Path) -> None:
    """Raise InputError unless `output_path` ends in .png, in any letter case.

    Unlike `check_suffix`, this function rejects a path without a suffix, because `write_image`
    selects the image format by the suffix.
    """
    if output_path.suffix.lower() != ".png":
        raise InputError(f"Expected an output path that ends in .png, but got {output_path}.")


def check_suffix(output_path: Path, *expected_suffixes: str) -> None:
    """Raise InputError if `output_path` has a suffix that is not one of `expected_suffixes`.

    Letter case is ignored. A path without a suffix is accepted.
    """
    if output_path.suffix.lower() not in ("", *expected_suffixes):
        raise InputError(
            f"Expected the output file to end in {' or '.join(expected_suffixes)}, but got "
            f"{output_path}. This command cannot write the format {output_path.suffix}."
        )
