"""The settings file of `salnet train` and `salnet pretrain`, and methods that need no run."""

import json

import pytest

from salnet_train.config.commands import build_untrained_run, load_command_config
from salnet_train.config.workflow import load_config
from salprep.errors import InputError

SETTINGS_YAML = """\
way: 3
recipe: short
seeds: [4, 5]
methods:
  mine: {network: plain, head: cosine, pooling: second_order}
recipes:
  short:
    pretraining: {steps: 1, batch_size: 2, optimiser: adam, rate: 0.001}
    episodic: {steps: 1, queries: 1, loss: cross_entropy, optimiser: adam, rate: 0.001}
    validation: {every: 1, episodes: 2, queries: 1}
    test: {episodes: 2, queries: 1}
datasets:
  toy: {way: 2}
  other: {way: 4}
"""


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(SETTINGS_YAML)
    return path


@pytest.mark.parametrize(
    ("subcommand", "method_key"), [("train", "hallucination"), ("pretrain", "architecture")]
)
def test_training_command_with_configfile_uses_its_method_recipe_and_seed(
    run_salnet, store_directory, config_path, tmp_path, subcommand, method_key
):
    options = "--method=mine", f"--configfile={config_path}"
    run_salnet(subcommand, store_directory / "images.h5", tmp_path / "run", *options)

    settings = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert (settings["recipe"], settings["seed"]) == ("short", 4)
    assert settings[method_key]["pooling"] == "second_order"


@pytest.mark.parametrize(("way_option", "expected_way"), [(None, 2), (5, 5)])
def test_load_command_config_prefers_option_to_per_dataset_setting(
    store_directory, config_path, way_option, expected_way
):
    config = load_command_config(config_path, store_directory / "rbd.h5", way=way_option)
    assert config.way == expected_way


def test_load_command_config_without_file_or_options_returns_defaults(store_directory):
    assert load_command_config(None, store_directory / "rbd.h5", way=None) == load_config()


def test_load_command_config_with_undefined_method_lists_methods_of_file(
    store_directory, config_path
):
    with pytest.raises(InputError, match=r"there is no method 'mien'.*, mine\."):
        load_command_config(config_path, store_directory / "rbd.h5", method="mien")


def test_build_untrained_run_with_other_letter_case_selects_built_in_method():
    assert build_untrained_run("DINOv2").method == "dinov2"


def test_build_untrained_run_with_trainable_method_raises():
    with pytest.raises(InputError, match="inter must be trained before it can be evaluated"):
        build_untrained_run("inter")
