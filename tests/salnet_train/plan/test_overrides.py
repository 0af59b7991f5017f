"""Overrides with the spellings and file encodings that users produce."""

import pytest
import yaml

from salnet_train.config.workflow import load_config
from salnet_train.plan import Plan
from salprep.detectors import validate_detector_settings
from salprep.errors import InputError

CANONICAL_YAML = """
way: 4
recipe: smoke
protocol: batch_statistics
method: MyMix
test_way: "null"
detectors: {rbd: {superpixels: 99}, MyMaps: {maps: Some/Directory}}
methods: {MyMix: {mixing: intra}, inter: {beta: 0.5}}
recipes: {smoke: {episodic: {optimiser: muon}, methods: {MyMix: {beta: 0.1}}}}
experiments: {MyTable: {sweep: {method: [sosn, MyMix, own], part: p2}, axis: method}}
datasets: {demo: {size: 32, detector: rbd}}
"""
MIXED_CASE_YAML = """
Way: 4
RECIPE: Smoke
Protocol: Batch statistics
Method: mymix
Test-Way: "NULL"
Detectors: {RBD: {SuperPixels: 99}, MyMaps: {Maps: Some/Directory}}
Methods: {MyMix: {Mixing: Intra}, Inter: {Beta: 0.5}}
Recipes: {SMOKE: {Episodic: {Optimiser: Muon}, Methods: {MyMix: {Beta: 0.1}}}}
Experiments: {MyTable: {Sweep: {Method: [SoSN, MyMix, Own], Part: P2}, Axis: Method}}
Datasets: {demo: {Size: 32, Detector: RBD}}
"""


def test_load_config_ignores_case_except_in_user_defined_names():
    config = load_config(yaml.safe_load(MIXED_CASE_YAML), "demo")
    assert config == load_config(yaml.safe_load(CANONICAL_YAML), "demo")
    assert (config.method, config.methods["MyMix"].beta, config.size) == ("MyMix", 0.1, 32)
    assert config.detectors["MyMaps"] == {"maps": "Some/Directory"}


def test_validate_detector_settings_ignores_case_of_keys():
    assert validate_detector_settings("rbd", {"Superpixels": 99}) == {"superpixels": 99}


def test_plan_preserves_case_of_dataset_name_and_path(tmp_path):
    (tmp_path / "Sets/My_Birds").mkdir(parents=True)
    plan = Plan({"Data_Dir": "Sets", "DATASETS": {"My_Birds": {"Way": 3}}}, tmp_path)
    assert plan.get_dataset("My_Birds").config.way == 3


def test_plan_with_dataset_name_in_wrong_case_raises_input_error(tmp_path):
    (tmp_path / "Sets/My_Birds").mkdir(parents=True)
    with pytest.raises(InputError, match="settings for my_birds"):
        Plan({"Data_Dir": "Sets", "DATASETS": {"my_birds": {}}}, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_file_is_decoded_and_merged_below_other_overrides(tmp_path, encoding):
    (tmp_path / "settings.yaml").write_text(f"# café\n{MIXED_CASE_YAML}", encoding, newline="\r\n")
    plan = Plan({"settings_file": "settings.yaml", "way": 3}, tmp_path)
    expected_config = load_config(yaml.safe_load(CANONICAL_YAML) | {"way": 3}, "demo")
    assert plan.get_dataset("demo").config == expected_config


def test_settings_file_accepts_tabs_and_no_break_spaces(tmp_path):
    (tmp_path / "settings.yaml").write_text("way:\xa04\nradii:\n\tr1:\t0.1", "utf-8")
    config = Plan({"settings_file": "settings.yaml"}, tmp_path).get_dataset("demo").config
    assert (config.way, config.radii.r1) == (4, 0.1)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("way: 3\nWay: 4", "'way' and 'Way' are the same setting"),
        ("methods: {Ab: {}, aB: {}}\nmethod: ab", "no method 'ab'"),
        ("radii:\n\tr1: 0.1\n  r2: 0.2", r"(?s)settings\.yaml: .*'\\t'.*line 2"),
        ("radii:\n  r1: 0,1", r"radii\.r1: .*valid number.*'0,1'"),
        ("Recipes: fast", "recipes: .*valid dictionary"),
        ("datasets: {demo: 3}", "datasets.demo: .*valid dictionary"),
        ("", "contains no settings"),
    ],
)
def test_invalid_settings_file_raises_error_with_cause(tmp_path, text, expected_message):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        Plan({"settings_file": "settings.yaml"}, tmp_path)
