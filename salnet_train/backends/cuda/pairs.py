"""ReLU and 2×2 max-pooling of the sum of each pair of a query map and a class map.

The unpooled sums would be four times as large as the output, so they are never stored. The forward
pass adds two windows in registers and writes only their maximum. The backward pass repeats that
addition to find the pixel that receives the gradient.

Pairs are numbered by episode, then query, then class. The first axis of a kernel's grid selects the
map that a program writes, and the second selects a block of windows in that map. Each gradient is
summed by a single program, so no atomic additions are needed and the results are deterministic.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from salnet_train.backends.cuda.windows import (
    CHANNEL_COUNT,
    is_new_maximum,
    load_pixels,
    store_pixels,
    unravel_window_index,
)

_BLOCK_SIZE = tl.constexpr(16)

# `do_not_specialize` stops Triton from recompiling a kernel for a size of 1 or a multiple of 16.
_jit_kernel = triton.jit(do_not_specialize=["way", "query_count", "height", "width"])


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
    if height % 2 or width % 2:  # The kernels assume that every pixel is in a complete window.
        raise ValueError(f"class_maps must have an even height and width, but is {height}×{width}.")
    return _FusedPairPooling.apply(class_maps.contiguous(), query_maps.contiguous())


@triton.jit
def _locate_windows(height: int, width: int) -> tuple:
    """Locate this Triton program's block of 2×2 windows in a map of `height` × `width` pixels.

    Returns:
        window_indices: The index of each window within the map, of shape (block,).
        mask: Whether each window is inside the map.
        top_left_indices: The index of each window's top left pixel within the map.
    """
    window_indices = tl.program_id(1) * _BLOCK_SIZE + tl.arange(0, _BLOCK_SIZE)
    map_indices, row_indices, column_indices = unravel_window_index(
        window_indices, height, width, 2
    )
    mask = map_indices == 0  # The last block can extend beyond the end of the map.
    return window_indices, mask, 2 * (row_indices * width + column_indices)


@triton.jit
def _pool_pair_windows(
    class_maps: tl.tensor,
    query_maps: tl.tensor,
    pair_index: int,
    way: int,
    query_count: int,
    height: int,
    width: int,
) -> tuple:
    """Add a class map to a query map in this Triton program's windows, and max-pool the sums.

    `pair_index` selects the two maps. Pairs are numbered by episode, then query, then class.

    Returns:
        output_indices: The index of each window's pixel in the output, of shape (block,).
        mask: Whether each window is inside the map, of shape (block,).
        maximum: The largest sum in each window, of shape (block, 64).
        argmax: The position of `maximum` within its window, in row-major order.
    """
    window_indices, mask, top_left_indices = _locate_windows(height, width)
    episode_index = pair_index // (query_count * way)
    class_map_index = episode_index * way + pair_index % way
    class_pixel_indices = top_left_indices + class_map_index * height * width
    query_map_index = pair_index // way
    query_pixel_indices = top_left_indices + query_map_index * height * width

    class_pixels = load_pixels(class_maps, class_pixel_indices, mask)
    query_pixels = load_pixels(query_maps, query_pixel_indices, mask)
    maximum = class_pixels + query_pixels
    argmax = tl.zeros_like(maximum)
    for position in tl.static_range(1, 4):
        offset = position // 2 * width + position % 2
        class_pixels = load_pixels(class_maps, class_pixel_indices + offset, mask)
        query_pixels = load_pixels(query_maps, query_pixel_indices + offset, mask)
        pair_sums = class_pixels + query_pixels
        is_maximum = is_new_maximum(pair_sums, maximum)
        maximum = tl.where(is_maximum, pair_sums, maximum)
        argmax = tl.where(is_maximum, position, argmax)
    output_indices = pair_index * (height * width // 4) + window_indices
    return output_indices, mask, maximum, argmax


@_jit_kernel
def _compute_pooled_pairs(
    class_maps: tl.tensor,
    query_maps: tl.tensor,
    outputs: tl.tensor,
    way: int,
    query_count: int,
    height: int,
    width: int,
) -> None:
    """Write `max_pool(relu(query_map + class_map))` for one block of windows to `outputs`.

    The first axis of the launch grid selects the pair of maps, and the second selects the block.
    """
    pair_index = tl.program_id(0)
    output_indices, mask, maximum, _argmax = _pool_pair_windows(
        class_maps, query_maps, pair_index, way, query_count, height, width
    )
    # Unlike `tl.maximum`, `tl.where` makes the ReLU propagate a NaN.
    store_pixels(outputs, output_indices, mask, tl.where(maximum < 0, 0, maximum))


@_jit_kernel
def _compute_grad_maps(
    class_maps: tl.tensor,
    query_maps: tl.tensor,
    grad_outputs: tl.tensor,
    grad_maps: tl.tensor,
    way: int,
    query_count: int,
    height: int,
    width: int,
    is_class_gradient: tl.constexpr,
) -> None:
    """Write one block of one map's gradient, summed over the map's pairs, to `grad_maps`.

    The map belongs to `class_maps` if `is_class_gradient` is true, or to `query_maps` if it is
    false. Pairs are numbered by episode, then query, then class. The pairs of a class map are
    therefore `way` apart, and the pairs of a query map are consecutive.
    """
    map_index = tl.program_id(0)
    if is_class_gradient:
        episode_index = map_index // way
        first_pair_index = episode_index * query_count * way + map_index % way
        pair_stride = way
        pair_count = query_count
    else:
        first_pair_index = map_index * way
        pair_stride = 1
        pair_count = way

    grad_top_left = tl.zeros((_BLOCK_SIZE, CHANNEL_COUNT), tl.float32)
    grad_top_right = grad_top_left
    grad_bottom_left = grad_top_left
    grad_bottom_right = grad_top_left
    for iteration in range(pair_count):
        pair_index = first_pair_index + iteration * pair_stride
        output_indices, output_mask, maximum, argmax = _pool_pair_windows(
            class_maps, query_maps, pair_index, way, query_count, height, width
        )
        grad_maximum = tl.where(
            maximum > 0, load_pixels(grad_outputs, output_indices, output_mask), 0
        )
        grad_top_left += tl.where(argmax == 0, grad_maximum, 0)
        grad_top_right += tl.where(argmax == 1, grad_maximum, 0)
        grad_bottom_left += tl.where(argmax == 2, grad_maximum, 0)
        grad_bottom_right += tl.where(argmax == 3, grad_maximum, 0)

    _window_indices, mask, top_left_indices = _locate_windows(height, width)
    top_left_indices += map_index * height * width
    store_pixels(grad_maps, top_left_indices, mask, grad_top_left)
    store_pixels(grad_maps, top_left_indices + 1, mask, grad_top_right)
    store_pixels(grad_maps, top_left_indices + width, mask, grad_bottom_left)
    store_pixels(grad_maps, top_left_indices + width + 1, mask, grad_bottom_right)


def _compute_grid(map_count: int, height: int, width: int) -> tuple[int, int]:
    """Return a launch grid with one program for each block of 2×2 windows in `map_count` maps."""
    return map_count, triton.cdiv(height * width // 4, _BLOCK_SIZE.value)


class _FusedPairPooling(torch.autograd.Function):
    """The autograd function of `pool_pairs`."""

    @staticmethod
    def forward(ctx: Any, class_maps: Tensor, query_maps: Tensor) -> Tensor:
        """Compute `pool_pairs` with one kernel launch for all episodes."""
        ctx.save_for_backward(class_maps, query_maps)
        episode_count, way, height, width, channel_count = class_maps.shape
        query_count = query_maps.shape[1]
        outputs = class_maps.new_empty(
            episode_count, query_count, way, height // 2, width // 2, channel_count
        )
        grid = _compute_grid(episode_count * query_count * way, height, width)
        _compute_pooled_pairs[grid](
            class_maps, query_maps, outputs, way, query_count, height, width
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients of `class_maps` and `query_maps`, given `grad_outputs`."""
        class_maps, query_maps = ctx.saved_tensors
        grad_outputs = grad_outputs.contiguous()
        episode_count, way, height, width, _ = class_maps.shape
        query_count = query_maps.shape[1]
        sizes = (way, query_count, height, width)
        grad_class_maps = torch.empty_like(class_maps)
        grad_query_maps = torch.empty_like(query_maps)
        _compute_grad_maps[_compute_grid(episode_count * way, height, width)](
            class_maps, query_maps, grad_outputs, grad_class_maps, *sizes, is_class_gradient=True
        )
        _compute_grad_maps[_compute_grid(episode_count * query_count, height, width)](
            class_maps, query_maps, grad_outputs, grad_query_maps, *sizes, is_class_gradient=False
        )
        return grad_class_maps, grad_query_maps
