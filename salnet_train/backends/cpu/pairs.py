"""ReLU and 2×2 max-pooling of the sum of each pair of a query map and a class map.

The unpooled sums would be four times as large as the output, so they are never stored. The forward
pass adds two windows in registers and writes only their maximum. The backward pass repeats that
addition to find the pixel that receives the gradient.

Each kernel call processes one episode. Each thread takes different rows of the maps, so that a row
of every class map stays in the cache for all queries, and no two threads write the same gradient.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from salnet_train.backends.cpu.arrays import convert_to_array
from salnet_train.backends.cpu.jit import jit_kernel
from salnet_train.backends.cpu.pooling import (
    add_windows,
    backpropagate_relu_max_pool,
    load_window,
    select_window_max,
    store_window,
)
from salnet_train.backends.cpu.vectors import (
    CHANNEL_COUNT,
    fill_vector,
    iter_channel_starts,
    load_vector,
    select_maximum,
    store_vector,
)


def pool_pairs(class_maps: Tensor, query_maps: Tensor) -> Tensor:
    """Compute `max_pool(relu(query_map + class_map))` for every pair within each episode.

    Args:
        class_maps: Maps of shape (episodes, way, height, width, 64), in float32 or bfloat16.
        query_maps: Maps of shape (episodes, queries, height, width, 64), with the dtype of
            `class_maps`.

    Returns:
        Feature maps of shape (episodes, queries, way, height / 2, width / 2, 64).

    Raises:
        ValueError: If the height or width is odd.
    """
    height, width = class_maps.shape[2:4]
    if height % 2 or width % 2:  # The backward pass writes only pixels that are in a window.
        raise ValueError(f"class_maps must have an even height and width, but is {height}×{width}.")
    return _FusedPairPooling.apply(class_maps, query_maps)


@jit_kernel
def _pool_episode(class_maps: np.ndarray, query_maps: np.ndarray, outputs: np.ndarray) -> None:
    """Write `pool_pairs` of one episode to `outputs`. The arrays have no episode axis."""
    for row in prange(outputs.shape[2]):
        for query_index in range(len(query_maps)):
            for class_index in range(len(class_maps)):
                query_map = query_maps[query_index]
                class_map = class_maps[class_index]
                for column in range(outputs.shape[3]):
                    for channel in iter_channel_starts():
                        query_window = load_window(query_map, row, column, channel)
                        class_window = load_window(class_map, row, column, channel)
                        maximum = select_window_max(add_windows(query_window, class_window))
                        output_index = (query_index, class_index, row, column, channel)
                        store_vector(outputs, output_index, select_maximum(0, maximum))


@jit_kernel
def _backpropagate_episode(
    class_maps: np.ndarray,
    query_maps: np.ndarray,
    grad_outputs: np.ndarray,
    grad_class_maps: np.ndarray,
    grad_query_maps: np.ndarray,
) -> None:
    """Backpropagate `grad_outputs` through `pool_pairs` for one episode.

    The gradient of `class_maps` is added to `grad_class_maps`, and the gradient of `query_maps`
    overwrites `grad_query_maps`. The arrays have no episode axis.
    """
    for row in prange(grad_outputs.shape[2]):
        for query_index in range(len(query_maps)):
            query_map = query_maps[query_index]
            grad_query_map = grad_query_maps[query_index]
            for column in range(grad_outputs.shape[3]):
                for channel in iter_channel_starts():
                    query_window = load_window(query_map, row, column, channel)
                    grad_query = (fill_vector(0), fill_vector(0), fill_vector(0), fill_vector(0))
                    for class_index in range(len(class_maps)):
                        class_map = class_maps[class_index]
                        grad_class_map = grad_class_maps[class_index]
                        class_window = load_window(class_map, row, column, channel)
                        pair_window = add_windows(query_window, class_window)
                        output_index = (query_index, class_index, row, column, channel)
                        grad_output = load_vector(grad_outputs, output_index)
                        grad_pair = backpropagate_relu_max_pool(pair_window, grad_output)
                        grad_query = add_windows(grad_query, grad_pair)
                        grad_class = load_window(grad_class_map, row, column, channel)
                        grad_class = add_windows(grad_class, grad_pair)
                        store_window(grad_class_map, row, column, channel, grad_class)
                    store_window(grad_query_map, row, column, channel, grad_query)


class _FusedPairPooling(torch.autograd.Function):
    """The autograd function of `pool_pairs`."""

    @staticmethod
    def forward(ctx: Any, class_maps: Tensor, query_maps: Tensor) -> Tensor:
        """Compute `pool_pairs` with one kernel call for each episode."""
        ctx.save_for_backward(class_maps, query_maps)
        episode_count, way, height, width, _ = class_maps.shape
        query_count = query_maps.shape[1]
        outputs = class_maps.new_empty(
            episode_count, query_count, way, height // 2, width // 2, CHANNEL_COUNT
        )
        arrays = [convert_to_array(tensor) for tensor in (class_maps, query_maps, outputs)]
        for episode_arrays in zip(*arrays, strict=True):
            _pool_episode(*episode_arrays)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients of `class_maps` and `query_maps`, given `grad_outputs`."""
        class_maps, query_maps = ctx.saved_tensors
        # `grad_class_maps` accumulates over the queries, and would lose small terms in bfloat16.
        grad_class_maps = torch.zeros(class_maps.shape, dtype=torch.float32)
        grad_query_maps = query_maps.new_empty(query_maps.shape)
        tensors = (class_maps, query_maps, grad_outputs, grad_class_maps, grad_query_maps)
        arrays = [convert_to_array(tensor) for tensor in tensors]
        for episode_arrays in zip(*arrays, strict=True):
            _backpropagate_episode(*episode_arrays)
        return grad_class_maps.to(class_maps.dtype), grad_query_maps
