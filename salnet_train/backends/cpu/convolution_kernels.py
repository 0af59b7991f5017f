"""The parallel loops over tiles of the Winograd convolution, forward and backward.

The output is divided into 4×4 tiles, which are numbered by image, then row, then column. Each
thread takes one partition of the images, and processes its tiles in chunks that fit in the cache:

1. It transforms the chunk's input tiles into a tile buffer (see `tiles`).
2. For each of the 36 tile elements, it multiplies a (tiles, 64) matrix by a (64, 64) filter matrix.
3. It transforms the products into output tiles.

The backward pass applies the transposes of these steps. Adjacent input tiles overlap by two pixels,
so their gradients are summed in a float32 strip of six rows before they are written to the result.
"""

import numpy as np
from numba import prange

from salnet_train.backends.cpu.arrays import allocate_aligned_zeros
from salnet_train.backends.cpu.jit import jit_helper, jit_inline, jit_kernel
from salnet_train.backends.cpu.matmul import multiply_matrices
from salnet_train.backends.cpu.tiles import (
    TileOrigin,
    accumulate_grad_input_tile,
    load_grad_output_tile,
    load_input_tile,
    store_output_tile,
)
from salnet_train.backends.cpu.vectors import (
    fill_vector,
    iter_channel_starts,
    load_vector,
    store_vector,
)
from salnet_train.backends.cpu.winograd import INPUT_TILE_SIZE, OUTPUT_TILE_SIZE, TILE_ELEMENT_COUNT

# The number of tiles in one chunk. `multiply_matrices` requires a multiple of 4.
_FORWARD_CHUNK_SIZE = 16
_BACKWARD_CHUNK_SIZE = 32


@jit_helper
def _allocate_tile_buffer(tile_count: int, element_count: int = TILE_ELEMENT_COUNT) -> np.ndarray:
    """Return zeros of shape (element_count, tile_count + 1, 64), for `tile_count` tiles."""
    # Without the extra tile, the stride between a tile's elements would be a power of two, and
    # all the elements would map to the same cache sets.
    return allocate_aligned_zeros(element_count, tile_count + 1)


@jit_inline
def _get_tile_range(
    outputs: np.ndarray, partition_index: int, partition_count: int
) -> tuple[int, int]:
    """Return the start and stop indices of the tiles in the partition `partition_index`.

    The images of `outputs` are divided evenly into `partition_count` partitions, and each image is
    covered by 4×4 tiles. The tiles are numbered across the whole batch.
    """
    tile_row_count = -(-outputs.shape[1] // OUTPUT_TILE_SIZE)  # The divisions round up.
    tile_column_count = -(-outputs.shape[2] // OUTPUT_TILE_SIZE)
    tiles_per_image = tile_row_count * tile_column_count
    start_image = len(outputs) * partition_index // partition_count
    stop_image = len(outputs) * (partition_index + 1) // partition_count
    return start_image * tiles_per_image, stop_image * tiles_per_image


@jit_inline
def _get_tile_origin(outputs: np.ndarray, batch_tile_index: int) -> TileOrigin:
    """Return the image index, top row and left column of one 4×4 tile of `outputs`.

    `batch_tile_index` numbers the tiles of the whole batch by image, then row, then column.
    """
    tile_column_count = -(-outputs.shape[2] // OUTPUT_TILE_SIZE)  # The divisions round up.
    batch_tile_row, tile_column = divmod(batch_tile_index, tile_column_count)
    tile_row_count = -(-outputs.shape[1] // OUTPUT_TILE_SIZE)
    image_index, tile_row = divmod(batch_tile_row, tile_row_count)
    return image_index, OUTPUT_TILE_SIZE * tile_row, OUTPUT_TILE_SIZE * tile_column


@jit_helper
def _convolve_partition(
    inputs: np.ndarray,
    filters: np.ndarray,
    padding: int,
    outputs: np.ndarray,
    start_tile: int,
    stop_tile: int,
) -> None:
    """Apply `compute_convolution` to the tiles in `range(start_tile, stop_tile)`."""
    # `output_tiles` and `input_tiles` overlap to save cache space. The product for each tile
    # element overwrites the input of the previous element, which is no longer needed.
    buffer = _allocate_tile_buffer(_FORWARD_CHUNK_SIZE, TILE_ELEMENT_COUNT + 1)
    output_tiles = buffer[:-1]
    input_tiles = buffer[1:]
    for chunk_start in range(start_tile, stop_tile, _FORWARD_CHUNK_SIZE):
        tile_count = min(_FORWARD_CHUNK_SIZE, stop_tile - chunk_start)
        for tile_index in range(tile_count):
            origin = _get_tile_origin(outputs, chunk_start + tile_index)
            load_input_tile(inputs, origin, padding, input_tiles, tile_index)
        for element_index in range(TILE_ELEMENT_COUNT):
            multiply_matrices(
                input_tiles[element_index],
                filters[element_index],
                output_tiles[element_index, :tile_count],
                accumulate=False,
            )
        for tile_index in range(tile_count):
            origin = _get_tile_origin(outputs, chunk_start + tile_index)
            store_output_tile(output_tiles, tile_index, outputs, origin)


@jit_kernel
def compute_convolution(
    inputs: np.ndarray, filters: np.ndarray, padding: int, outputs: np.ndarray, partition_count: int
) -> None:
    """Write the convolution of `inputs` with `filters` to `outputs`.

    Args:
        inputs: Feature maps of shape (batch, height, width, 64).
        filters: Transformed filters of shape (36, input channels, output channels).
        padding: The number of zero pixels on each side of `inputs`.
        outputs: The result, of shape (batch, output height, output width, 64).
        partition_count: The number of partitions of the batch that run in parallel.
    """
    for partition_index in prange(partition_count):
        # A prange index is unsigned. Without the cast to int64, Numba would promote arithmetic
        # between the index and signed integers to float64.
        start_tile, stop_tile = _get_tile_range(outputs, np.int64(partition_index), partition_count)
        _convolve_partition(inputs, filters, padding, outputs, start_tile, stop_tile)


@jit_helper
def _flush_strip(
    grad_strip: np.ndarray,
    grad_inputs: np.ndarray,
    image_index: int,
    top: int,
    padding: int,
    row_count: int,
) -> None:
    """Copy the first `row_count` rows of `grad_strip` to `grad_inputs`, and shift the rest up.

    Args:
        grad_strip: The gradient of six consecutive rows of one padded input. The rows that the
            shift vacates are set to zero.
        grad_inputs: The gradient of the unpadded inputs, of shape (batch, height, width, 64).
        image_index: The index of the image in `grad_inputs`.
        top: The row of `grad_inputs` at which the strip starts. A negative row is in the padding.
        padding: The number of padding pixels on each side. Their gradients are discarded.
        row_count: The number of rows of `grad_strip` whose sums are complete.
    """
    for row in range(max(0, -top), min(row_count, grad_inputs.shape[1] - top)):
        for column in range(grad_inputs.shape[2]):
            for channel in iter_channel_starts():
                gradient = load_vector(grad_strip, (row, column + padding, channel))
                store_vector(grad_inputs, (image_index, top + row, column, channel), gradient)
    for row in range(INPUT_TILE_SIZE):
        for column in range(grad_strip.shape[1]):
            for channel in iter_channel_starts():
                if row + row_count < INPUT_TILE_SIZE:
                    gradient = load_vector(grad_strip, (row + row_count, column, channel))
                else:
                    gradient = fill_vector(0)
                store_vector(grad_strip, (row, column, channel), gradient)


@jit_helper
def _backpropagate_partition(
    inputs: np.ndarray,
    transposed_filters: np.ndarray,
    padding: int,
    grad_outputs: np.ndarray,
    grad_inputs: np.ndarray,
    grad_filters: np.ndarray,
    start_tile: int,
    stop_tile: int,
) -> None:
    """Apply `backpropagate_convolution` to the tiles in `range(start_tile, stop_tile)`."""
    input_tiles = _allocate_tile_buffer(_BACKWARD_CHUNK_SIZE)
    grad_output_tiles = _allocate_tile_buffer(_BACKWARD_CHUNK_SIZE)
    # The buffer is shared: an input element is overwritten by its gradient after its last use.
    grad_input_tiles = input_tiles
    grad_strip = allocate_aligned_zeros(INPUT_TILE_SIZE, grad_outputs.shape[2] + INPUT_TILE_SIZE)
    for chunk_start in range(start_tile, stop_tile, _BACKWARD_CHUNK_SIZE):
        tile_count = min(_BACKWARD_CHUNK_SIZE, stop_tile - chunk_start)
        for tile_index in range(tile_count):
            origin = _get_tile_origin(grad_outputs, chunk_start + tile_index)
            load_input_tile(inputs, origin, padding, input_tiles, tile_index)
            origin = _get_tile_origin(grad_outputs, chunk_start + tile_index)
            load_grad_output_tile(grad_outputs, origin, grad_output_tiles, tile_index)
        for element_index in range(TILE_ELEMENT_COUNT):
            multiply_matrices(
                input_tiles[element_index].T,
                grad_output_tiles[element_index, :tile_count],
                grad_filters[element_index],
                accumulate=chunk_start > start_tile,
            )
            multiply_matrices(
                grad_output_tiles[element_index],
                transposed_filters[element_index],
                grad_input_tiles[element_index, :tile_count],
                accumulate=False,
            )
        for tile_index in range(tile_count):
            image_index, top, left = _get_tile_origin(grad_outputs, chunk_start + tile_index)
            accumulate_grad_input_tile(grad_input_tiles, tile_index, grad_strip, left)
            is_last_in_row = left + OUTPUT_TILE_SIZE >= grad_outputs.shape[2]
            if is_last_in_row:
                # If another row of tiles follows, it still adds to the strip's last two rows.
                has_next_row = top + OUTPUT_TILE_SIZE < grad_outputs.shape[1]
                row_count = OUTPUT_TILE_SIZE if has_next_row else INPUT_TILE_SIZE
                _flush_strip(
                    grad_strip, grad_inputs, image_index, top - padding, padding, row_count
                )


@jit_kernel
def backpropagate_convolution(
    inputs: np.ndarray,
    transposed_filters: np.ndarray,
    padding: int,
    grad_outputs: np.ndarray,
    grad_inputs: np.ndarray,
    grad_filters: np.ndarray,
) -> None:
    """Write the gradients of `compute_convolution` to `grad_inputs` and `grad_filters`.

    Args:
        inputs: Feature maps of shape (batch, height, width, 64).
        transposed_filters: Transformed filters of shape (36, output channels, input channels).
        padding: The number of zero pixels on each side of `inputs`.
        grad_outputs: The outputs' gradient, of shape (batch, output height, output width, 64).
        grad_inputs: Receives the gradient of `inputs`.
        grad_filters: Receives each partition's gradient of the transformed filters. Its shape is
            (partitions, 36, input channels, output channels), with at least one image for each
            partition.
    """
    for partition_index in prange(len(grad_filters)):
        start_tile, stop_tile = _get_tile_range(
            grad_outputs, np.int64(partition_index), len(grad_filters)
        )
        _backpropagate_partition(
            inputs,
            transposed_filters,
            padding,
            grad_outputs,
            grad_inputs,
            grad_filters[partition_index],
            start_tile,
            stop_tile,
        )
