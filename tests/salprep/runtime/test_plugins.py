"""Import of users' modules from the working directory."""

import json
import sys
from importlib.util import find_spec

import pytest

from salprep.errors import InputError
from salprep.runtime.plugins import find_source_file, import_callable, import_function


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """A function that writes a source file in a working directory that is not on `sys.path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])

    def write_file(relative_path, source):
        path = tmp_path / relative_path
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        return path

    yield write_file
    for module_name in list(sys.modules):
        if module_name.startswith("user_"):
            del sys.modules[module_name]


def test_find_source_file_with_local_module_returns_path_without_executing_it(write_module):
    path = write_module("user_plugin.py", "raise RuntimeError")
    assert find_source_file("user_plugin:get_value") == path


def test_import_callable_with_installed_module_returns_attribute():
    assert import_callable("json:JSONDecoder") is json.JSONDecoder


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("from user_sibling import get_value", id="at_import_time"),
        pytest.param(
            "def get_value():\n    import user_sibling\n    return user_sibling.get_value()",
            id="inside_function",
        ),
        pytest.param(
            "from importlib import import_module\n"
            "def get_value(): return import_module('user_sibling').get_value()",
            id="with_importlib",
        ),
    ],
)
def test_import_function_with_sibling_imports_resolves_them(write_module, source):
    write_module("user_constants.py", "VALUE = 7")
    write_module(
        "user_sibling.py",
        "def get_value():\n    import user_constants\n    return user_constants.VALUE",
    )
    write_module("user_plugin.py", source)
    assert import_function("user_plugin:get_value")() == 7


@pytest.mark.parametrize("has_init_file", [True, False])
def test_import_callable_with_submodule_of_local_package_resolves_its_imports(
    write_module, has_init_file
):
    if has_init_file:
        write_module("user_package/__init__.py", "")
    write_module("user_constants.py", "VALUE = 7")
    write_module("user_package/helpers.py", "from user_constants import VALUE")
    write_module("user_package/plugin.py", "from .helpers import VALUE\nget_value = lambda: VALUE")
    assert import_callable("user_package.plugin:get_value")() == 7


def test_import_callable_with_local_module_hides_other_local_modules_from_host(write_module):
    write_module("user_plugin.py", "def get_value(): return 7")
    write_module("user_unrelated.py", "")
    import_callable("user_plugin:get_value")
    assert find_spec("user_unrelated") is None


@pytest.mark.parametrize(
    ("local_path", "expected_value"),
    [("user_plugin.py", "local"), ("user_plugin/notes.py", "installed")],
)
def test_import_callable_with_name_conflict_prefers_local_module_but_not_plain_directory(
    write_module, monkeypatch, local_path, expected_value
):
    installed_path = write_module("site/user_plugin.py", "def get_value(): return 'installed'")
    monkeypatch.syspath_prepend(installed_path.parent)
    write_module(local_path, "def get_value(): return 'local'")
    assert import_callable("user_plugin:get_value")() == expected_value


@pytest.mark.parametrize(
    ("import_path", "expected_message"),
    [
        ("user_missing:get_value", "no module user_missing in .* or among the installed packages"),
        ("user_plugin.py:get_value", r"no module user_plugin\.py .* without a \.py suffix"),
        ("user_plugin:Missing", r"user_plugin\.py has no function or class named 'Missing'"),
        ("user_plugin:VALUE", r"user_plugin\.py has no function or class named 'VALUE'"),
    ],
)
def test_import_callable_with_invalid_import_path_raises_input_error(
    write_module, import_path, expected_message
):
    write_module("user_plugin.py", "VALUE = 7")
    with pytest.raises(InputError, match=expected_message):
        import_callable(import_path)
