"""Creation of timm models from a name in timm's registry, `hf-hub:ID` or `local-dir:PATH`."""

import json
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import parse_model_name, resolve_model_input_args

from salprep.errors import InputError
from salprep.learning.hub import fetch_hub_file
from salprep.learning.log_levels import suppress_log_warnings
from salprep.learning.timm_sources import InputSizeError

_SOURCE_PREFIXES = ("hf-hub:", "hf_hub:", "local-dir:")


def is_timm_model_name(name: str) -> bool:
    """Return whether `name` is in timm's registry, or has a prefix that selects another source."""
    return name.startswith(_SOURCE_PREFIXES) or timm.is_model(name)


def create_timm_model(name: str, pretrained: bool, image_size: int, **options: Any) -> Any:
    """Create a timm model.

    Args:
        name: The model's name in timm's registry, `hf-hub:ID` or `local-dir:PATH`.
        pretrained: Whether to load its pretrained weights. They are downloaded unless cached.
        image_size: The input's side length in pixels. Only models with a fixed input size use it.
        **options: Further arguments for `timm.create_model`.

    Returns:
        The model, with the attribute `fixed_size`: its (height, width), or None if it accepts
        any size.

    Raises:
        DownloadError: If a file of the model cannot be downloaded.
        InputSizeError: If the model cannot be created at `image_size`, a non-native size.
        InputError: If there is no such model, or its files are invalid.
    """
    arguments = resolve_model_arguments(name, pretrained)
    config = arguments["pretrained_cfg"]
    if config["fixed_input_size"]:
        arguments["img_size"] = image_size
    try:
        # timm warns about the unused classifier weights whenever it loads a feature extractor.
        with suppress_log_warnings("timm.models._builder"):
            model: Any = timm.create_model(pretrained=pretrained, **arguments | options)
    except (EOFError, OSError, SafetensorError, UnpicklingError) as error:
        location = config.get("file") or config.get("url")
        raise InputError(f"Cannot read the weights of {name} from {location}: {error}") from None
    except (AssertionError, RuntimeError, ValueError) as error:
        message = f"timm cannot create {name} with size={image_size}: {error}"
        native_size = config["input_size"][-1]
        if config["fixed_input_size"] and image_size != native_size:
            raise InputSizeError(message, native_size) from None
        raise InputError(message) from None
    model.fixed_size = (image_size, image_size) if config["fixed_input_size"] else None
    return model


def resolve_model_arguments(name: str, pretrained: bool) -> dict[str, Any]:
    """Return the arguments with which `timm.create_model` creates `name` from local files.

    timm itself would send a request to the Hub on every load, even for cached files. The weights
    are fetched only if `pretrained` is true.

    Raises:
        InputError: If there is no such model, or its files are invalid or cannot be downloaded.
    """
    try:
        return _resolve_local_arguments(name, pretrained)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read the configuration of the model {name}: {error}") from None
    except KeyError as error:
        raise InputError(
            f"{name} is not a timm model, because its config.json lacks the key {error}."
        ) from None


def _resolve_local_arguments(name: str, pretrained: bool) -> dict[str, Any]:
    """Return the result of `resolve_model_arguments`, but let timm's exceptions propagate."""
    source, model_id = parse_model_name(name)
    if source == "hf-hub":
        name = f"local-dir:{_fetch_model_directory(model_id, pretrained)}"
    elif source == "local-dir":
        name = f"local-dir:{Path(model_id).expanduser()}"
    arguments = resolve_model_input_args(name)
    config = arguments["pretrained_cfg"]
    if pretrained and config.get("hf_hub_id"):
        repository, _, revision = config["hf_hub_id"].partition("@")
        config["file"] = str(_fetch_weights(repository, revision or None, config))
        # Only the value "hf" means that the Hub's copy of the weights needs the model's own loader.
        config["custom_load"] = config.get("custom_load") == "hf"
    return arguments


def _fetch_model_directory(model_id: str, with_weights: bool) -> Path:
    """Return a local directory with the files of `model_id`, which is `repository[@revision]`."""
    repository, _, revision = model_id.partition("@")
    config_path = fetch_hub_file(repository, revision or None, ["config.json"])
    if with_weights:
        config = json.loads(config_path.read_bytes()).get("pretrained_cfg", {})
        commit = config_path.parent.name  # The Hub's cache has one directory for each commit.
        _fetch_weights(repository, commit, config)
    return config_path.parent


def _fetch_weights(repository: str, revision: str | None, config: dict[str, Any]) -> Path:
    """Return the local path of the weights file that is specified in timm's `config`.

    As in timm, a safetensors file is preferred to the pickle file of the same weights.
    """
    file_name = config.get("hf_hub_filename") or "pytorch_model.bin"
    safe_name = file_name.replace("pytorch_model.bin", "model.bin").replace(".bin", ".safetensors")
    return fetch_hub_file(repository, revision, [safe_name, file_name])
