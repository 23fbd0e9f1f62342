"""`time.perf_counter_ns` for kernels: the same clock, read without the interpreter lock."""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_SYMBOL = "rtsep_perf_counter"  # machine code that calls by name can be cached; an address could not
binding.add_symbol(_SYMBOL, ctypes.cast(ctypes.pythonapi.PyTime_PerfCounterRaw, ctypes.c_void_p).value)


@intrinsic
def now_ns(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        time = cgutils.alloca_once(builder, ir.IntType(64))
        prototype = ir.FunctionType(ir.IntType(32), [time.type])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, _SYMBOL), [time])
        return builder.load(time)

    return types.int64(), generate
