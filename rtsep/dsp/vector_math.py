"""Arithmetic that vectorises, where numba or the C library would work on one number at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rtsep.dsp.jit import inlined

LANES, REGISTER = 48, 8  # floats. Six AVX registers are enough independent sums to keep two multiply-add units busy
_LOG_2 = np.float32(np.log(2))
_ROOT_HALF_BITS = np.float32(0.5**0.5).view(np.int32).item()


@inlined
def log(x: np.float32) -> np.float32:
    """Of a positive normal number, to within 1e-5: the exponent, and the series of 2 artanh for the rest."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    rest = np.int32(bits - (exponent << 23)).view(np.float32)
    z = (rest - np.float32(1)) / (rest + np.float32(1))
    return np.float32(exponent) * _LOG_2 + z * (np.float32(2) + z * z * (np.float32(2 / 3) + np.float32(0.4) * z * z))


@inlined
def turns(radians: float, out: np.ndarray, size: float) -> None:
    """The cosine and sine of every multiple of an angle, times `size`, into (2, multiple), by doubling."""
    out[0, 0], out[1, 0] = size, 0
    done, turn = 1, complex(np.cos(radians), np.sin(radians))
    while done < out.shape[1]:
        cosine, sine = np.float32(turn.real), np.float32(turn.imag)
        real, imaginary = out[0, done:], out[1, done:]
        for n in range(min(done, len(real))):
            real[n], imaginary[n] = cosine * out[0, n] - sine * out[1, n], sine * out[0, n] + cosine * out[1, n]
        done, turn = 2 * done, turn * turn


@inlined
def tanh(x: np.float32) -> np.float32:
    """To within 1e-4: Lambert's continued fraction, cut after seven terms, up to where it reaches 1."""
    x = min(max(x, np.float32(-4.97)), np.float32(4.97))
    square = x * x
    above = np.float32(135135) + square * (np.float32(17325) + square * (np.float32(378) + square))
    return (
        x
        * above
        / (np.float32(135135) + square * (np.float32(62370) + square * (np.float32(3150) + np.float32(28) * square)))
    )


@inlined
def sigmoid(x: np.float32) -> np.float32:
    return np.float32(0.5) + np.float32(0.5) * tanh(np.float32(0.5) * x)


@intrinsic
def combine(typing_context: Any, weights: Any, rows: Any, out: Any) -> Any:
    """out[:LANES] = weights @ rows[:, :LANES], for float32 arrays that are contiguous along their last axis.

    The sums stay in registers, which numba's loops cannot do, since for all it knows `out` overlaps the rows.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors, table, sums = (
            context.make_array(kind)(context, builder, value) for kind, value in zip(signature.args, args)
        )
        register, first = ir.VectorType(ir.FloatType(), REGISTER), ir.IntType(32)(0)
        totals = [cgutils.alloca_once_value(builder, register(None)) for _ in range(LANES // REGISTER)]

        def part(start: Any, index: int) -> Any:
            return builder.gep(builder.bitcast(start, register.as_pointer()), [first.type(index)])

        with cgutils.for_range(builder, factors.nitems) as loop:
            factor = builder.insert_element(
                register(None), builder.load(builder.gep(factors.data, [loop.index])), first
            )
            spread = builder.shuffle_vector(factor, factor, ir.VectorType(first.type, REGISTER)(None))
            row = cgutils.pointer_add(
                builder, table.data, builder.mul(loop.index, builder.extract_value(table.strides, 0))
            )
            for index, total in enumerate(totals):
                product = builder.fmul(spread, builder.load(part(row, index), align=4), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for index, total in enumerate(totals):
            builder.store(builder.load(total), part(sums.data, index), align=4)
        return context.get_dummy_value()

    return types.void(weights, rows, out), generate
