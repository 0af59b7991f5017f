"""Selection of the fastest backend for a device. Numba and Triton are imported only if needed."""

import sys
from functools import cache, partial
from subprocess import CalledProcessError

import torch

from salnet_train.backends import reference
from salnet_train.backends.base import REFERENCE_KERNELS, Backend, Kernels
from salprep.learning.cuda_graph import CudaGraphStep
from salprep.runtime.device import select_dtype


def select_backend(device: torch.device, dtype: torch.dtype | None = None) -> Backend:
    """Return the fastest backend for `device`. `dtype` defaults to `select_dtype(device)`."""
    dtype = dtype or select_dtype(device)
    if device.type == "cpu":
        return Backend(dtype, optimized=True, load_kernels=partial(_load_cpu_kernels, dtype))
    if device.type == "cuda":
        return Backend(
            dtype, optimized=True, load_kernels=_load_cuda_kernels, capture_step=CudaGraphStep
        )
    return Backend(dtype, optimized=True)


@cache
def _load_cpu_kernels(dtype: torch.dtype) -> Kernels:
    """Import the Numba kernels, and return the fastest CPU operators for `dtype`."""
    from salnet_train.backends.cpu import convolution, norm, pairs, stem, wide_convolution

    # PyTorch's convolution uses AMX matrix units, which are faster than the Winograd kernel.
    has_amx = dtype == torch.bfloat16 and torch.cpu.get_capabilities().get("amx_tile", False)
    return Kernels(
        convolve=reference.convolve if has_amx else convolution.convolve,
        convolve_wide=wide_convolution.convolve if dtype == torch.float32 else reference.convolve,
        apply_norm_relu=norm.apply_norm_relu,
        apply_stem=stem.apply_stem,
        pool_pairs=pairs.pool_pairs,
    )


@cache
def _load_cuda_kernels() -> Kernels:
    """Return the Triton kernels, or log the cause and return REFERENCE_KERNELS if Triton fails."""
    try:
        from triton.runtime import driver

        # Creating the driver builds a C extension, which needs a compiler and Python's headers.
        driver.active.get_current_target()
    except (AssertionError, CalledProcessError, ImportError, OSError, RuntimeError) as error:
        print(
            f"Using PyTorch's slower GPU operators, because Triton cannot run: {error}",
            file=sys.stderr,
        )
        return REFERENCE_KERNELS
    from salnet_train.backends.cuda import norm, pairs

    return Kernels(
        apply_norm_relu=norm.apply_norm_relu,
        apply_stem=partial(reference.apply_stem, norm_relu=norm.apply_norm_relu),
        pool_pairs=pairs.pool_pairs,
    )
