"""Triton functions that address the pixels and pooling windows of feature maps.

Feature maps are contiguous and channels-last. The kernels treat a (batch, height, width, 64) tensor
as a flat list of pixels, in which a pixel's index is `(image * height + row) * width + column`.
Pooling windows are numbered in the same order. Without pooling, a window is a single pixel.

Triton runs many instances of a kernel, called programs, in parallel. Each program processes a block
of windows at once: it holds the window indices in a tensor of shape (block,), and one pixel of each
window in a float32 tensor of shape (block, 64). A boolean mask of shape (block,) disables the
indices that are out of bounds.
"""

import triton
import triton.language as tl

# A compiled kernel can read a global variable only if it is a `tl.constexpr`.
CHANNEL_COUNT = tl.constexpr(64)


@triton.jit
def _get_pixel_pointers(maps: tl.tensor, pixel_indices: tl.tensor) -> tl.tensor:
    """Return (block, 64) pointers to the channels of the pixels `pixel_indices` in `maps`."""
    # The indices are cast to int64, because the element offsets of a large batch overflow int32.
    pixel_pointers = maps + pixel_indices.to(tl.int64)[:, None] * CHANNEL_COUNT
    return pixel_pointers + tl.arange(0, CHANNEL_COUNT)[None, :]


@triton.jit
def load_pixels(maps: tl.tensor, pixel_indices: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Load the pixels `pixel_indices` of `maps` as float32, with zeros where `mask` is false."""
    pointers = _get_pixel_pointers(maps, pixel_indices)
    return tl.load(pointers, mask=mask[:, None], other=0.0).to(tl.float32)


@triton.jit
def store_pixels(
    maps: tl.tensor, pixel_indices: tl.tensor, mask: tl.tensor, values: tl.tensor
) -> None:
    """Store `values` in the pixels `pixel_indices` of `maps`, where `mask` is true."""
    tl.store(_get_pixel_pointers(maps, pixel_indices), values, mask=mask[:, None])


@triton.jit
def unravel_window_index(
    window_indices: tl.tensor, height: int, width: int, window_size: tl.constexpr
) -> tuple:
    """Return the image index, window row and window column of each of `window_indices`.

    The numbering includes the partial windows at the edge of a map with an odd `height` or `width`.
    """
    row_count = tl.cdiv(height, window_size)
    column_count = tl.cdiv(width, window_size)
    image_indices = window_indices // (row_count * column_count)
    row_indices = window_indices // column_count % row_count
    column_indices = window_indices % column_count
    return image_indices, row_indices, column_indices


@triton.jit
def is_new_maximum(value: tl.tensor, maximum: tl.tensor) -> tl.tensor:
    """Return where `value` is greater than `maximum` or is NaN, as in PyTorch's max-pooling."""
    return (value > maximum) | (value != value)  # Only NaN differs from itself.
