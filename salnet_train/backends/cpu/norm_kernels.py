"""The four passes over the feature maps of the fused batch normalisation, ReLU and max-pooling.

The module `norm` describes the order of the passes, and `statistics` defines the per-channel
values. x is an input value, and g is the gradient of its normalised value. The kernels share these
arguments:

- `inputs` and `grad_inputs` have the shape (batch, height, width, 64).
- `outputs` and `grad_outputs` have that shape too, with half the height and width if `pool` is set.
- `scale_shift` and `backward_coefficients` have the shape (2, 64).
- `sums` has the shape (batch, 2, 64), and must be zero on entry.

Each image is processed by one thread and has separate sums, so the results do not depend on the
thread count. Each row is summed before it is added to `sums`, which limits the rounding error.
"""

import numpy as np
from numba import prange

from salnet_train.backends.cpu.jit import jit_helper, jit_kernel
from salnet_train.backends.cpu.pooling import (
    add_windows,
    apply_affine,
    backpropagate_relu_max_pool,
    load_window,
    select_max_after_scale,
    select_window_max,
    store_window,
)
from salnet_train.backends.cpu.vectors import (
    accumulate_vector,
    fill_vector,
    iter_channel_starts,
    load_vector,
    select_if_greater,
    select_maximum,
    store_vector,
)


@jit_helper
def accumulate_moments(feature_map: np.ndarray, sums: np.ndarray) -> None:
    """Add the per-channel sums of the values and squared values of `feature_map` to `sums`.

    `feature_map` has the shape (height, width, 64), and `sums` has the shape (2, 64).
    """
    for row in range(feature_map.shape[0]):
        for channel in iter_channel_starts():
            pixel_sum = square_sum = fill_vector(0)
            for column in range(feature_map.shape[1]):
                pixel = load_vector(feature_map, (row, column, channel))
                pixel_sum = pixel_sum + pixel
                square_sum = square_sum + pixel * pixel
            accumulate_vector(sums, (0, channel), pixel_sum)
            accumulate_vector(sums, (1, channel), square_sum)


@jit_kernel
def sum_moments(inputs: np.ndarray, sums: np.ndarray) -> None:
    """Add each image's per-channel sums of `inputs` and of `inputs ** 2` to `sums`."""
    for image_index in prange(len(inputs)):
        accumulate_moments(inputs[image_index], sums[image_index])


@jit_kernel
def compute_activations(
    inputs: np.ndarray, scale_shift: np.ndarray, pool: bool, outputs: np.ndarray
) -> None:
    """Write `relu(inputs * scale + shift)` to `outputs`, max-pooled if `pool` is set."""
    for image_index in prange(len(inputs)):
        feature_map = inputs[image_index]
        for row in range(outputs.shape[1]):
            for column in range(outputs.shape[2]):
                for channel in iter_channel_starts():
                    scale = load_vector(scale_shift, (0, channel))
                    shift = load_vector(scale_shift, (1, channel))
                    if pool:
                        window = load_window(feature_map, row, column, channel)
                        value = select_window_max(apply_affine(window, scale, shift))
                    else:
                        value = load_vector(feature_map, (row, column, channel)) * scale + shift
                    # `select_maximum` returns its second argument for NaN, so NaN propagates.
                    activation = select_maximum(0, value)
                    store_vector(outputs, (image_index, row, column, channel), activation)


@jit_kernel
def sum_gradients(
    inputs: np.ndarray,
    grad_outputs: np.ndarray,
    scale_shift: np.ndarray,
    pool: bool,
    sums: np.ndarray,
) -> None:
    """Add each image's per-channel sums of g and of `g * inputs` to the (batch, 2, 64) `sums`.

    g is the gradient of the normalised inputs. It equals `grad_outputs` at the pixels that pass
    both the pooling and the ReLU, and is zero at all other pixels. Each pooling window therefore
    contributes at most one pixel in each channel.
    """
    for image_index in prange(len(inputs)):
        feature_map = inputs[image_index]
        for row in range(grad_outputs.shape[1]):
            for channel in iter_channel_starts():
                scale = load_vector(scale_shift, (0, channel))
                shift = load_vector(scale_shift, (1, channel))
                gradient_sum = product_sum = fill_vector(0)
                for column in range(grad_outputs.shape[2]):
                    if pool:
                        window = load_window(feature_map, row, column, channel)
                        pixel = select_max_after_scale(window, scale)
                    else:
                        pixel = load_vector(feature_map, (row, column, channel))
                    normalized = pixel * scale + shift
                    grad_output = load_vector(grad_outputs, (image_index, row, column, channel))
                    grad_normalized = select_if_greater(normalized, 0, grad_output, 0)
                    gradient_sum = gradient_sum + grad_normalized
                    product_sum = product_sum + grad_normalized * pixel
                accumulate_vector(sums, (image_index, 0, channel), gradient_sum)
                accumulate_vector(sums, (image_index, 1, channel), product_sum)


@jit_helper
def compute_grad_map(
    feature_map: np.ndarray,
    grad_output_map: np.ndarray,
    scale_shift: np.ndarray,
    backward_coefficients: np.ndarray,
    pool: bool,
    grad_map: np.ndarray,
) -> None:
    """Write the gradient of one image's `feature_map` to `grad_map`.

    The gradient is `g * scale + feature_map * slope + offset`, where g is `grad_output_map`
    backpropagated through the pooling and the ReLU.

    Args:
        feature_map: The input of the batch normalisation, of shape (height, width, 64).
        grad_output_map: The gradient of the operator's output for the image.
        scale_shift: The per-channel scale and shift, of shape (2, 64).
        backward_coefficients: The per-channel slope and offset, of shape (2, 64).
        pool: Whether the forward pass applied 2×2 max-pooling.
        grad_map: Receives the result, and may be the same array as `feature_map`.
    """
    if pool:
        for row in range(grad_output_map.shape[0]):
            for column in range(grad_output_map.shape[1]):
                for channel in iter_channel_starts():
                    window = load_window(feature_map, row, column, channel)
                    scale = load_vector(scale_shift, (0, channel))
                    shift = load_vector(scale_shift, (1, channel))
                    normalized_window = apply_affine(window, scale, shift)
                    grad_output = load_vector(grad_output_map, (row, column, channel))
                    grad_scale_terms = backpropagate_relu_max_pool(
                        normalized_window, grad_output * scale
                    )
                    slope = load_vector(backward_coefficients, (0, channel))
                    offset = load_vector(backward_coefficients, (1, channel))
                    grad_window = add_windows(grad_scale_terms, apply_affine(window, slope, offset))
                    store_window(grad_map, row, column, channel, grad_window)

    # This loop covers the pixels that are in no pooling window: all pixels if `pool` is false, or
    # the last row or column of an odd-sized map if `pool` is true. In the second case g is zero.
    for row in range(feature_map.shape[0]):
        is_pooled_row = pool and row < 2 * grad_output_map.shape[0]
        first_column = 2 * grad_output_map.shape[1] if is_pooled_row else 0
        for column in range(first_column, feature_map.shape[1]):
            for channel in iter_channel_starts():
                pixel = load_vector(feature_map, (row, column, channel))
                scale = load_vector(scale_shift, (0, channel))
                slope = load_vector(backward_coefficients, (0, channel))
                grad_pixel = pixel * slope + load_vector(backward_coefficients, (1, channel))
                if not pool:
                    normalized = pixel * scale + load_vector(scale_shift, (1, channel))
                    grad_output = load_vector(grad_output_map, (row, column, channel))
                    grad_normalized = select_if_greater(normalized, 0, grad_output, 0)
                    grad_pixel = grad_normalized * scale + grad_pixel
                store_vector(grad_map, (row, column, channel), grad_pixel)


@jit_kernel
def compute_grad_inputs(
    inputs: np.ndarray,
    grad_outputs: np.ndarray,
    scale_shift: np.ndarray,
    backward_coefficients: np.ndarray,
    pool: bool,
    grad_inputs: np.ndarray,
) -> None:
    """Write the gradient of `inputs` to `grad_inputs`, with `compute_grad_map` for each image."""
    for image_index in prange(len(inputs)):
        compute_grad_map(
            inputs[image_index],
            grad_outputs[image_index],
            scale_shift,
            backward_coefficients,
            pool,
            grad_inputs[image_index],
        )
