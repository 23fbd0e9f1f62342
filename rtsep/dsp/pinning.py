"""Pass a NamedTuple of arrays to compiled code as one address.

A C callback gets its state that way. From Python it also saves numba from inspecting every array on every call.
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from rtsep.dsp.jit import kernel

PINNED_WORDS = 2048  # room for about 200 arrays


@dataclass(frozen=True)
class Pinned:
    state: Any  # kept alive here, since compiled code only borrows it
    memory: np.ndarray

    @property
    def address(self) -> int:
        return self.memory.ctypes.data


@intrinsic
def _store(typing_context: Any, state: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if context.get_abi_sizeof(args[0].type) > 8 * PINNED_WORDS:
            raise ValueError("the state does not fit into its pinned memory")
        data = context.make_array(memory)(context, builder, args[1]).data
        builder.store(_unowned(builder, state, args[0]), builder.bitcast(data, args[0].type.as_pointer()))
        return context.get_dummy_value()

    def _unowned(builder: Any, kind: Any, value: Any) -> Any:
        """Without owners, the arrays' references are never counted."""
        if isinstance(kind, types.Array):
            return builder.insert_value(value, value.type.elements[0](None), 0)
        if isinstance(kind, types.BaseTuple):
            for index, member in enumerate(kind):
                inner = _unowned(builder, member, builder.extract_value(value, index))
                value = builder.insert_value(value, inner, index)
        return value

    return types.void(state, memory), generate


@kernel
def _write(state: Any, memory: np.ndarray) -> None:
    _store(state, memory)


def pin(state: Any) -> Pinned:
    """The address is valid for as long as the result lives."""
    pinned = Pinned(state, np.zeros(PINNED_WORDS, np.int64))
    _write(state, pinned.memory)
    return pinned


def unpinner(example: Any) -> Any:
    """An intrinsic that turns a pinned address, an integer or a void pointer, into a state of the example's type."""
    kind = numba.typeof(example)

    @intrinsic
    def unpin(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            cast = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
            return builder.load(cast(args[0], context.get_value_type(kind).as_pointer()))

        return kind(address), generate

    return unpin
