"""`time.perf_counter_ns` for kernels: the same clock, read without the interpreter lock."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Both store the time through their first argument. The older one takes a second, which may be null.
_FUNCTION = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounterWithInfo"
_SYMBOL = "rtsep_perf_counter"  # machine code that calls by name can be cached; an address could not
binding.add_symbol(_SYMBOL, ctypes.cast(ctypes.pythonapi[_FUNCTION], ctypes.c_void_p).value)


@intrinsic
def now_ns(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        time = cgutils.alloca_once(builder, ir.IntType(64))
        prototype = ir.FunctionType(ir.IntType(32), [time.type, time.type])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, _SYMBOL), [time, time.type(None)])
        return builder.load(time)

    return types.int64(), generate
