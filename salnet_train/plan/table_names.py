"""The file names of the permanent copies of tables. Each name includes the non-default settings.

The path of a target, such as results/mini_methods.csv, is the same for all settings. A copy of each
table is therefore kept at a path such as results/tables/mini_methods.test_on=cub.csv.
"""

from pathlib import Path
from typing import Any

from salnet_train.config.workflow import GLOBAL_SETTINGS, load_config
from salnet_train.plan import paths
from salnet_train.plan.datasets import Dataset
from salprep.io.hashing import hash_json

_MAX_LABEL_BYTES = 150  # Most file systems limit a file name to 255 bytes.
_HASH_LENGTH = 8


def _format_value(value: Any) -> str:
    """Return a setting's `value` for a file name. A nested setting becomes a hash."""
    if isinstance(value, dict):
        return hash_json(value)[:_HASH_LENGTH]
    if isinstance(value, list | tuple):
        return "+".join(map(str, value))
    return str(value)


def format_settings_label(dataset: Dataset) -> str:
    """Return the non-default settings of `dataset`, such as ".split=val.test_on=cub", or ""."""
    settings = dataset.config.model_dump(mode="json", exclude=GLOBAL_SETTINGS)
    default_config = load_config(dataset=dataset.name)
    defaults = default_config.model_dump(mode="json")
    if dataset.config.recipe in default_config.recipes:
        # The recipe's overrides of the methods are omitted, because the recipe's name implies them.
        recipe_config = load_config({"recipe": dataset.config.recipe}, dataset.name)
        defaults["methods"] = recipe_config.model_dump(mode="json")["methods"]
    changed_keys = [key for key, value in settings.items() if value != defaults[key]]
    # Nested settings come last, so that truncation removes their hashes before any readable value.
    changed_keys.sort(key=lambda key: isinstance(settings[key], dict))
    label = "".join(f".{key}={_format_value(settings[key])}" for key in changed_keys)
    if len(label.encode()) > _MAX_LABEL_BYTES:
        prefix = label.encode()[:_MAX_LABEL_BYTES].decode(errors="ignore")
        return f"{prefix}.{hash_json(label)[:_HASH_LENGTH]}"
    return label


def list_table_copies(dataset: Dataset, output_paths: list[str]) -> list[str]:
    """Return the path of the permanent copy of each table or plot in `output_paths`."""
    label = format_settings_label(dataset)
    return [
        f"{paths.TABLES_DIRECTORY}/{path.stem}{label}{path.suffix}"
        for path in map(Path, output_paths)
    ]
