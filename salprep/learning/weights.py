"""Weights files: safetensors files whose header holds the network's name and settings."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from salprep.errors import CorruptFileError, DivergenceError
from salprep.io.atomic import write_atomically
from salprep.io.format_version import check_format

FORMAT_VERSION = 1
HEADER_KEY = "salnet"


def check_finite(state: Mapping[Any, Any], path: Path) -> None:
    """Raise DivergenceError if the nested `state`, to be saved at `path`, has a NaN or infinity."""
    for value in state.values():
        if isinstance(value, Mapping):
            check_finite(value, path)
        elif isinstance(value, Tensor) and not value.isfinite().all():
            raise DivergenceError(f"The weights are NaN or infinite, so {path} was not written.")


def hash_tensors(tensors: Iterable[Tensor]) -> str:
    """Return a hash of the values of `tensors`, which may be on any device."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_weights(
    path: Path, kind: str, state: dict[str, Tensor], settings: dict[str, Any]
) -> None:
    """Write a weights file atomically.

    Args:
        path: The file to write.
        kind: The name of the network, such as "mnl". `read_weights` checks it.
        state: The tensors to store, on any device.
        settings: JSON-serializable settings to store with them.

    Raises:
        DivergenceError: If a tensor is not finite.
    """
    # The header is one metadata entry, because safetensors writes several entries in a random
    # order, and the same weights would then give different files.
    header = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, "settings": settings})
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    check_finite(tensors, path)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {HEADER_KEY: header}))


def read_weights(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the settings that `write_weights` stored at `path`.

    Raises:
        InputError: If the file is corrupt, is not of this `kind`, or is from a newer release.
    """
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get(HEADER_KEY, "{}"))
            check_format(path, header, kind, FORMAT_VERSION)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise CorruptFileError(f"{path} is truncated or corrupt: {error}") from None
    return tensors, header["settings"]
