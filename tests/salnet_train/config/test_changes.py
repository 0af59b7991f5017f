"""The differences of a planned run from the built-in recipe and method."""

import pytest

from salnet_train.config.changes import describe_method_changes, describe_recipe_changes
from salnet_train.config.workflow import load_config


def describe_workflow_changes(overrides, shot=1, dataset=None):
    """Return the recipe's changes for the run that the workflow trains with these arguments."""
    config = load_config(overrides, dataset)
    recipe = config.selected_recipe
    runs = [config.build_pretraining_run(config.selected_method)] if recipe.pretraining else []
    run = config.build_episodic_run(shot)
    if shot > 1 and recipe.continued_steps:
        runs.append(config.build_episodic_run(1))
        episodic = run.episodic.model_copy(update={"steps": recipe.continued_steps})
        run = run.model_copy(update={"episodic": episodic})
    return describe_recipe_changes(run, runs, recipe.test)


@pytest.mark.parametrize("shot", [1, 5])
@pytest.mark.parametrize("recipe", ["fast", "paper", "smoke"])
def test_describe_recipe_changes_with_built_in_recipe_returns_empty_string(recipe, shot):
    assert describe_workflow_changes({"recipe": recipe}, shot) == ""


@pytest.mark.parametrize(
    ("changes", "shot", "expected"),
    [
        ({"episodic": {"steps": 10}}, 1, "episodic.steps=10"),
        ({"episodic": {"steps": 10}}, 5, "episodic.steps=10"),
        ({"episodic": {"mirrors": False}}, 5, "episodic.mirrors=false"),
        ({"pretraining": {"optimiser": "adam"}}, 5, "pretraining.optimiser=adam"),
        ({"pretraining": None}, 1, "pretraining.steps=0"),
        (
            {"pretraining_hallucination": {"fraction": 0.2}},
            1,
            "pretraining_hallucination={fraction: 0.2, foreground_weight: 0.7, alpha: 1.0}",
        ),
        ({"continued_steps": 7}, 5, "continued_steps=7"),
        ({"continued_steps": 0}, 5, "continued_steps=0"),
        ({"continued_steps": 7}, 1, ""),
    ],
    ids=str,
)
def test_describe_recipe_changes_with_modified_fast_recipe_lists_override(changes, shot, expected):
    assert describe_workflow_changes({"recipes": {"fast": changes}}, shot) == expected


def test_describe_recipe_changes_with_demo_dataset_lists_its_defaults():
    assert describe_workflow_changes({}, dataset="demo") == (
        "pretraining.steps=100; pretraining.batch_size=32; pretraining.phases=[{crop: 0.7}]; "
        "episodic.steps=200; episodic.queries=2; validation.episodes=50; validation.queries=2; "
        "validation.every=100; test.episodes=200; test.queries=3"
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ""),
        ({"recipe": "paper"}, ""),
        ({"methods": {"inter": {"alpha": 1}}}, "alpha=1.0"),
        ({"methods": {"inter": {"head": "cosine", "beta": 0}}}, "head=cosine; beta=0.0"),
        ({"method": "mine", "methods": {"mine": {"head": "cosine"}}}, ""),
    ],
    ids=str,
)
def test_describe_method_changes_lists_overrides_of_built_in_method(overrides, expected):
    assert describe_method_changes(load_config(overrides).build_episodic_run(1)) == expected
