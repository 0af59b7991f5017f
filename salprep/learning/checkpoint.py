"""Checkpoints, from which an interrupted training run resumes with exactly the same state."""

import io
import os
import pickle
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from salprep.errors import CorruptFileError, InputError
from salprep.io.atomic import check_writable, write_atomically
from salprep.learning.checkpoint_paths import (
    get_checkpoint_path,
    list_checkpoints,
    remove_checkpoints,
)
from salprep.learning.random_state import get_random_states, set_random_states
from salprep.learning.weights import check_finite
from salprep.runtime.device import get_precision_key

INTERVAL_VARIABLE = "SALNET_CHECKPOINT_SECONDS"
MIN_INTERVAL_SECONDS = 60
MAX_SAVE_TIME_FRACTION = 0.05


class Stateful(Protocol):
    """An object whose state a checkpoint can hold, such as a module or an optimizer."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> object: ...


class TensorDict(dict[str, Tensor]):
    """A dictionary of tensors that a checkpoint can save and restore."""

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.update(state)


class Checkpoint:
    """The checkpoint file of one training run. Construction loads the file if it exists.

    Args:
        output_path: The file that the run produces. The checkpoint is stored beside it.
        cache_key: A JSON-serializable description of the run's stage version, settings and data.

    Attributes:
        metadata: The metadata of the loaded checkpoint, or an empty dictionary if there is none.

    Raises:
        InputError: If the directory is not writable, or the checkpoint file is corrupt.
    """

    def __init__(self, output_path: Path, cache_key: object) -> None:
        check_writable(output_path)
        self.output_path = output_path
        self.path = get_checkpoint_path(output_path, [cache_key, get_precision_key()])
        self._saved_state: dict[str, Any] = {}
        if self.path.exists():
            self._saved_state = _read_checkpoint(self.path)
            print(f"Resuming from {self.path}", flush=True)
        elif stale_paths := list_checkpoints(output_path):
            print(
                f"{stale_paths[0]} does not match the current settings, data, version or device. "
                "Restarting at step 0."
            )
        self.metadata: dict[str, Any] = self._saved_state.get("metadata", {})
        self._schedule_next_save(last_save_seconds=0)

    @property
    def is_due(self) -> bool:
        """Whether the interval between checkpoints has elapsed."""
        return time.monotonic() >= self._next_save_time

    def restore_state(self, components: Mapping[str, Stateful]) -> None:
        """Load the saved state, if there is one, into `components` and the random generators.

        Call this directly before the first step, so that nothing else consumes random numbers.
        """
        if not self._saved_state:
            return
        for name, state in self._saved_state["components"].items():
            components[name].load_state_dict(state)
        set_random_states(self._saved_state["random_states"])
        self._saved_state = {}

    def save_state(self, components: Mapping[str, Stateful], metadata: dict[str, Any]) -> None:
        """Write the state of `components`, the random states and `metadata` atomically.

        Raises:
            DivergenceError: If a tensor is not finite. The previous checkpoint is then kept.
        """
        start_time = time.monotonic()
        states = {name: component.state_dict() for name, component in components.items()}
        check_finite(states, self.path)
        saved_state = {
            "components": states,
            "metadata": metadata,
            "random_states": get_random_states(),
        }
        # When torch.save writes the file itself, it reports a full disk without the cause.
        buffer = io.BytesIO()
        torch.save(saved_state, buffer)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())
        self._schedule_next_save(time.monotonic() - start_time)

    def remove_files(self, keep_latest: bool) -> None:
        """Delete the output's checkpoints. Call this after the output is complete.

        With `keep_latest`, the file `self.path` is kept, so that a repeated job writes its output
        without training again.
        """
        remove_checkpoints(self.output_path, exclude=self.path if keep_latest else None)

    def _schedule_next_save(self, last_save_seconds: float) -> None:
        """Set the time at which `is_due` becomes true.

        The interval is at least MIN_INTERVAL_SECONDS, and long enough that saves of
        `last_save_seconds` take at most MAX_SAVE_TIME_FRACTION of the time. The environment
        variable INTERVAL_VARIABLE overrides the interval.
        """
        interval = _read_interval_override()
        if interval is None:
            interval = max(MIN_INTERVAL_SECONDS, last_save_seconds / MAX_SAVE_TIME_FRACTION)
        self._next_save_time = time.monotonic() + interval


def _read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the state saved at `path`, on the CPU, or raise CorruptFileError."""
    buffer = io.BytesIO(path.read_bytes())
    try:
        return torch.load(buffer, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, ValueError, OSError, pickle.UnpicklingError):
        raise CorruptFileError(
            f"The checkpoint {path} is truncated or corrupt. Delete it to restart at step 0."
        ) from None


def _read_interval_override() -> float | None:
    """Return the seconds in the environment variable INTERVAL_VARIABLE, or None if it is unset."""
    value = os.environ.get(INTERVAL_VARIABLE)
    try:
        return float(value) if value else None
    except ValueError:
        raise InputError(f"{INTERVAL_VARIABLE} must be a number, not '{value}'.") from None
