"""The global random generators of Python, NumPy and torch. A user's plugin may use any of them."""

import random
from typing import Any

import numpy as np
import torch


def seed_global_generators(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch with `seed`."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed)


def get_random_states() -> dict[str, Any]:
    """Return the states of all global generators, in types that `torch.load` accepts as safe."""
    algorithm, numpy_key, *numpy_remainder = np.random.get_state()  # noqa: NPY002
    return {
        "python": random.getstate(),
        "numpy": (algorithm, np.asarray(numpy_key).tolist(), *numpy_remainder),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_available() else None,
    }


def set_random_states(states: dict[str, Any]) -> None:
    """Restore the `states` that `get_random_states` returned."""
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])  # noqa: NPY002
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None:
        torch.cuda.set_rng_state(states["cuda"])
