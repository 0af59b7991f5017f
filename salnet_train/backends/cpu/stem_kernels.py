"""The kernels of the fused first block of an encoder, which the module `stem` describes.

The colour axis is merged with the column axis. `images` has the shape (batch, height, width * 3),
and `filters` has the shape (3, 9, 64), whose axes are (row, column × colour, output channel).
Applying one filter row is then a dot product with nine consecutive values of an image row.

A strip is a float32 array of shape (2, width - 2, 64) that holds two rows of the convolution's
output, or one row of pooling windows. If the height is odd, the last strip has only one row.

Indices into an image are cast to uint64, so that Numba omits its handling of negative indices.
"""

import numpy as np
from numba import prange

from salnet_train.backends.cpu.arrays import allocate_aligned_zeros
from salnet_train.backends.cpu.jit import jit_helper, jit_kernel
from salnet_train.backends.cpu.norm_kernels import accumulate_moments, compute_grad_map
from salnet_train.backends.cpu.pooling import load_window, select_max_after_scale
from salnet_train.backends.cpu.vectors import (
    accumulate_vector,
    fill_vector,
    iter_channel_starts,
    load_vector,
    store_vector,
)


@jit_helper
def _convolve_strip(image: np.ndarray, top: int, filters: np.ndarray, strip: np.ndarray) -> None:
    """Fill `strip` with the convolution of `image` and `filters`, starting at output row `top`.

    Args:
        image: One image of shape (height, width * 3), with three consecutive values per pixel.
        top: The index of the first output row to compute.
        filters: Filters of shape (3, 9, 64): (row, column × colour, output channel).
        strip: Receives one or two output rows. Its shape is (rows, width - 2, 64).
    """
    width = strip.shape[1]
    for row in range(strip.shape[0]):
        for channel in iter_channel_starts():
            # Four adjacent pixels share each load from `filters`. If `width` is not a multiple of
            # four, the last group overlaps the previous group.
            for group_start in range(0, width, 4):
                column = min(group_start, width - 4)
                sum_0 = sum_1 = sum_2 = sum_3 = fill_vector(0)
                for filter_row in range(3):
                    image_row = np.uint64(top + row + filter_row)
                    for filter_offset in range(9):
                        weights = load_vector(filters, (filter_row, filter_offset, channel))
                        offset = 3 * column + filter_offset
                        sum_0 = sum_0 + weights * image[image_row, np.uint64(offset)]
                        sum_1 = sum_1 + weights * image[image_row, np.uint64(offset + 3)]
                        sum_2 = sum_2 + weights * image[image_row, np.uint64(offset + 6)]
                        sum_3 = sum_3 + weights * image[image_row, np.uint64(offset + 9)]
                store_vector(strip, (row, column, channel), sum_0)
                store_vector(strip, (row, column + 1, channel), sum_1)
                store_vector(strip, (row, column + 2, channel), sum_2)
                store_vector(strip, (row, column + 3, channel), sum_3)


@jit_helper
def _accumulate_grad_filters(
    image: np.ndarray, top: int, grad_strip: np.ndarray, grad_filters: np.ndarray
) -> None:
    """Add the filter gradient from one or two rows of the convolution's output to `grad_filters`.

    Args:
        image: One image of shape (height, width * 3), with three consecutive values per pixel.
        top: The index of the output row at which `grad_strip` starts.
        grad_strip: The gradient of the output rows, of shape (rows, width - 2, 64).
        grad_filters: The accumulator, of shape (3, 9, 64): (row, column × colour, output channel).
    """
    for channel in iter_channel_starts():
        for filter_row in range(3):
            # The three colours of one filter column share each load from `grad_strip`.
            for filter_offset in range(0, 9, 3):
                red_sum = green_sum = blue_sum = fill_vector(0)
                for row in range(grad_strip.shape[0]):
                    image_row = np.uint64(top + row + filter_row)
                    for column in range(grad_strip.shape[1]):
                        gradient = load_vector(grad_strip, (row, column, channel))
                        offset = 3 * column + filter_offset
                        red_sum = red_sum + gradient * image[image_row, np.uint64(offset)]
                        green_sum = green_sum + gradient * image[image_row, np.uint64(offset + 1)]
                        blue_sum = blue_sum + gradient * image[image_row, np.uint64(offset + 2)]
                accumulate_vector(grad_filters, (filter_row, filter_offset, channel), red_sum)
                accumulate_vector(grad_filters, (filter_row, filter_offset + 1, channel), green_sum)
                accumulate_vector(grad_filters, (filter_row, filter_offset + 2, channel), blue_sum)


@jit_kernel
def compute_pooled_convolution(
    images: np.ndarray,
    filters: np.ndarray,
    norm_weight: np.ndarray,
    pooled_maps: np.ndarray,
    moment_sums: np.ndarray,
) -> None:
    """Convolve `images` with `filters`, and pool the result before it is normalised.

    Args:
        images: Images of shape (batch, height, width * 3).
        filters: Filters of shape (3, 9, 64).
        norm_weight: The batch normalisation's weight, of shape (64,). Its sign determines whether
            the maximum or the minimum of a window becomes the maximum after normalisation.
        pooled_maps: Receives the selected values. Its shape is
            (batch, (height - 2) // 2, (width - 2) // 2, 64).
        moment_sums: Zeros of shape (batch, 2, 64), which receive the per-channel sums of the values
            and of the squared values of each unpooled map.
    """
    map_height = images.shape[1] - 2
    map_width = images.shape[2] // 3 - 2
    for image_index in prange(len(images)):
        buffer = allocate_aligned_zeros(2, map_width)
        for top in range(0, map_height, 2):
            strip = buffer[: map_height - top]  # The last strip of an odd-sized map has one row.
            _convolve_strip(images[image_index], top, filters, strip)
            accumulate_moments(strip, moment_sums[image_index])
            window_count = map_width // 2 if len(strip) == 2 else 0
            for column in range(window_count):
                for channel in iter_channel_starts():
                    window = load_window(strip, 0, column, channel)
                    pixel = select_max_after_scale(window, load_vector(norm_weight, (channel,)))
                    store_vector(pooled_maps, (image_index, top // 2, column, channel), pixel)


@jit_kernel
def compute_grad_filters(
    images: np.ndarray,
    filters: np.ndarray,
    grad_outputs: np.ndarray,
    scale_shift: np.ndarray,
    backward_coefficients: np.ndarray,
    grad_filters: np.ndarray,
) -> None:
    """Compute each image's contribution to the gradient of `filters`.

    Args:
        images: Images of shape (batch, height, width * 3).
        filters: Filters of shape (3, 9, 64).
        grad_outputs: The gradient of the stem's outputs, with the shape of the pooled maps.
        scale_shift: The batch normalisation's scale and shift, of shape (2, 64).
        backward_coefficients: The batch normalisation's slope and offset, of shape (2, 64).
        grad_filters: Zeros of shape (batch, 3, 9, 64), which receive the result.
    """
    map_height = images.shape[1] - 2
    map_width = images.shape[2] // 3 - 2
    for image_index in prange(len(images)):
        buffer = allocate_aligned_zeros(2, map_width)
        for top in range(0, map_height, 2):
            strip = buffer[: map_height - top]  # The last strip of an odd-sized map has one row.
            _convolve_strip(images[image_index], top, filters, strip)
            # This slice is empty for a strip of one row, which contains no pooling window.
            grad_output_row = grad_outputs[image_index, top // 2 : top // 2 + 1]
            # This call overwrites `strip` with its gradient.
            compute_grad_map(
                strip,
                grad_output_row,
                scale_shift,
                backward_coefficients,
                pool=True,
                grad_map=strip,
            )
            _accumulate_grad_filters(images[image_index], top, strip, grad_filters[image_index])
