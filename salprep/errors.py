"""Exceptions for errors that the user can correct, and how a command reports them."""

import sys
from collections.abc import Callable


class InputError(Exception):
    """Invalid data or settings. The message states the cause, so no traceback is needed."""


class CorruptFileError(InputError):
    """A file that SalNet wrote has since been truncated or overwritten."""


class DivergenceError(InputError):
    """Training produced a loss or weights that are NaN or infinite."""


def run_command(app: Callable[[], object]) -> None:
    """Call `app`. If it raises InputError or OSError, print the error and exit with status 1."""
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
