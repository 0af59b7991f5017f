"""Tests that the CPU kernels leave the thread settings of their host process unchanged."""

import json
import os
import subprocess
import sys

# Numba starts its threading layer only once per process, so this script needs a new process.
THREAD_SETTINGS_SCRIPT = """
import json

import numba
import torch

from salnet_train.backends.cpu.pairs import pool_pairs

torch.set_num_threads(1)
maps = torch.zeros(1, 1, 2, 2, 64)
pool_pairs(maps, maps)
settings = {
    "torch_thread_count": torch.get_num_threads(),
    "numba_thread_count": numba.get_num_threads(),
    "layer_priority": numba.config.THREADING_LAYER_PRIORITY,
}
print(json.dumps(settings))
"""


def test_jit_kernel_on_first_call_preserves_thread_settings():
    environment = os.environ | {
        "NUMBA_NUM_THREADS": "3",
        "NUMBA_THREADING_LAYER_PRIORITY": "workqueue tbb omp",
    }

    stdout = subprocess.check_output(
        [sys.executable, "-c", THREAD_SETTINGS_SCRIPT], env=environment
    )

    assert json.loads(stdout) == {
        "torch_thread_count": 1,
        "numba_thread_count": 3,
        "layer_priority": ["workqueue", "tbb", "omp"],
    }
