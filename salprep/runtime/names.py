"""Matching of user-typed names, ignoring letter case and word separators."""

import unicodedata
from collections.abc import Collection
from typing import Any


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFKC form and lower case, with `_` for spaces and hyphens."""
    lowercase_name = unicodedata.normalize("NFKC", name).casefold()
    return "_".join(lowercase_name.replace("-", " ").split())


def match_known_name(value: Any, known_names: Collection[str]) -> Any:
    """Return the entry of `known_names` that equals `value` once both are normalized.

    If `value` is not a string, or does not match exactly one entry, `value` is returned unchanged
    so that a validation error can quote the user's spelling.
    """
    if not isinstance(value, str) or value in known_names:
        return value
    normalized_value = normalize_name(value)
    matches = {name for name in known_names if normalize_name(str(name)) == normalized_value}
    return matches.pop() if len(matches) == 1 else value
