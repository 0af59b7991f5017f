"""The 3×3 convolution with many channels, by Winograd's algorithm F(4×4, 3×3).

With many channels, the matrix products take most of the time, and PyTorch computes them at nearly
the CPU's peak rate. This module therefore uses PyTorch's operators and autograd instead of custom
kernels. The module `winograd` explains the algorithm.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from salnet_train.backends.cpu import winograd
from salnet_train.backends.cpu.winograd import (
    INPUT_TILE_SIZE,
    OUTPUT_TILE_SIZE,
    TILE_ELEMENT_COUNT,
)

_FILTER_TRANSFORM = torch.from_numpy(winograd.compute_filter_transform())
_INPUT_TRANSFORM = torch.from_numpy(winograd.compute_input_transform())
_OUTPUT_TRANSFORM = torch.from_numpy(winograd.compute_output_transform())
# A chunk of images has about this many tiles, so that its intermediate tensors stay in the cache.
_TILES_PER_CHUNK = 512


def convolve(inputs: Tensor, weight: Tensor, padding: int = 0) -> Tensor:
    """Compute `reference.convolve` for float32 `inputs` and 3×3 filters in `weight`."""
    _, height, width, _ = inputs.shape
    output_height, output_width = height + 2 * padding - 2, width + 2 * padding - 2
    row_count = math.ceil(output_height / OUTPUT_TILE_SIZE)
    column_count = math.ceil(output_width / OUTPUT_TILE_SIZE)
    # The bottom and right sides get more padding, so that the output consists of whole tiles.
    bottom_padding = padding + row_count * OUTPUT_TILE_SIZE - output_height
    right_padding = padding + column_count * OUTPUT_TILE_SIZE - output_width

    output_channels, input_channels = weight.shape[:2]
    filters = _FILTER_TRANSFORM @ weight.reshape(-1, 9).T
    filters = filters.view(TILE_ELEMENT_COUNT, output_channels, input_channels).mT
    outputs = []
    for chunk in inputs.split(math.ceil(_TILES_PER_CHUNK / (row_count * column_count))):
        padded = F.pad(chunk, (0, 0, padding, right_padding, padding, bottom_padding))
        tiles = _multiply_tiles(_INPUT_TRANSFORM, _extract_tiles(padded))
        tiles = _multiply_tiles(_OUTPUT_TRANSFORM, tiles @ filters)
        outputs.append(_join_tiles(tiles, row_count, column_count))
    return torch.cat([output[:, :output_height, :output_width] for output in outputs])


def _extract_tiles(maps: Tensor) -> Tensor:
    """Return the overlapping tiles of (n, h, w, channels) `maps`, as (36, tiles, channels)."""
    pixel_indices = torch.arange(maps.shape[:3].numel()).view(maps.shape[:3])
    for dimension in 1, 2:
        pixel_indices = pixel_indices.unfold(dimension, INPUT_TILE_SIZE, OUTPUT_TILE_SIZE)
    indices = pixel_indices.reshape(-1, TILE_ELEMENT_COUNT).T.flatten()
    return maps.flatten(0, 2).index_select(0, indices).unflatten(0, (TILE_ELEMENT_COUNT, -1))


def _multiply_tiles(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Multiply `matrix` by the first dimension of (elements, tiles, channels) `tiles`."""
    return (matrix @ tiles.flatten(1)).unflatten(1, tiles.shape[1:])


def _join_tiles(tiles: Tensor, row_count: int, column_count: int) -> Tensor:
    """Arrange (16, tiles, channels) output `tiles` as (n, height, width, channels) maps."""
    side, channel_count = OUTPUT_TILE_SIZE, tiles.shape[2]
    tiles = tiles.view(side, side, -1, row_count, column_count, channel_count)
    maps = tiles.permute(2, 3, 0, 4, 1, 5)
    return maps.reshape(-1, row_count * side, column_count * side, channel_count)
