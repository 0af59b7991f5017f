"""The decision whether a training step runs as a CUDA graph."""

from salnet_train.backends.base import Backend, StepFunction
from salnet_train.config.method import Architecture


def capture_step(step: StepFunction, backend: Backend, settings: Architecture) -> StepFunction:
    """Return `step` wrapped by `backend.capture_step`, unless `settings` has a plugin.

    A plugin may branch on tensor values, and a replayed graph would always take the same branch.
    """
    return step if settings.plugin_paths else backend.capture_step(step)
