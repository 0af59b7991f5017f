"""The hash of plugin files that `salnet train` and `salnet pretrain` record for `--settings`."""

import json
import sys
from pathlib import Path

import pytest

from salprep.io.hashing import hash_file

PLUGIN_SOURCE = """\
from salnet_train.models.backbones.conv4 import Conv4 as Backbone
from salnet_train.models.heads.cosine import CosineHead as Head
"""


@pytest.fixture
def plugin_path(tmp_path, monkeypatch):
    """The module `settings_plugin` in a new working directory."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "settings_plugin.py"
    path.write_text(PLUGIN_SOURCE)
    yield path
    sys.modules.pop("settings_plugin", None)


def test_train_with_plugin_in_settings_creates_run_that_evaluate_accepts(
    run_salnet, store_directory, plugin_path
):
    store_path = store_directory / "rbd.h5"
    settings = "{hallucination: {head: 'settings_plugin:Head'}, episodic: {steps: 1}}"
    options = "--method=no_hallucination", "--recipe=smoke", "--way=2", f"--settings={settings}"
    run_salnet("train", store_path, "run", *options)

    run_salnet("evaluate", "run", store_path, "evaluation.json", "--episodes=2", "--queries=1")

    assert len(json.loads(Path("evaluation.json").read_text())["accuracies"]) == 2


def test_pretrain_with_plugin_in_settings_records_hash_of_plugin_file(
    run_salnet, store_directory, plugin_path
):
    settings = {
        "architecture": {"backbone": "settings_plugin:Backbone"},
        "pretraining": {"steps": 1, "batch_size": 4},
    }
    run_salnet("pretrain", store_directory / "rbd.h5", "run", f"--settings={json.dumps(settings)}")

    record = json.loads(Path("run/run.json").read_text())
    assert record["settings"]["source"] == hash_file(plugin_path)
