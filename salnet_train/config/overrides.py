"""Normalisation of the workflow settings that users type, to the spelling of the defaults.

A name that the user defines keeps its letter case. A name that differs from a built-in one only
in case, spaces or hyphens refers to the built-in one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from salnet_train.config.method import Method
from salprep.runtime.names import match_known_name
from salprep.runtime.settings import Settings, map_one_or_many, normalize_keys, normalize_settings

# The dictionary settings to which users can add entries under new names.
NAMED_TABLES = ("detectors", "methods", "recipes", "experiments")


def normalize_overrides(
    schema: type[Settings], overrides: Any, *base_layers: dict[str, Any]
) -> dict[str, Any]:
    """Return `overrides` with its keys, choices and names in their canonical spelling.

    Args:
        schema: The schema that defines the keys and the choices.
        overrides: The user's settings. Invalid values are left for validation to report.
        *base_layers: The settings that `overrides` will be merged over, the defaults first.
            `overrides` may refer to the names that `base_layers` define.
    """
    overrides = normalize_settings(schema, overrides)
    if not isinstance(overrides, dict):
        return overrides
    for table in NAMED_TABLES:
        built_in_names = _collect_names(table, base_layers[0])
        overrides = _map_at_path(overrides, table, partial(_match_keys, built_in_names))

    detectors = _collect_names("detectors", *base_layers, overrides)
    methods = _collect_names("methods", *base_layers, overrides)
    names_by_key_path = {
        "detector": detectors,
        "object_detector": detectors,
        "method": methods,
        "recipe": _collect_names("recipes", *base_layers, overrides),
        "experiments.*.baseline": methods,
        "experiments.*.sweep.detector": [*detectors, "all"],
        "experiments.*.sweep.method": [*methods, "own"],
    }
    for key_path, names in names_by_key_path.items():
        overrides = _map_at_path(overrides, key_path, partial(_match_names, names))

    # The schema types `recipes.*.methods` and `datasets` as plain dictionaries, because both hold
    # partial settings that can be validated only after merging. `normalize_settings` skips them.
    overrides = _map_at_path(overrides, "recipes.*.methods", partial(_match_keys, methods))
    overrides = _map_at_path(overrides, "recipes.*.methods.*", partial(normalize_settings, Method))
    return _map_at_path(
        overrides,
        "datasets.*",
        lambda value: normalize_overrides(schema, value, *base_layers, overrides),
    )


def _collect_names(table: str, *layers: dict[str, Any]) -> list[str]:
    """Return the keys of the dictionary setting named `table` in all `layers`."""
    tables = [layer.get(table) for layer in layers]
    return [name for entries in tables if isinstance(entries, dict) for name in entries]


def _match_keys(names: list[str], mapping: Any) -> Any:
    """Return `mapping` with each key that matches one of `names` replaced by that name."""
    return normalize_keys(mapping, names)


def _match_names(names: list[str], values: Any) -> Any:
    """Return `values` (a scalar or a list) with each value replaced by its match in `names`."""
    return map_one_or_many(lambda value: match_known_name(value, names), values)


def _map_at_path(settings: Any, key_path: str, transform: Callable[[Any], Any]) -> Any:
    """Return `settings` with `transform` applied to every value at `key_path`.

    `key_path` is a dotted path in which * matches any key, such as "recipes.*.methods".
    """
    if not key_path:
        return transform(settings)
    if not isinstance(settings, dict):
        return settings
    first_key, _, remaining_path = key_path.partition(".")
    return {
        key: _map_at_path(value, remaining_path, transform) if first_key in ("*", key) else value
        for key, value in settings.items()
    }
