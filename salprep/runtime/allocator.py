"""Tuning of the C memory allocator. It affects the whole process, so only the CLI applies it."""

import ctypes
import platform

# These `mallopt` parameters are defined in glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def configure_allocator() -> None:
    """Make glibc keep freed memory for reuse. Do nothing if the C library is not glibc.

    By default glibc returns large blocks to the operating system, so allocating a network's
    activations causes page faults at every step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)  # Allocate large blocks on the heap instead of with mmap.
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)  # Shrink the heap only if 2 GiB of it is free.
