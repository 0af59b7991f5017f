"""Operations on one 2×2 max-pooling window, forward and backward.

A window is a tuple of four vectors: top left, top right, bottom left and bottom right. The `row`
and `column` of a window are the coordinates of its pixel in the pooled map.
"""

import numpy as np

from salnet_train.backends.cpu.jit import jit_helper
from salnet_train.backends.cpu.vectors import (
    Vector,
    load_vector,
    select_if_greater,
    select_maximum,
    store_vector,
)

Window = tuple[Vector, Vector, Vector, Vector]


@jit_helper
def load_window(feature_map: np.ndarray, row: int, column: int, channel: int) -> Window:
    """Load the window at `row` and `column` from the (height, width, 64) `feature_map`."""
    top = 2 * row
    left = 2 * column
    return (
        load_vector(feature_map, (top, left, channel)),
        load_vector(feature_map, (top, left + 1, channel)),
        load_vector(feature_map, (top + 1, left, channel)),
        load_vector(feature_map, (top + 1, left + 1, channel)),
    )


@jit_helper
def store_window(
    feature_map: np.ndarray, row: int, column: int, channel: int, window: Window
) -> None:
    """Store `window` at `row` and `column` in the (height, width, 64) `feature_map`."""
    top = 2 * row
    left = 2 * column
    store_vector(feature_map, (top, left, channel), window[0])
    store_vector(feature_map, (top, left + 1, channel), window[1])
    store_vector(feature_map, (top + 1, left, channel), window[2])
    store_vector(feature_map, (top + 1, left + 1, channel), window[3])


@jit_helper
def add_windows(first: Window, second: Window) -> Window:
    """Return the pixel-by-pixel sum of the windows `first` and `second`."""
    return first[0] + second[0], first[1] + second[1], first[2] + second[2], first[3] + second[3]


@jit_helper
def apply_affine(window: Window, scale: Vector, shift: Vector) -> Window:
    """Return `pixel * scale + shift` for each pixel of `window`."""
    return (
        window[0] * scale + shift,
        window[1] * scale + shift,
        window[2] * scale + shift,
        window[3] * scale + shift,
    )


@jit_helper
def select_window_max(window: Window) -> Vector:
    """Return the maximum of the four pixels of `window` in each lane."""
    top_max = select_maximum(window[0], window[1])
    bottom_max = select_maximum(window[2], window[3])
    return select_maximum(top_max, bottom_max)


@jit_helper
def select_max_after_scale(window: Window, scale: Vector) -> Vector:
    """Return the unscaled value in `window` that is largest after multiplication by `scale`.

    The result is the window's minimum in a lane where `scale` is negative, and the window's maximum
    in every other lane. Only the sign of `scale` matters, so a kernel can pool before the batch
    statistics are known.
    """
    sign = select_if_greater(0, scale, -1, 1)  # -1 if 0 > scale else 1
    signed_window = (window[0] * sign, window[1] * sign, window[2] * sign, window[3] * sign)
    return sign * select_window_max(signed_window)


@jit_helper
def backpropagate_relu_max_pool(window: Window, grad_output: Vector) -> Window:
    """Return the gradient of `window`, given the gradient `grad_output` of `relu(max(window))`.

    The largest pixel receives `grad_output` if that pixel is positive, and the others receive zero.
    Among equal pixels the first is selected, as in torch.
    """
    top_left, top_right, bottom_left, bottom_right = window
    top_max = select_maximum(top_left, top_right)
    bottom_max = select_maximum(bottom_left, bottom_right)
    # `select_if_greater(a, b, c, d)` is `c if a > b else d`. The gradient passes through the ReLU,
    # then to the row that holds the maximum, and then to the larger pixel of that row.
    grad_max = select_if_greater(select_maximum(top_max, bottom_max), 0, grad_output, 0)
    grad_top = select_if_greater(bottom_max, top_max, 0, grad_max)
    grad_bottom = select_if_greater(bottom_max, top_max, grad_max, 0)
    return (
        select_if_greater(top_right, top_left, 0, grad_top),
        select_if_greater(top_right, top_left, grad_top, 0),
        select_if_greater(bottom_right, bottom_left, 0, grad_bottom),
        select_if_greater(bottom_right, bottom_left, grad_bottom, 0),
    )
