"""A SIMD vector type for Numba, which holds consecutive channels of one pixel.

Numba does not vectorise loops as short as 64 channels, so the kernels use explicit vectors. A
vector is an LLVM value of `LANE_COUNT` float32 lanes, which LLVM keeps in a few registers. A loop
over `iter_channel_starts()` covers all the channels of a pixel:

    for channel in iter_channel_starts():
        vector = load_vector(inputs, (row, column, channel))
        store_vector(outputs, (row, column, channel), 2 * vector + 1)

The operators `+`, `-` and `*` work lane by lane, and accept a scalar as either operand. Arithmetic
is always in float32. Arrays hold float32, or bfloat16 viewed as uint16.

A function marked `@intrinsic` runs when Numba compiles its caller. It receives the types of the
arguments, and returns the call's signature and a function that emits the call's LLVM instructions.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from salnet_train.backends.cpu.jit import jit_helper, jit_inline

Vector = Any  # For annotations only: vectors exist in compiled code, and have no Python class.

CHANNEL_COUNT = 64
_, _, _CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
# A kernel uses up to six vectors at once. Only AVX-512 has enough registers for six vectors of 64
# lanes, so other CPUs use 16 lanes.
LANE_COUNT = CHANNEL_COUNT if "+avx512f" in _CPU_FEATURES else 16

LLVM_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_INT32_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_LLVM_INT16_VECTOR = ir.VectorType(ir.IntType(16), LANE_COUNT)
# These flags let LLVM fuse a multiplication and an addition into one instruction.
CONTRACTION_FLAGS = ("contract",)


class _VectorType(types.Type):
    """The Numba type of a vector."""

    def __init__(self) -> None:
        super().__init__("ChannelVector")


_VECTOR_TYPE = _VectorType()
register_model(_VectorType)(partial(models.PrimitiveModel, be_type=LLVM_FLOAT_VECTOR))


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    """Emit the instructions that copy the LLVM value `scalar` to every lane of a vector."""
    undefined_vector = ir.VectorType(scalar.type, LANE_COUNT)(ir.Undefined)
    vector = builder.insert_element(undefined_vector, scalar, cgutils.int32_t(0))
    # A shuffle mask of zeros copies lane 0 to every lane.
    return builder.shuffle_vector(vector, vector, _create_int32_vector(0))


def _create_int32_vector(value: int) -> ir.Constant:
    """Return an LLVM constant with `value` in every lane."""
    return ir.Constant(_LLVM_INT32_VECTOR, [value] * LANE_COUNT)


def _emit_bfloat16_to_float32(builder: Any, bits: Any) -> Any:
    """Emit the instructions that convert `bits`, a vector of bfloat16 bit patterns, to float32.

    A bfloat16 value is the upper 16 bits of the equal float32 value.
    """
    extended_bits = builder.zext(bits, _LLVM_INT32_VECTOR)
    return builder.bitcast(builder.shl(extended_bits, _create_int32_vector(16)), LLVM_FLOAT_VECTOR)


def _emit_float32_to_bfloat16(builder: Any, vector: Any) -> Any:
    """Emit the conversion of `vector` to bfloat16 bits, rounding half to even as torch does."""
    shift = _create_int32_vector(16)
    bits = builder.bitcast(vector, _LLVM_INT32_VECTOR)
    is_odd = builder.and_(builder.lshr(bits, shift), _create_int32_vector(1))
    # The lower 16 bits are discarded. Adding 0x7FFF rounds up if they exceed 0x8000. Adding
    # `is_odd` also rounds up a tie at exactly 0x8000 if the upper 16 bits are odd.
    rounded_bits = builder.add(builder.add(bits, _create_int32_vector(0x7FFF)), is_odd)
    return builder.trunc(builder.lshr(rounded_bits, shift), _LLVM_INT16_VECTOR)


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the vector that starts at `array[index]`.

    The parameters are those of a Numba code generator. `arguments` starts with the LLVM values of
    the array and of the index tuple, and `signature` holds their Numba types.
    """
    array_type, index_types = signature.args[:2]
    array_value, index_value = arguments[:2]
    if len(index_types) != array_type.ndim:
        raise TypeError(f"index must have {array_type.ndim} elements, but has {len(index_types)}.")
    typed_indices = zip(cgutils.unpack_tuple(builder, index_value), index_types, strict=True)
    indices = [
        context.cast(builder, index, index_type, types.intp) for index, index_type in typed_indices
    ]
    array = context.make_array(array_type)(context, builder, array_value)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    stored_type = _LLVM_INT16_VECTOR if array_type.dtype == types.uint16 else LLVM_FLOAT_VECTOR
    return builder.bitcast(pointer, stored_type.as_pointer())


def _create_lanewise_emitter(emit_operation: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Numba code generator for a lane-by-lane operation on vectors and scalars.

    The generator broadcasts each scalar argument to a vector, and then returns
    `emit_operation(builder, *vectors)`.
    """

    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Broadcast each scalar in `arguments` to a vector, and pass all to `emit_operation`."""
        vectors = []
        for argument, argument_type in zip(arguments, signature.args, strict=True):
            if argument_type == _VECTOR_TYPE:
                vectors.append(argument)
            else:
                scalar = context.cast(builder, argument, argument_type, types.float32)
                vectors.append(emit_broadcast(builder, scalar))
        return emit_operation(builder, *vectors)

    return emit_call


def _register_operator(python_operator: Callable[..., Any], instruction_name: str) -> None:
    """Overload `python_operator` for vectors, with the LLVM instruction `instruction_name`."""

    def emit_instruction(builder: Any, left: Any, right: Any) -> Any:
        """Emit the LLVM instruction `instruction_name` for the vectors `left` and `right`."""
        return getattr(builder, instruction_name)(left, right, flags=CONTRACTION_FLAGS)

    @intrinsic
    def apply_instruction(_typing_context: Any, left: Any, right: Any) -> Any:
        """Return the signature and the code generator for operands of types `left` and `right`."""
        return _VECTOR_TYPE(left, right), _create_lanewise_emitter(emit_instruction)

    # Numba requires `select_implementation` and `apply_operator` to have the same signature,
    # including the annotations.
    @overload(python_operator)
    def select_implementation(left: Any, right: Any) -> Any:
        """Return the overload if `left` or `right` is the vector type, or None if neither is."""

        def apply_operator(left: Any, right: Any) -> Any:
            return apply_instruction(left, right)

        return apply_operator if _VECTOR_TYPE in (left, right) else None


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")


@intrinsic
def load_vector(_typing_context: Any, array: Any, index: Any) -> Any:
    """Load `LANE_COUNT` channels from `array`, starting at the tuple `index`."""

    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit the load of a vector, converted to float32 if `array` holds bfloat16 (uint16)."""
        pointer = _emit_vector_pointer(context, builder, signature, arguments)
        value = builder.load(pointer, align=2)
        return _emit_bfloat16_to_float32(builder, value) if array.dtype == types.uint16 else value

    return _VECTOR_TYPE(array, index), emit_load


@intrinsic
def store_vector(_typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` in `LANE_COUNT` channels of `array`, starting at the tuple `index`."""

    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """Emit the store of a vector, after rounding it if `array` holds bfloat16."""
        _, _, value = arguments
        if array.dtype == types.uint16:
            value = _emit_float32_to_bfloat16(builder, value)
        builder.store(value, _emit_vector_pointer(context, builder, signature, arguments), align=2)

    return types.void(array, index, vector), emit_store


@intrinsic
def fill_vector(_typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return _VECTOR_TYPE(scalar), _create_lanewise_emitter(lambda _builder, vector: vector)


@intrinsic
def select_if_greater(
    _typing_context: Any, left: Any, right: Any, if_true: Any, if_false: Any
) -> Any:
    """Return `if_true if left > right else if_false` in each lane. Any argument may be a scalar."""

    def emit_select_if_greater(
        builder: Any, left: Any, right: Any, if_true: Any, if_false: Any
    ) -> Any:
        """Emit the LLVM instructions for `if_true if left > right else if_false` in each lane."""
        return builder.select(builder.fcmp_ordered(">", left, right), if_true, if_false)

    return _VECTOR_TYPE(left, right, if_true, if_false), _create_lanewise_emitter(
        emit_select_if_greater
    )


@jit_inline
def iter_channel_starts() -> range:
    """Return the first channel index of each of the vectors that together hold a pixel."""
    return range(0, CHANNEL_COUNT, LANE_COUNT)


@jit_helper
def select_maximum(left: Vector, right: Vector) -> Vector:
    """Return the larger of `left` and `right` in each lane, or `right` if either is NaN."""
    return select_if_greater(left, right, left, right)


@jit_helper
def accumulate_vector(array: np.ndarray, index: tuple[int, ...], vector: Vector) -> None:
    """Add `vector` to `LANE_COUNT` channels of `array`, starting at `index`."""
    store_vector(array, index, load_vector(array, index) + vector)
