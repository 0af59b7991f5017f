"""The hash of a plugin's source."""

from pathlib import Path

import pytest

from salprep.errors import InputError
from salprep.io.hashing import hash_file
from salprep.io.plugin_sources import hash_plugin_source

SOURCES = {
    "plugin.py": "import numpy, salprep, direct\ndef detect():\n    from package import module",
    "direct.py": "import plugin\nfrom indirect import value",
    "indirect.py": "value = 1",
    "package/__init__.py": "",
    "package/module.py": "from . import sibling",
    "package/sibling.py": "a syntax error",
    "package/unused.py": "",
    "salprep/__init__.py": "",
}
IGNORED_FILES = "package/unused.py", "salprep/__init__.py"


@pytest.fixture(autouse=True)
def _write_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in SOURCES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)


@pytest.mark.parametrize("name", SOURCES)
def test_hash_plugin_source_changes_only_after_edit_of_imported_local_module(name):
    previous_hash = hash_plugin_source(Path("plugin.py"))
    Path(name).write_text(SOURCES[name] + "\n# An edit.")
    is_unchanged = hash_plugin_source(Path("plugin.py")) == previous_hash
    assert is_unchanged == (name in IGNORED_FILES)


def test_hash_plugin_source_without_local_imports_equals_hash_of_file():
    assert hash_plugin_source(Path("indirect.py")) == hash_file(Path("indirect.py"))


@pytest.mark.parametrize("name", ["plugin.py", "indirect.py"])
@pytest.mark.parametrize("declaration", ["= ['weights.pt']", ": tuple[str] = ('weights.pt',)"])
def test_hash_plugin_source_changes_after_edit_of_declared_input(name, declaration):
    Path(name).write_text(f"SALNET_INPUTS {declaration}")
    Path("weights.pt").write_text("weights")
    previous_hash = hash_plugin_source(Path("plugin.py"))
    Path("weights.pt").touch()
    assert hash_plugin_source(Path("plugin.py")) == previous_hash
    Path("weights.pt").write_text("other weights")
    assert hash_plugin_source(Path("plugin.py")) != previous_hash


@pytest.mark.parametrize(
    ("value", "expected_message"),
    [
        ("['missing.pt']", "lists 'missing.pt', but there is no file"),
        ("'weights.pt'", "to be a list of string literals"),
        ("[WEIGHTS_PATH]", r"to be a list of string literals.*but got \[WEIGHTS_PATH\]"),
    ],
)
def test_hash_plugin_source_with_invalid_declared_inputs_raises(value, expected_message):
    Path("plugin.py").write_text(f"SALNET_INPUTS = {value}")
    with pytest.raises(InputError, match=expected_message):
        hash_plugin_source(Path("plugin.py"))
