"""The parsing of settings from YAML text."""

import pytest

from salprep.errors import InputError
from salprep.runtime.settings import parse_settings


def test_parse_settings_with_repeated_key_raises_input_error():
    with pytest.raises(InputError, match="'recipes' on line 3 is repeated"):
        parse_settings("recipes: {a: 1}\nway: 5\nrecipes: {b: 1}")


def test_parse_settings_with_same_key_in_different_mappings_returns_both():
    assert parse_settings("a: {way: 1}\nb: {way: 2}") == {"a": {"way": 1}, "b": {"way": 2}}
