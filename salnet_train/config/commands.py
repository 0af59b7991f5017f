"""The settings of a single-stage command, whose options override an optional settings file."""

from pathlib import Path
from typing import Any

from salnet_train.config.defaults import read_default_settings
from salnet_train.config.overrides import normalize_overrides
from salnet_train.config.run import EpisodicRunConfig
from salnet_train.config.workflow import WorkflowConfig, load_config
from salprep.errors import InputError
from salprep.io.settings_file import read_settings
from salprep.io.store import open_store, read_store_settings
from salprep.runtime.names import match_known_name
from salprep.runtime.settings import merge_settings


def load_command_config(
    config_path: Path | None, store_path: Path, **options: Any
) -> WorkflowConfig:
    """Merge a command's `options` over the settings file `config_path`, and validate the result.

    Args:
        config_path: The value of --configfile. The file is applied as the workflow applies it to
            the dataset of `store_path`, which includes the settings under `datasets`.
        store_path: The store that the command reads.
        **options: Top-level settings. A value of None is an option that the user omitted.

    Raises:
        InputError: If the file or the store cannot be read, or a setting is unknown or invalid.
    """
    options = {key: value for key, value in options.items() if value is not None}
    if config_path is None:
        return load_config(options)
    file_settings = normalize_overrides(
        WorkflowConfig, read_settings(config_path), read_default_settings()
    )
    with open_store(store_path) as store:
        dataset = read_store_settings(store)["dataset"]
    # A dataset's settings have the highest precedence, so the options are merged over them.
    return load_config(merge_settings(file_settings, {"datasets": {dataset: options}}), dataset)


def build_untrained_run(method_name: str) -> EpisodicRunConfig | None:
    """Return the run settings of the built-in frozen encoder `method_name`, such as "dinov2".

    Returns:
        The settings, or None if no built-in method is called `method_name`.

    Raises:
        InputError: If the method has weights that must be trained.
    """
    methods = read_default_settings()["methods"]
    if match_known_name(method_name, methods) not in methods:
        return None
    config = load_config({"method": method_name})
    if config.selected_method.training_stages:
        raise InputError(
            f"The method {config.method} must be trained before it can be evaluated. Run `salnet "
            f"train --method {config.method}`, and pass the run's directory."
        )
    return config.build_episodic_run(shot=1)
