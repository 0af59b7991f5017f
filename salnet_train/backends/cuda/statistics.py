"""Triton kernels for the per-channel arithmetic of batch normalisation.

The formulas are those of `backends.cpu.statistics`. With x for an input and g for the gradient of
its normalised value:

    normalized = x * scale + shift
    grad_x = g * scale + x * slope + offset

Two float32 tensors connect these kernels to the passes in `norm_kernels`:

- `partial_sums`, of shape (programs, 2, 64), holds two per-channel sums from each program of a
  pass. The sums are added in a fixed order, because atomic additions are not deterministic.
- `statistics`, of shape (6, 64), holds one call's per-channel values, in the rows named below.

Each program of the kernels in this module processes `CHANNELS_PER_PROGRAM` channels.
"""

import triton
import triton.language as tl

from salnet_train.backends.cuda.windows import CHANNEL_COUNT

MAX_PROGRAM_COUNT = tl.constexpr(512)  # The maximum length of `partial_sums`.
CHANNELS_PER_PROGRAM = tl.constexpr(8)

SCALE_ROW = tl.constexpr(0)
SHIFT_ROW = tl.constexpr(1)
MEAN_ROW = tl.constexpr(2)
INVERSE_STD_ROW = tl.constexpr(3)
SLOPE_ROW = tl.constexpr(4)
OFFSET_ROW = tl.constexpr(5)
STATISTICS_ROW_COUNT = 6


@triton.jit
def load_statistic(statistics: tl.tensor, row_index: int) -> tl.tensor:
    """Load the row `row_index` of `statistics`, and return it with the shape (1, 64)."""
    return tl.load(statistics + row_index * CHANNEL_COUNT + tl.arange(0, CHANNEL_COUNT))[None, :]


@triton.jit
def store_partial_sums(
    partial_sums: tl.tensor, first_terms: tl.tensor, second_terms: tl.tensor
) -> None:
    """Store the per-channel sums of `first_terms` and `second_terms` in `partial_sums`.

    Both terms have the shape (block, 64). `partial_sums` has the shape (programs, 2, 64), and each
    Triton program writes the entry at its program ID.
    """
    pointers = partial_sums + tl.program_id(0) * 2 * CHANNEL_COUNT + tl.arange(0, CHANNEL_COUNT)
    tl.store(pointers, tl.sum(first_terms, axis=0))
    tl.store(pointers + CHANNEL_COUNT, tl.sum(second_terms, axis=0))


@triton.jit
def _reduce_partial_sums(
    partial_sums: tl.tensor, program_count: int, channel_indices: tl.tensor
) -> tuple:
    """Sum the (program_count, 2, 64) `partial_sums` over the first axis, for `channel_indices`.

    Returns:
        The totals of the first sums and the totals of the second sums, each with one value per
        element of `channel_indices`.
    """
    program_indices = tl.arange(0, MAX_PROGRAM_COUNT)[:, None]
    pointers = partial_sums + program_indices * 2 * CHANNEL_COUNT + channel_indices[None, :]
    mask = program_indices < program_count
    first_sums = tl.load(pointers, mask=mask, other=0)
    second_sums = tl.load(pointers + CHANNEL_COUNT, mask=mask, other=0)
    return tl.sum(first_sums, axis=0), tl.sum(second_sums, axis=0)


@triton.jit(do_not_specialize=["program_count", "pixel_count"])
def compute_scale_shift(
    partial_sums: tl.tensor,
    program_count: int,
    pixel_count: int,
    weight: tl.tensor,
    bias: tl.tensor,
    running_mean: tl.tensor,
    running_variance: tl.tensor,
    momentum: float,
    eps: float,
    statistics: tl.tensor,
    training: tl.constexpr,
) -> None:
    """Write a batch normalisation's scale, shift, mean and inverse standard deviation.

    Args:
        partial_sums: Each program's sums of the inputs and of the squared inputs. They are read
            only if `training` is true.
        program_count: The length of `partial_sums`.
        pixel_count: The number of pixels in the whole batch.
        weight: The layer's weight, of shape (64,).
        bias: The layer's bias, of shape (64,).
        running_mean: The layer's running mean, of shape (64,).
        running_variance: The layer's running variance, of shape (64,).
        momentum: The weight of the batch in the update of the running statistics.
        eps: The constant that is added to the variance.
        statistics: Receives the four results, in one row each.
        training: If true, use the batch statistics and update the running statistics. If false,
            use the running statistics.
    """
    channel_indices = tl.program_id(0) * CHANNELS_PER_PROGRAM + tl.arange(0, CHANNELS_PER_PROGRAM)
    mean = tl.load(running_mean + channel_indices)
    variance = tl.load(running_variance + channel_indices)
    if training:
        pixel_sum, square_sum = _reduce_partial_sums(partial_sums, program_count, channel_indices)
        batch_mean = pixel_sum / pixel_count
        batch_variance = tl.maximum(square_sum / pixel_count - batch_mean * batch_mean, 0)
        # Every thread must read the running statistics before any thread overwrites them.
        tl.debug_barrier()
        tl.store(running_mean + channel_indices, mean + momentum * (batch_mean - mean))
        unbiased_variance = batch_variance * pixel_count / (pixel_count - 1)
        tl.store(
            running_variance + channel_indices, variance + momentum * (unbiased_variance - variance)
        )
        mean = batch_mean
        variance = batch_variance
    inverse_std = 1 / tl.sqrt(variance + eps)
    scale = tl.load(weight + channel_indices) * inverse_std
    tl.store(statistics + SCALE_ROW * CHANNEL_COUNT + channel_indices, scale)
    shift_pointers = statistics + SHIFT_ROW * CHANNEL_COUNT + channel_indices
    tl.store(shift_pointers, tl.load(bias + channel_indices) - mean * scale)
    tl.store(statistics + MEAN_ROW * CHANNEL_COUNT + channel_indices, mean)
    tl.store(statistics + INVERSE_STD_ROW * CHANNEL_COUNT + channel_indices, inverse_std)


@triton.jit(do_not_specialize=["program_count"])
def compute_backward_coefficients(
    partial_sums: tl.tensor,
    program_count: int,
    pixel_weight: float,
    statistics: tl.tensor,
    grad_parameters: tl.tensor,
) -> None:
    """Compute a batch normalisation's parameter gradients and backward coefficients.

    The backward coefficients are `slope` and `offset` in `grad_x = g * scale + x * slope + offset`,
    where x is an input and g is the gradient of its normalised value.

    Args:
        partial_sums: Each program's sums of g and of `g * (x - mean)`.
        program_count: The length of `partial_sums`.
        pixel_weight: The weight of each pixel in the mean and variance: `1 / pixel_count` in
            training mode, and 0 in evaluation mode.
        statistics: The values that `compute_scale_shift` wrote. Also receives `slope` and `offset`.
        grad_parameters: Receives the gradients of the weight and the bias. Its shape is (2, 64).
    """
    channel_indices = tl.program_id(0) * CHANNELS_PER_PROGRAM + tl.arange(0, CHANNELS_PER_PROGRAM)
    grad_bias, product_sum = _reduce_partial_sums(partial_sums, program_count, channel_indices)
    weighted_scale = (
        tl.load(statistics + SCALE_ROW * CHANNEL_COUNT + channel_indices) * pixel_weight
    )
    inverse_std = tl.load(statistics + INVERSE_STD_ROW * CHANNEL_COUNT + channel_indices)
    grad_weight = product_sum * inverse_std
    slope = -weighted_scale * grad_weight * inverse_std
    bias_term = -weighted_scale * grad_bias
    offset = bias_term - slope * tl.load(statistics + MEAN_ROW * CHANNEL_COUNT + channel_indices)
    tl.store(statistics + SLOPE_ROW * CHANNEL_COUNT + channel_indices, slope)
    tl.store(statistics + OFFSET_ROW * CHANNEL_COUNT + channel_indices, offset)
    tl.store(grad_parameters + channel_indices, grad_weight)
    tl.store(grad_parameters + CHANNEL_COUNT + channel_indices, grad_bias)
