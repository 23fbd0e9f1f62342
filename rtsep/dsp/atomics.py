"""Atomic access to the items of an int64 array, inside kernels.

With plain accesses LLVM would hoist a polled load out of its loop, and Arm would reorder it against the data it guards.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _item_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


@intrinsic
def load_acquire(typing_context: Any, array: Any, index: Any) -> Any:
    """array[index]. No later read or write moves before it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_item_pointer(context, builder, signature, args), "acquire", 8)

    return types.int64(types.int64[::1], types.intp), generate


@intrinsic
def store_release(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """array[index] = value. No earlier read or write moves after it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], _item_pointer(context, builder, signature, args), "release", 8)
        return context.get_dummy_value()

    return types.void(types.int64[::1], types.intp, types.int64), generate
