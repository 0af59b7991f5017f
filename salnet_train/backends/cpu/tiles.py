"""Winograd transforms that move one tile between feature maps and a tile buffer.

A tile buffer is a float32 array of shape (36, tiles, 64). Its first axis is the element of the
transformed 6×6 tile, in row-major order. `buffer[element]` is therefore a (tiles, 64) matrix, which
the convolution multiplies by that element's (64, 64) filter matrix.

Each transform applies a matrix from `winograd` along one axis of the tile and then along the other,
and keeps the intermediate result in the buffer.
"""

import numpy as np

from salnet_train.backends.cpu.jit import jit_inline
from salnet_train.backends.cpu.vectors import (
    Vector,
    accumulate_vector,
    fill_vector,
    iter_channel_starts,
    load_vector,
    store_vector,
)
from salnet_train.backends.cpu.winograd import (
    INPUT_TILE_SIZE,
    OUTPUT_TILE_SIZE,
    TileLine,
    apply_matrix_a,
    apply_matrix_a_transposed,
    apply_matrix_b,
    apply_matrix_b_transposed,
)

TileOrigin = tuple[int, int, int]  # A tile's image index, top row and left column in the output.

# The distance, on a buffer's first axis, between consecutive elements of a tile's row or column.
_ROW_STEP = 1
_COLUMN_STEP = INPUT_TILE_SIZE


@jit_inline
def _load_padded(maps: np.ndarray, image_index: int, row: int, column: int, channel: int) -> Vector:
    """Load a vector from `maps`, or return zeros if `row` or `column` is out of bounds."""
    in_bounds = (row >= 0) & (row < maps.shape[1]) & (column >= 0) & (column < maps.shape[2])
    return load_vector(maps, (image_index, row, column, channel)) if in_bounds else fill_vector(0)


@jit_inline
def _load_map_row(
    maps: np.ndarray, image_index: int, row: int, left: int, channel: int
) -> TileLine:
    """Load six consecutive pixels of the zero-padded `maps`, starting at column `left`."""
    return (
        _load_padded(maps, image_index, row, left, channel),
        _load_padded(maps, image_index, row, left + 1, channel),
        _load_padded(maps, image_index, row, left + 2, channel),
        _load_padded(maps, image_index, row, left + 3, channel),
        _load_padded(maps, image_index, row, left + 4, channel),
        _load_padded(maps, image_index, row, left + 5, channel),
    )


@jit_inline
def _load_line(
    buffer: np.ndarray, tile_index: int, channel: int, start: int, step: int
) -> TileLine:
    """Load one row or column of the 6×6 tile `buffer[:, tile_index]`.

    The six elements have the indices `start`, `start + step`, ... on the first axis of `buffer`.
    """
    return (
        load_vector(buffer, (start, tile_index, channel)),
        load_vector(buffer, (start + step, tile_index, channel)),
        load_vector(buffer, (start + 2 * step, tile_index, channel)),
        load_vector(buffer, (start + 3 * step, tile_index, channel)),
        load_vector(buffer, (start + 4 * step, tile_index, channel)),
        load_vector(buffer, (start + 5 * step, tile_index, channel)),
    )


@jit_inline
def _store_line(
    buffer: np.ndarray, tile_index: int, channel: int, start: int, step: int, line: TileLine
) -> None:
    """Store `line` as one row or column of the 6×6 tile `buffer[:, tile_index]`.

    The elements have the indices `start`, `start + step`, ... on the first axis of `buffer`.
    """
    for index in range(len(line)):
        store_vector(buffer, (start + index * step, tile_index, channel), line[index])


@jit_inline
def load_input_tile(
    inputs: np.ndarray, origin: TileOrigin, padding: int, buffer: np.ndarray, tile_index: int
) -> None:
    """Apply Winograd's input transform to one tile, and write it to `buffer[:, tile_index]`.

    The transform is Bᵀ x B, where x is the 6×6 tile at `origin` in `inputs` after each side has
    been padded with `padding` zeros. The module `winograd` defines the matrix B.
    """
    image_index, top, left = origin
    for row in range(INPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_map_row(inputs, image_index, top + row - padding, left - padding, channel)
            line = apply_matrix_b_transposed(line)
            _store_line(buffer, tile_index, channel, INPUT_TILE_SIZE * row, _ROW_STEP, line)
    for column in range(INPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_line(buffer, tile_index, channel, column, _COLUMN_STEP)
            line = apply_matrix_b_transposed(line)
            _store_line(buffer, tile_index, channel, column, _COLUMN_STEP, line)


@jit_inline
def store_output_tile(
    buffer: np.ndarray, tile_index: int, outputs: np.ndarray, origin: TileOrigin
) -> None:
    """Apply Winograd's output transform to one tile, and write it to `outputs` at `origin`.

    The transform is Aᵀ m A, where m is the 6×6 tile `buffer[:, tile_index]` and the module
    `winograd` defines the matrix A. m is overwritten, and pixels beyond the edge of `outputs` are
    discarded.
    """
    image_index, top, left = origin
    for column in range(INPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_line(buffer, tile_index, channel, column, _COLUMN_STEP)
            output_line = apply_matrix_a_transposed(line)
            _store_line(buffer, tile_index, channel, column, _COLUMN_STEP, output_line)
    for row in range(min(OUTPUT_TILE_SIZE, outputs.shape[1] - top)):
        for channel in iter_channel_starts():
            line = _load_line(buffer, tile_index, channel, INPUT_TILE_SIZE * row, _ROW_STEP)
            output_line = apply_matrix_a_transposed(line)
            for column in range(OUTPUT_TILE_SIZE):
                if left + column < outputs.shape[2]:
                    index = (image_index, top + row, left + column, channel)
                    store_vector(outputs, index, output_line[column])


@jit_inline
def load_grad_output_tile(
    grad_outputs: np.ndarray, origin: TileOrigin, buffer: np.ndarray, tile_index: int
) -> None:
    """Backpropagate one tile of `grad_outputs` through Winograd's output transform.

    This backward pass of `store_output_tile` writes A g Aᵀ to `buffer[:, tile_index]`. g is the 4×4
    tile of `grad_outputs` at `origin`, and the module `winograd` defines the matrix A.
    """
    image_index, top, left = origin
    for row in range(OUTPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_map_row(grad_outputs, image_index, top + row, left, channel)
            line = apply_matrix_a(line)
            _store_line(buffer, tile_index, channel, INPUT_TILE_SIZE * row, _ROW_STEP, line)
    for column in range(INPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_line(buffer, tile_index, channel, column, _COLUMN_STEP)
            line = apply_matrix_a(line)
            _store_line(buffer, tile_index, channel, column, _COLUMN_STEP, line)


@jit_inline
def accumulate_grad_input_tile(
    buffer: np.ndarray, tile_index: int, grad_strip: np.ndarray, left: int
) -> None:
    """Backpropagate the tile `buffer[:, tile_index]` through Winograd's input transform.

    This backward pass of `load_input_tile` adds B m Bᵀ to `grad_strip`, starting at column `left`.
    m is the 6×6 tile, which is overwritten, and the module `winograd` defines the matrix B.
    `grad_strip` is the gradient of the six rows of the padded input that contain the tile.
    """
    for column in range(INPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_line(buffer, tile_index, channel, column, _COLUMN_STEP)
            line = apply_matrix_b(line)
            _store_line(buffer, tile_index, channel, column, _COLUMN_STEP, line)
    for row in range(INPUT_TILE_SIZE):
        for channel in iter_channel_starts():
            line = _load_line(buffer, tile_index, channel, INPUT_TILE_SIZE * row, _ROW_STEP)
            line = apply_matrix_b(line)
            for column in range(INPUT_TILE_SIZE):
                accumulate_vector(grad_strip, (row, left + column, channel), line[column])
