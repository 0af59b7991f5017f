"""A recipe's pre-training phases, and its overrides of method settings."""

import pytest

from salnet_train.config.workflow import load_config
from salprep.errors import InputError


@pytest.mark.parametrize("phase_ends", [[], [0.5], [1, 0.5], [0.5, 0.5, 1]], ids=str)
def test_phases_that_do_not_cover_steps_in_order_are_rejected(phase_ends):
    phases = [{"until": phase_end} for phase_end in phase_ends]
    with pytest.raises(InputError, match="until"):
        load_config({"recipes": {"fast": {"pretraining": {"phases": phases}}}})


@pytest.mark.parametrize(
    ("overrides", "expected_alpha"),
    [
        pytest.param({"recipe": "paper"}, 1, id="default"),
        pytest.param({"recipe": "smoke"}, 7, id="recipe"),
        pytest.param({"recipe": "smoke", "methods": {"inter": {"alpha": 2}}}, 2, id="user"),
    ],
)
def test_method_setting_precedence_is_default_then_recipe_then_user(overrides, expected_alpha):
    recipes = {"smoke": {"methods": {"inter": {"alpha": 7}}}}
    assert load_config({"recipes": recipes} | overrides).methods["inter"].alpha == expected_alpha
