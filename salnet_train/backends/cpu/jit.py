"""Decorators that compile functions with Numba and run parallel kernels on torch's threads.

All the decorators use NumPy's error model, which omits Python's check for division by zero.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numba
import torch

# Compiles a serial function that kernels call. LLVM decides whether to inline it.
jit_helper = numba.njit(cache=True, error_model="numpy")
# Compiles a function that is always inlined, so that its vectors stay in registers.
jit_inline = numba.njit(error_model="numpy", forceinline=True)


def jit_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` as a parallel kernel, which Python code can call but Numba code cannot.

    The kernel's `prange` loops use `get_kernel_thread_count()` threads. Numba's thread count is
    restored after each call, so other Numba code in the process is not affected.
    """
    kernel = numba.njit(cache=True, error_model="numpy", parallel=True)(function)

    @wraps(function)
    def run_kernel(*arguments: Any, **keywords: Any) -> None:
        """Call `kernel` with torch's thread count, and then restore Numba's thread count."""
        _start_threading_layer()
        previous_thread_count = numba.get_num_threads()
        numba.set_num_threads(get_kernel_thread_count())
        try:
            kernel(*arguments, **keywords)
        finally:
            numba.set_num_threads(previous_thread_count)

    return run_kernel


def get_kernel_thread_count() -> int:
    """Return torch's thread count, limited to the size of Numba's thread pool."""
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


@cache
def _start_threading_layer() -> None:
    """Start Numba's threading layer, unless the process has already started a layer.

    OpenMP is preferred because it shares torch's threads. Any other layer creates a second pool,
    and each pool's idle threads then busy-wait on the cores that the other pool needs.
    """
    torch_thread_count = torch.get_num_threads()
    previous_priority = numba.config.THREADING_LAYER_PRIORITY
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    try:
        numba.get_num_threads()  # The first call starts the layer.
    finally:
        numba.config.THREADING_LAYER_PRIORITY = previous_priority
        # Starting the layer overwrites OpenMP's thread count, which torch also uses.
        torch.set_num_threads(torch_thread_count)
