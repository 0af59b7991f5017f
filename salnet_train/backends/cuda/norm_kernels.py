"""The four passes over the feature maps of the fused batch normalisation, ReLU and max-pooling.

The module `norm` describes the order of the passes, and the module `statistics` defines the tensors
`statistics` and `partial_sums`. The kernels also share these arguments:

- `inputs` and `grad_inputs` have the shape (batch_size, height, width, 64).
- `outputs` and `grad_outputs` have that shape with the height and width divided by `window_size`.
- `window_size` is 2 with pooling and 1 without.

A kernel that writes feature maps runs one program for each block of `BLOCK_SIZE` windows. A kernel
that sums runs a limited number of programs, each of which loops over several blocks.
"""

import triton
import triton.language as tl

from salnet_train.backends.cuda.statistics import (
    MEAN_ROW,
    OFFSET_ROW,
    SCALE_ROW,
    SHIFT_ROW,
    SLOPE_ROW,
    load_statistic,
    store_partial_sums,
)
from salnet_train.backends.cuda.windows import (
    CHANNEL_COUNT,
    is_new_maximum,
    load_pixels,
    store_pixels,
    unravel_window_index,
)

BLOCK_SIZE = tl.constexpr(32)

# `do_not_specialize` stops Triton from recompiling a kernel for a size of 1 or a multiple of 16.
_jit_kernel = triton.jit(do_not_specialize=["pixel_count", "batch_size", "height", "width"])


@triton.jit
def _pool_normalized_windows(
    inputs: tl.tensor,
    statistics: tl.tensor,
    window_indices: tl.tensor,
    batch_size: int,
    height: int,
    width: int,
    window_size: tl.constexpr,
) -> tuple:
    """Normalise the windows `window_indices` of `inputs`, and find each window's maximum.

    Returns:
        output_indices: The index of each window's pixel in the output, of shape (block,).
        mask: Whether each window is complete and so has an output pixel, of shape (block,).
        maximum: The largest normalised value in each window, of shape (block, 64).
        max_input: The input value that `maximum` was computed from.
        argmax: The position of `maximum` within its window, in row-major order.
    """
    image_indices, row_indices, column_indices = unravel_window_index(
        window_indices, height, width, window_size
    )
    mask = (
        (image_indices < batch_size)
        & (row_indices < height // window_size)
        & (column_indices < width // window_size)
    )
    top_left_indices = (
        image_indices * height + row_indices * window_size
    ) * width + column_indices * window_size
    scale = load_statistic(statistics, SCALE_ROW)
    shift = load_statistic(statistics, SHIFT_ROW)
    max_input = load_pixels(inputs, top_left_indices, mask)
    maximum = max_input * scale + shift
    argmax = tl.zeros_like(max_input)
    for position in tl.static_range(1, window_size * window_size):
        pixel_indices = top_left_indices + position // window_size * width + position % window_size
        pixels = load_pixels(inputs, pixel_indices, mask)
        normalized = pixels * scale + shift
        is_maximum = is_new_maximum(normalized, maximum)
        maximum = tl.where(is_maximum, normalized, maximum)
        max_input = tl.where(is_maximum, pixels, max_input)
        argmax = tl.where(is_maximum, position, argmax)
    output_row_indices = image_indices * (height // window_size) + row_indices
    output_indices = output_row_indices * (width // window_size) + column_indices
    return output_indices, mask, maximum, max_input, argmax


@_jit_kernel
def sum_moments(inputs: tl.tensor, partial_sums: tl.tensor, pixel_count: int) -> None:
    """Write per-channel sums of `inputs` and of `inputs ** 2` to `partial_sums`.

    Each Triton program sums a different subset of the `pixel_count` pixels, and writes one entry.
    """
    pixel_sums = tl.zeros((BLOCK_SIZE, CHANNEL_COUNT), tl.float32)
    square_sums = tl.zeros((BLOCK_SIZE, CHANNEL_COUNT), tl.float32)
    first_block_start = tl.program_id(0) * BLOCK_SIZE
    for block_start in range(first_block_start, pixel_count, tl.num_programs(0) * BLOCK_SIZE):
        pixel_indices = block_start + tl.arange(0, BLOCK_SIZE)
        pixels = load_pixels(inputs, pixel_indices, pixel_indices < pixel_count)
        pixel_sums += pixels
        square_sums += pixels * pixels
    store_partial_sums(partial_sums, pixel_sums, square_sums)


@_jit_kernel
def compute_activations(
    inputs: tl.tensor,
    statistics: tl.tensor,
    outputs: tl.tensor,
    batch_size: int,
    height: int,
    width: int,
    window_size: tl.constexpr,
) -> None:
    """Write `max_pool(relu(inputs * scale + shift))` of this program's windows to `outputs`."""
    window_indices = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    output_indices, mask, maximum, _max_input, _argmax = _pool_normalized_windows(
        inputs, statistics, window_indices, batch_size, height, width, window_size
    )
    # Unlike `tl.maximum`, `tl.where` makes the ReLU propagate a NaN.
    store_pixels(outputs, output_indices, mask, tl.where(maximum < 0, 0, maximum))


@_jit_kernel
def sum_gradients(
    inputs: tl.tensor,
    statistics: tl.tensor,
    grad_outputs: tl.tensor,
    partial_sums: tl.tensor,
    batch_size: int,
    height: int,
    width: int,
    window_size: tl.constexpr,
) -> None:
    """Write per-channel sums of g and of `g * (inputs - mean)` to `partial_sums`.

    g is the gradient of the normalised inputs. It equals `grad_outputs` at each window's maximum if
    the maximum is positive, and is zero everywhere else. Each Triton program sums a different
    subset of the windows, and writes one entry.
    """
    gradient_sums = tl.zeros((BLOCK_SIZE, CHANNEL_COUNT), tl.float32)
    product_sums = tl.zeros((BLOCK_SIZE, CHANNEL_COUNT), tl.float32)
    window_count = batch_size * tl.cdiv(height, window_size) * tl.cdiv(width, window_size)
    mean = load_statistic(statistics, MEAN_ROW)
    first_block_start = tl.program_id(0) * BLOCK_SIZE
    for block_start in range(first_block_start, window_count, tl.num_programs(0) * BLOCK_SIZE):
        window_indices = block_start + tl.arange(0, BLOCK_SIZE)
        output_indices, mask, maximum, max_input, _argmax = _pool_normalized_windows(
            inputs, statistics, window_indices, batch_size, height, width, window_size
        )
        grad_maximum = tl.where(maximum > 0, load_pixels(grad_outputs, output_indices, mask), 0)
        gradient_sums += grad_maximum
        product_sums += grad_maximum * (max_input - mean)
    store_partial_sums(partial_sums, gradient_sums, product_sums)


@_jit_kernel
def compute_grad_inputs(
    inputs: tl.tensor,
    statistics: tl.tensor,
    grad_outputs: tl.tensor,
    grad_inputs: tl.tensor,
    batch_size: int,
    height: int,
    width: int,
    window_size: tl.constexpr,
) -> None:
    """Write the gradient of `inputs` in this Triton program's windows to `grad_inputs`.

    The gradient is `g * scale + inputs * slope + offset`, where g is `grad_outputs` backpropagated
    through the pooling and the ReLU. The pixels of a partial window have g = 0, but still receive
    a gradient because they affect the batch statistics.
    """
    window_indices = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    output_indices, mask, maximum, _max_input, argmax = _pool_normalized_windows(
        inputs, statistics, window_indices, batch_size, height, width, window_size
    )
    grad_maximum = tl.where(maximum > 0, load_pixels(grad_outputs, output_indices, mask), 0)
    grad_scale_term = grad_maximum * load_statistic(statistics, SCALE_ROW)
    image_indices, row_indices, column_indices = unravel_window_index(
        window_indices, height, width, window_size
    )
    for position in tl.static_range(window_size * window_size):
        pixel_rows = row_indices * window_size + position // window_size
        pixel_columns = column_indices * window_size + position % window_size
        pixel_indices = (image_indices * height + pixel_rows) * width + pixel_columns
        in_bounds = (image_indices < batch_size) & (pixel_rows < height) & (pixel_columns < width)
        pixels = load_pixels(inputs, pixel_indices, in_bounds)
        slope_term = pixels * load_statistic(statistics, SLOPE_ROW)
        statistics_term = slope_term + load_statistic(statistics, OFFSET_ROW)
        grad_pixels = tl.where(argmax == position, grad_scale_term, 0) + statistics_term
        store_pixels(grad_inputs, pixel_indices, in_bounds, grad_pixels)
