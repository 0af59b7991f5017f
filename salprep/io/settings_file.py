"""Reading a user's YAML settings file."""

from pathlib import Path
from typing import Any

from salprep.errors import InputError
from salprep.io.text import read_text
from salprep.runtime.settings import parse_settings


def read_settings(path: Path) -> dict[str, Any]:
    """Read the YAML mapping in the file at `path`, without validating its keys or values.

    Raises:
        InputError: The file is not Unicode text, is not a YAML mapping or is empty.
    """
    # Text that was copied from a web page often contains no-break spaces.
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    # YAML forbids indentation with tabs. Converting the tabs to spaces is unambiguous, unless other
    # lines are already indented with spaces.
    has_space_indentation = "\n " in text
    if not has_space_indentation:
        text = text.expandtabs()
    try:
        settings = parse_settings(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not settings:
        raise InputError(f"{path} contains no settings. Expected lines such as 'way: 5'.")
    return settings
