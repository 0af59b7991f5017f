"""The user's overrides of the workflow's settings, from Snakemake's config and a settings file."""

from pathlib import Path
from typing import Any

from salnet_train.config.defaults import read_default_settings
from salnet_train.config.overrides import normalize_overrides
from salnet_train.config.workflow import WorkflowConfig
from salprep.io.settings_file import read_settings
from salprep.runtime.settings import merge_settings


def resolve_path(path_text: str, invocation_directory: Path) -> Path:
    """Return `path_text` as a path, relative to the working directory by default.

    A path that exists only under `invocation_directory` is resolved against that directory.
    """
    path = Path(path_text).expanduser()
    if not path.exists() and (invocation_directory / path).exists():
        return invocation_directory / path
    return path


def load_overrides(snakemake_config: dict[str, Any], invocation_directory: Path) -> dict[str, Any]:
    """Load the file at `snakemake_config["settings_file"]`, if set, and apply the other keys to it.

    `settings_file` exists because Snakemake's `--configfile` reads only UTF-8.

    Args:
        snakemake_config: The values from `--config` and `--configfile`.
        invocation_directory: The directory in which the command was started.

    Returns:
        The merged overrides, with keys and built-in names spelt as in the defaults.

    Raises:
        InputError: The file cannot be parsed, or two keys name the same setting.
    """
    command_overrides = dict(snakemake_config)
    defaults = read_default_settings()
    file_overrides = {}
    if settings_file := command_overrides.pop("settings_file", None):
        file_settings = read_settings(resolve_path(str(settings_file), invocation_directory))
        file_overrides = normalize_overrides(WorkflowConfig, file_settings, defaults)
    command_overrides = normalize_overrides(
        WorkflowConfig, command_overrides, defaults, file_overrides
    )
    return merge_settings(file_overrides, command_overrides)
