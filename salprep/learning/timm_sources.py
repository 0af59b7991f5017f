"""Hashes of a timm model's files. The import of timm is deferred, because it takes seconds."""

from pathlib import Path
from typing import NamedTuple

from salprep.errors import InputError
from salprep.io.content_hashes import hash_file_once
from salprep.io.hashing import hash_json
from salprep.learning.hub import fetch_hub_file, find_cached_file

_WEIGHTS_FILE_NAME = "model.safetensors"  # timm prefers this file to all other weights files.
_OTHER_WEIGHTS_SUFFIXES = ".safetensors", ".pth", ".tar", ".bin"


class InputSizeError(InputError):
    """A timm model fails at the requested input size.

    Attributes:
        native_size: The side of the images that the model was trained on, in pixels.
    """

    def __init__(self, message: str, native_size: int) -> None:
        super().__init__(message, native_size)
        self.message = message
        self.native_size = native_size

    def __str__(self) -> str:
        return f"{self.message}\nThe model was trained at size={self.native_size}."


class ModelHashes(NamedTuple):
    """The hashes of a timm model's files."""

    weights: str
    config: str | None  # None for a model of timm's registry, which needs no config.json.


def hash_model_files(name: str) -> ModelHashes:
    """Return the hashes of the files of the timm model `name`, which are downloaded if necessary.

    timm is not imported if `name` is in timm's registry and its weights are already downloaded.

    Raises:
        InputError: If there is no such model, or its files are invalid or cannot be downloaded.
    """
    repository = f"timm/{name}"
    if ":" not in name and find_cached_file(repository, None, [_WEIGHTS_FILE_NAME]):
        return ModelHashes(
            hash_file_once(fetch_hub_file(repository, None, [_WEIGHTS_FILE_NAME])), None
        )

    from salprep.learning.timm_models import resolve_model_arguments

    config = resolve_model_arguments(name, pretrained=True)["pretrained_cfg"]
    if not config.get("file"):  # torch downloads these weights, and caches them by their URL.
        return ModelHashes(hash_json(config.get("url")), None)
    path = Path(config["file"])
    if path.is_dir():
        return ModelHashes(_hash_weights_in_directory(path), hash_file_once(path / "config.json"))
    return ModelHashes(hash_file_once(path), None)


def _hash_weights_in_directory(directory: Path) -> str:
    """Return a hash of the files in `directory` from which timm may load the weights."""
    if (directory / _WEIGHTS_FILE_NAME).exists():
        return hash_file_once(directory / _WEIGHTS_FILE_NAME)
    paths = sorted(directory.iterdir())
    return "".join(hash_file_once(path) for path in paths if path.suffix in _OTHER_WEIGHTS_SUFFIXES)
