"""The differences between a run's settings and its built-in recipe and method."""

import json
from collections.abc import Sequence
from typing import Any

from salnet_train.config.defaults import read_default_settings
from salnet_train.config.method import Method
from salnet_train.config.recipe import EvaluationConfig, Recipe
from salnet_train.config.run import (
    EpisodicRunConfig,
    PretrainingRunConfig,
    resolve_pretraining_hallucination,
)
from salprep.runtime.settings import Settings, validate_settings

CHANGE_SEPARATOR = "; "


def describe_recipe_changes(
    config: EpisodicRunConfig,
    start_configs: Sequence[EpisodicRunConfig | PretrainingRunConfig],
    evaluation_config: EvaluationConfig,
) -> str:
    """Return the differences from the built-in recipe, such as "episodic.steps=200; ...".

    The result is "" if the recipe is unchanged or is not built in, or if nothing was trained.

    Args:
        config: The settings of the evaluated run.
        start_configs: The settings of the runs that provided the initial weights, oldest first.
        evaluation_config: The numbers of episodes and queries that the run is evaluated with.
    """
    default_settings = read_default_settings()["recipes"].get(config.applied_recipe)
    if default_settings is None:
        return ""
    recipe = validate_settings(Recipe, default_settings)
    first_config = start_configs[0] if start_configs else config
    if isinstance(first_config, PretrainingRunConfig):
        changes = _find_changes(first_config.pretraining, recipe.pretraining, "pretraining.")
        actual = first_config.hallucination
        if actual != resolve_pretraining_hallucination(recipe, config.hallucination):
            changes["pretraining_hallucination"] = actual and actual.model_dump(
                exclude={"mixing", "dilated"}  # These two are settings of the method.
            )
    else:
        changes = _find_changes(None, recipe.pretraining, "pretraining.")

    first_run, *continued_runs = [
        run for run in (*start_configs, config) if isinstance(run, EpisodicRunConfig)
    ]
    changes |= _find_changes(first_run.episodic, recipe.episodic, "episodic.")
    if first_run.shot > 1 and recipe.continued_steps:
        changes["continued_steps"] = 0  # The recipe would have continued a 1-shot run.
    for run in continued_runs:
        # The steps of a continued run come from `continued_steps`, and not from `episodic.steps`.
        expected = recipe.episodic.model_copy(update={"steps": run.episodic.steps})
        changes |= _find_changes(run.episodic, expected, "episodic.")
    continued_steps = sum(run.episodic.steps for run in continued_runs)
    if continued_runs and continued_steps != recipe.continued_steps:
        changes["continued_steps"] = continued_steps

    changes |= _find_changes(config.validation, recipe.validation, "validation.")
    changes |= _find_changes(evaluation_config, recipe.test, "test.")
    return _format_changes(changes)


def describe_method_changes(config: EpisodicRunConfig) -> str:
    """Return the differences of the method of `config` from the built-in method of that name.

    A built-in recipe's overrides of the method are not changes. The result is "" if the method is
    unchanged or is not built in.
    """
    defaults = read_default_settings()
    if config.method not in defaults["methods"]:
        return ""
    recipe_methods = defaults["recipes"].get(config.recipe, {}).get("methods", {})
    default_settings = defaults["methods"][config.method] | recipe_methods.get(config.method, {})
    expected = validate_settings(Method, default_settings)
    return _format_changes(_find_changes(config.hallucination, expected))


def _find_changes(
    actual: Settings | None, expected: Settings | None, key_prefix: str = ""
) -> dict[str, Any]:
    """Return the values of `actual` that differ from `expected`, with `key_prefix` on each key.

    None stands for a training stage that is absent. If only one of the two arguments is None, the
    result has just the actual number of steps.
    """
    if actual is None and expected is None:
        return {}
    if actual is None or expected is None:
        return {f"{key_prefix}steps": dict(actual)["steps"] if actual else 0}
    return {key_prefix + key: value for key, value in actual if value != dict(expected)[key]}


def _format_changes(changes: dict[str, Any]) -> str:
    """Join `changes` as "key=value" items, with each value that is not a string in YAML syntax."""
    items = []
    for key, value in changes.items():
        if not isinstance(value, str):
            value = json.dumps(value, default=_omit_default_values).replace('"', "")
        items.append(f"{key}={value}")
    return CHANGE_SEPARATOR.join(items)


def _omit_default_values(settings: Settings) -> dict[str, Any]:
    """Return the values of `settings` that differ from the defaults of its class."""
    return settings.model_dump(exclude_defaults=True)
