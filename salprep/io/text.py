"""Reading text files in any Unicode encoding."""

import json
from pathlib import Path

from salprep.errors import InputError
from salprep.limits import MAX_TEXT_BYTES, check_file_size


def read_text(path: Path) -> str:
    """Read the file at `path` as UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.

    Raises:
        InputError: The file is larger than MAX_TEXT_BYTES, or has another encoding.
    """
    check_file_size(path, MAX_TEXT_BYTES)
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not Unicode text ({error}). Save it as UTF-8.") from None
