"""A Numba intrinsic that keeps masked stores out of vectorised loops.

A function marked `@intrinsic` runs when Numba compiles its caller. It receives the types of the
arguments, and returns the call's signature and a function that emits the call's LLVM instructions.
"""

from typing import Any

from llvmlite import ir
from numba import float32
from numba.extending import intrinsic


def _emit_minimum(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    """Emit a call of LLVM's minimum function on the two float32 values in `arguments`."""
    float_type = ir.FloatType()
    function_type = ir.FunctionType(float_type, [float_type, float_type])
    function = builder.module.declare_intrinsic("llvm.minnum", [float_type], function_type)
    return builder.call(function, arguments, fastmath=["fast"])


@intrinsic
def select_minimum(_typing_context: Any, first: Any, second: Any) -> Any:
    """Return the smaller of the finite numbers `first` and `second`, as float32.

    LLVM compiles `array[index] = min(array[index], value)` to a masked store. On AMD's Zen 3, a
    loop with that store takes three times as long as a loop that calls this function instead.
    """
    return float32(float32, float32), _emit_minimum
