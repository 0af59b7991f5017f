"""Selection of the device and the floating-point precision for networks."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from salprep.runtime.allocator import configure_allocator


def is_float32_requested() -> bool:
    """Return whether the environment sets SALNET_FLOAT32=1, which disables reduced precision."""
    return os.environ.get("SALNET_FLOAT32") == "1"


def configure_process() -> None:
    """Configure the memory allocator, and disable TF32 convolutions if SALNET_FLOAT32=1 is set.

    Both changes affect the whole process, so commands call this function but the Python API does
    not.
    """
    configure_allocator()
    if is_float32_requested():
        torch.backends.cudnn.allow_tf32 = False


def select_device() -> torch.device:
    """Return the CUDA device if there is one that PyTorch supports, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() and _is_gpu_supported() else "cpu")


@cache
def _is_gpu_supported() -> bool:
    """Return whether this build of PyTorch has kernels for the GPU, and log a message if not."""
    try:
        torch.ones(1, device="cuda")
    except RuntimeError as error:
        # A GPU that is busy or out of memory must raise an error instead of falling back to the
        # much slower CPU.
        if "no kernel image" not in str(error):
            raise
        print(
            f"Using the CPU, because PyTorch {torch.__version__} has no kernels for the GPU "
            f"{torch.cuda.get_device_name()}. To use the GPU, install a build that supports it "
            "from https://pytorch.org/get-started/locally/.",
            file=sys.stderr,
        )
        return False
    return True


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` has native bfloat16 support, and float32 if not.

    Emulated bfloat16 is many times slower than float32. SALNET_FLOAT32=1 forces float32.
    """
    if is_float32_requested():
        return torch.float32
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def get_precision_key() -> str:
    """Return the device type and dtype, such as "cpu torch.float32", for use in a cache key."""
    device = select_device()
    return f"{device.type} {select_dtype(device)}"


@contextmanager
def apply_float32_request() -> Iterator[None]:
    """Disable TF32 convolutions inside the `with` block if SALNET_FLOAT32=1 is set.

    By default cuDNN computes float32 convolutions in TF32, which has only 10 bits of mantissa.
    """
    must_disable_tf32 = is_float32_requested() and torch.backends.cudnn.allow_tf32
    if not must_disable_tf32:
        yield
        return
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = True


@contextmanager
def autocast(device: torch.device) -> Iterator[None]:
    """Run the `with` block in the dtype that `select_dtype` returns for `device`."""
    use_bfloat16 = select_dtype(device) == torch.bfloat16
    with apply_float32_request(), torch.autocast(device.type, torch.bfloat16, use_bfloat16):
        yield
