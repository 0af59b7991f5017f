"""Parsing, merging and validation of settings, whose keys and choices are case-insensitive."""

from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from salprep.errors import InputError
from salprep.runtime.names import match_known_name


class Settings(BaseModel):
    """The base of all settings models. It is immutable and rejects unknown keys, NaN and inf."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_settings: Any) -> Any:
        """Raise ValueError for an unknown key in `raw_settings`, suggesting the closest field."""
        if not isinstance(raw_settings, dict):
            return raw_settings
        for key in raw_settings:
            if key in cls.model_fields:
                continue
            close_matches = get_close_matches(str(key).lower(), cls.model_fields, n=1)
            if close_matches:
                hint = f"Did you mean '{close_matches[0]}'?"
            else:
                hint = f"Valid settings: {', '.join(cls.model_fields)}."
            raise ValueError(f"there is no setting '{key}'. {hint}")
        return raw_settings


def map_one_or_many(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each item if `value` is a list, and to `value` itself if not."""
    if isinstance(value, list):
        return [function(item) for item in value]
    return function(value)


def normalize_keys(value: Any, known_keys: Collection[str]) -> Any:
    """Return a copy of the dict `value` in which each key is spelt as in `known_keys`.

    Unknown keys are kept, and a `value` that is not a dict is returned unchanged.

    Raises:
        InputError: Two keys of `value` are spellings of the same known key.
    """
    if not isinstance(value, dict):
        return value
    raw_key_by_key: dict[Any, Any] = {}  # A raw key has the user's spelling.
    for raw_key in value:
        key = match_known_name(raw_key, known_keys)
        if key in raw_key_by_key:
            raise InputError(
                f"'{raw_key_by_key[key]}' and '{raw_key}' are the same setting. "
                "Remove one, or use the same spelling if one should override the other."
            )
        raw_key_by_key[key] = raw_key
    return {key: value[raw_key] for key, raw_key in raw_key_by_key.items()}


def normalize_settings(annotation: Any, value: Any) -> Any:
    """Return `value` with all nested keys and `Literal` choices spelt as `annotation` spells them.

    Call this function on each layer of settings before `merge_settings`, so that the key `Way` in
    one layer overrides the key `way` in an earlier layer.

    Args:
        annotation: The expected type of `value`, such as a `Settings` subclass or a `Literal`.
        value: Unvalidated settings, or the value of one setting. Free text is left unchanged.

    Raises:
        InputError: Two keys of one mapping are spellings of the same setting.
    """
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return match_known_name(value, type_arguments)
    if origin in (Union, UnionType) and match_known_name(value, ["null"]) == "null":
        return "null"  # Snakemake's --config option passes a YAML null as this string.
    if origin in (Annotated, Union, UnionType, tuple):
        inner_type = type_arguments[0]  # X in `Annotated[X, ...]`, `X | None` or `tuple[X, ...]`
        return map_one_or_many(partial(normalize_settings, inner_type), value)
    if not isinstance(value, dict):
        return value
    if origin is dict:
        item_type = type_arguments[1]
        return {key: normalize_settings(item_type, item) for key, item in value.items()}
    # `value` is a dict for a settings model, so the model's fields determine its keys and types.
    fields = getattr(annotation, "model_fields", {})
    field_types = {key: field.annotation for key, field in fields.items()}
    return {
        key: normalize_settings(field_types.get(key), item)
        for key, item in normalize_keys(value, field_types).items()
    }


def _format_validation_error(error: ValidationError, key_prefix: str) -> str:
    """Return a message with the key path, the problem and the value of each setting in `error`.

    Each key path starts with `key_prefix`, such as `detectors.rbd`.
    """
    lines = ["Invalid settings:"]
    for details in error.errors():
        key_path = ".".join(map(str, (key_prefix, *details["loc"]))).strip(".")
        message = details["msg"].removeprefix("Value error, ")
        if not isinstance(details["input"], dict):  # A whole section is too long to quote.
            message += f" (got {details['input']!r})"
        lines.append(f"{key_path}: {message}" if key_path else message)
    return "\n  ".join(lines)


def validate_settings[Schema: Settings](
    schema: type[Schema], raw_settings: dict[str, Any], key_prefix: str = ""
) -> Schema:
    """Normalize and validate `raw_settings`, and return an instance of `schema`.

    Args:
        schema: The settings model.
        raw_settings: The settings as the user typed them.
        key_prefix: The key path of `raw_settings` in the configuration, such as `detectors.rbd`,
            for error messages.

    Raises:
        InputError: A key is unknown or a value is invalid.
    """
    try:
        return schema.model_validate(normalize_settings(schema, raw_settings))
    except ValidationError as error:
        raise InputError(_format_validation_error(error, key_prefix)) from None


class _UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that rejects a repeated key, instead of keeping only the key's last value."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Return the next mapping. Raise YAMLError if the mapping has a key twice."""
        node = super().compose_mapping_node(anchor)
        previous_keys = []
        for key, _ in node.value:
            if key.value in previous_keys:
                raise yaml.YAMLError(
                    f"the key '{key.value}' on line {key.start_mark.line + 1} is repeated. "
                    "Merge the two entries."
                )
            previous_keys.append(key.value)
        return node


def parse_settings(text: str) -> dict[str, Any]:
    """Parse `text` as a YAML or JSON mapping. Empty text gives an empty dict.

    Raises:
        InputError: `text` is not valid YAML, repeats a key, or is not a mapping.
    """
    try:
        settings = yaml.load(text, _UniqueKeyLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"The settings are not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(
            f"Expected the settings to be a mapping such as '{{key: value}}', but got {text!r}."
        )
    return settings


def merge_settings(*layers: dict[str, Any]) -> dict[str, Any]:
    """Merge the nested dicts in `layers` recursively. A later layer overrides an earlier one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict) and isinstance(merged.get(key), dict):
                merged[key] = merge_settings(merged[key], value)
            else:
                merged[key] = value
    return merged
