"""Multiplication of small float32 matrices whose product has 64 columns.

For matrices this small, a BLAS call spends most of its time on packing its operands. This module
reads the operands in place. It computes `_BLOCK_ROW_COUNT` rows of the product at once, with one
accumulator vector for each row, so that those rows share every load from the right operand.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from salnet_train.backends.cpu.jit import jit_inline
from salnet_train.backends.cpu.vectors import (
    CHANNEL_COUNT,
    CONTRACTION_FLAGS,
    LANE_COUNT,
    LLVM_FLOAT_VECTOR,
    emit_broadcast,
)

_BLOCK_ROW_COUNT = 4


class _MatrixEmitter:
    """Emits the LLVM instructions that access one two-dimensional float32 array."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array_value: Any) -> None:
        self._context = context
        self._builder = builder
        self._array_type = array_type
        self._array = context.make_array(array_type)(context, builder, array_value)

    def get_row_count(self) -> Any:
        """Return the LLVM value that holds the array's number of rows."""
        return self._builder.extract_value(self._array.shape, 0)

    def load_scalar(self, row_index: Any, column_index: Any) -> Any:
        """Emit a load of the element at `row_index` and `column_index`, and return its value."""
        return self._builder.load(self._get_scalar_pointer(row_index, column_index))

    def load_vector(self, row_index: Any, column_index: Any) -> Any:
        """Emit a load of `LANE_COUNT` elements of row `row_index`, starting at `column_index`."""
        return self._builder.load(self._get_vector_pointer(row_index, column_index), align=4)

    def store_vector(self, row_index: Any, column_index: Any, vector: Any) -> None:
        """Emit a store of `vector` into row `row_index`, starting at `column_index`."""
        self._builder.store(vector, self._get_vector_pointer(row_index, column_index), align=4)

    def _get_scalar_pointer(self, row_index: Any, column_index: Any) -> Any:
        """Return an LLVM pointer to the element at `row_index` and `column_index`."""
        return cgutils.get_item_pointer(
            self._context, self._builder, self._array_type, self._array, (row_index, column_index)
        )

    def _get_vector_pointer(self, row_index: Any, column_index: Any) -> Any:
        """Return an LLVM pointer to the vector that starts at `row_index` and `column_index`."""
        pointer = self._get_scalar_pointer(row_index, column_index)
        return self._builder.bitcast(pointer, LLVM_FLOAT_VECTOR.as_pointer())


def _emit_row_block_product(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit the LLVM instructions that compute `_BLOCK_ROW_COUNT` rows of `left @ right`.

    Numba calls this function to compile `_multiply_row_block`. `arguments` holds the LLVM values of
    `left`, `right`, `product`, `first_row` and `accumulate`, and `signature` holds their types.

    The Python loops run at compile time, so they are unrolled. Only the `for_range` loop over the
    inner dimension remains in the compiled code.
    """
    *array_values, first_row, accumulate = arguments
    left, right, product = (
        _MatrixEmitter(context, builder, array_type, array_value)
        for array_type, array_value in zip(signature.args[:3], array_values, strict=True)
    )
    row_indices = [
        builder.add(first_row, cgutils.intp_t(offset)) for offset in range(_BLOCK_ROW_COUNT)
    ]
    # LLVM promotes these stack variables to registers.
    accumulators = [cgutils.alloca_once(builder, LLVM_FLOAT_VECTOR) for _ in row_indices]

    for first_column in range(0, CHANNEL_COUNT, LANE_COUNT):
        column_index = cgutils.intp_t(first_column)
        for row_index, accumulator in zip(row_indices, accumulators, strict=True):
            builder.store(LLVM_FLOAT_VECTOR([0] * LANE_COUNT), accumulator)
            with builder.if_then(accumulate):
                builder.store(product.load_vector(row_index, column_index), accumulator)

        with cgutils.for_range(builder, right.get_row_count()) as inner_loop:
            right_vector = right.load_vector(inner_loop.index, column_index)
            for row_index, accumulator in zip(row_indices, accumulators, strict=True):
                left_vector = emit_broadcast(builder, left.load_scalar(row_index, inner_loop.index))
                term = builder.fmul(left_vector, right_vector, flags=CONTRACTION_FLAGS)
                total = builder.fadd(builder.load(accumulator), term, flags=CONTRACTION_FLAGS)
                builder.store(total, accumulator)

        for row_index, accumulator in zip(row_indices, accumulators, strict=True):
            product.store_vector(row_index, column_index, builder.load(accumulator))


@intrinsic
def _multiply_row_block(
    _typing_context: Any, left: Any, right: Any, product: Any, first_row: Any, accumulate: Any
) -> Any:
    """Apply `multiply_matrices` to `_BLOCK_ROW_COUNT` rows, starting at `first_row`."""
    return types.void(left, right, product, types.intp, types.boolean), _emit_row_block_product


@jit_inline
def multiply_matrices(
    left: np.ndarray, right: np.ndarray, product: np.ndarray, accumulate: bool
) -> None:
    """Write `left @ right` to `product`.

    Rows are processed in blocks of 4. The memory of both `left` and `product` must therefore extend
    to the next multiple of 4 rows.

    Args:
        left: A matrix of at least (rows, inner). Further rows and columns do not affect the result.
        right: A matrix of shape (inner, 64).
        product: The output, of shape (rows, 64).
        accumulate: Whether to add to `product` instead of overwriting it.
    """
    for first_row in range(0, len(product), _BLOCK_ROW_COUNT):
        _multiply_row_block(left, right, product, first_row, accumulate)
