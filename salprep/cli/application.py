"""The Typer configuration that the commands `salprep` and `salnet` share."""

from typing import Annotated

import typer

from salprep import __version__


def create_app(summary: str) -> typer.Typer:
    """Return a Typer application with plain-text help, `--version`, and the help text `summary`."""
    return typer.Typer(
        help=summary,
        callback=_declare_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def _print_version(is_requested: bool) -> None:
    """Print the version and exit if `is_requested`, the value of the flag `--version`, is true."""
    if is_requested:
        print(f"SalNet {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that precede a subcommand.

    The body is empty, because Typer reads the options from the signature.
    """
