"""Validation of the workflow's settings, and the precedence of their layers."""

import pytest

from salnet_train.config.workflow import load_config
from salprep.errors import InputError


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"recipie": "fast"}, "no setting 'recipie'. Did you mean 'recipe'"),
        ({"recipe": "quick"}, "no recipe 'quick'. Choose from fast, paper, smoke"),
        ({"detectors": {"rbd": {"superpixel": 9}}}, "detectors.rbd: .* 'superpixels'"),
        ({"recipes": {"paper": {"episodic": {"step": 1}}}}, "recipes.paper.episodic: .* 'steps'"),
        ({"datasets": {"demo": {"sise": 32}}}, "Did you mean 'size'"),
        ({"datasets": {"demo": {"gpu": False}}}, "gpu applies to all datasets"),
        ({"radii": {"r1": 4}}, r"radii.r1: .*0\.5 \(got 4\)"),
        ({"methods": {"sosn": {"mixing": "inter"}}}, "methods.sosn: .* not support .* mixing"),
        ({"methods": {"intra": {"tau": 0.5}}}, "methods.intra: tau=0.5 requires alpha > 0"),
        ({"experiments": {"shots": {"sweep": {"method": "snos"}}}}, "no method 'snos'"),
        ({"protocol": "author"}, "'authors'"),
    ],
)
def test_load_config_with_invalid_setting_raises_error_that_names_it(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_config(overrides, "demo")


@pytest.mark.parametrize(
    ("overrides", "dataset", "expected_shots"),
    [
        ({}, None, (1, 5)),
        ({}, "demo", (1,)),
        ({"shots": 2}, "demo", (2,)),
        ({"shots": 2, "datasets": {"demo": {"shots": [3]}}}, "demo", (3,)),
    ],
    ids=["default", "dataset_default", "override", "dataset_override"],
)
def test_load_config_takes_value_from_layer_with_highest_precedence(
    overrides, dataset, expected_shots
):
    assert load_config(overrides, dataset).shots == expected_shots
