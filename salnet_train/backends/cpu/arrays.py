"""Conversion and allocation of the NumPy arrays that the kernels read and write."""

import numpy as np
import torch
from torch import Tensor

from salnet_train.backends.cpu.jit import jit_helper
from salnet_train.backends.cpu.vectors import CHANNEL_COUNT

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4


def convert_to_array(tensor: Tensor) -> np.ndarray:
    """Return `tensor` as a contiguous NumPy array, without a copy if `tensor` is contiguous.

    NumPy has no bfloat16, so the bits of a bfloat16 tensor are returned as uint16.
    """
    tensor = tensor.detach().contiguous()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.view(torch.uint16)
    return tensor.numpy()


@jit_helper
def allocate_aligned_zeros(row_count: int, column_count: int) -> np.ndarray:
    """Return float32 zeros of shape (row_count, column_count, 64) that start on a cache line.

    A vector load that spans two cache lines takes twice as long as an aligned load.
    """
    element_count = row_count * column_count * CHANNEL_COUNT
    buffer = np.zeros(element_count + _CACHE_LINE_BYTES // _FLOAT_BYTES, np.float32)
    # The index of the first element of `buffer` whose address is a multiple of the cache line size.
    start = np.int64(-buffer.ctypes.data % _CACHE_LINE_BYTES) // _FLOAT_BYTES
    return buffer[start : start + element_count].reshape(row_count, column_count, CHANNEL_COUNT)
