"""The runs that are passed as `--start` and `--teacher`."""

from pathlib import Path

import pytest

from salnet_train.config.workflow import load_config
from salnet_train.runs.files import BUNDLED_DIRECTORY, RECORD_FILE
from salnet_train.runs.records import RunRecord
from salnet_train.training.parents import read_parent_run
from salprep.errors import InputError

PLUGIN_PATHS = {
    "backbone": "parent_backbone:Backbone",
    "pooling": "parent_pooling:Pooling",
    "head": "parent_head:Head",
    "function": "parent_function:hallucinate",
}


@pytest.fixture(autouse=True)
def _write_runs(tmp_path, monkeypatch):
    """Write the records of the runs `episodic` and `pretraining`, which use `PLUGIN_PATHS`."""
    monkeypatch.chdir(tmp_path)
    for setting in PLUGIN_PATHS:
        Path(f"parent_{setting}.py").write_text(f"# The {setting}.")
    config = load_config({"method": "custom", "methods": {"custom": PLUGIN_PATHS}})
    settings_by_name = {
        "episodic": config.build_episodic_run(shot=1),
        "pretraining": config.build_pretraining_run(config.selected_method, 0, ""),
    }
    record = RunRecord.read_file(BUNDLED_DIRECTORY / "mini" / RECORD_FILE)
    for name, settings in settings_by_name.items():
        record.model_copy(update={"settings": settings}).write_file(Path(name, RECORD_FILE))


@pytest.mark.parametrize(
    ("run_name", "setting"),
    [("pretraining", "backbone"), ("episodic", "pooling"), ("episodic", "head")],
)
def test_read_parent_run_after_edit_of_component_raises_with_import_path(run_name, setting):
    Path(f"parent_{setting}.py").write_text("# An edit.")
    with pytest.raises(InputError, match=f"{PLUGIN_PATHS[setting]}.* has changed since {run_name}"):
        read_parent_run(Path(run_name))


@pytest.mark.parametrize(
    ("run_name", "setting"), [("pretraining", "head"), ("episodic", "function")]
)
def test_read_parent_run_after_edit_of_plugin_without_weights_in_run_succeeds(run_name, setting):
    Path(f"parent_{setting}.py").write_text("# An edit.")
    assert read_parent_run(Path(run_name)).directory == Path(run_name)
