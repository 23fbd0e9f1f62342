"""Whether the live engine's hot loops are vectorised, and how near each comes to this machine's limits.

The limits are measured too: arithmetic by a matrix product in BLAS, and memory by a sum over as many bytes as the
kernel reads.
"""

import argparse
import re
import timeit
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from rtsep.dsp.jit import OPTIONS
from rtsep.dsp.matrices import unit_matrices
from rtsep.nlw_scng.bandwise import alignment, recurrence
from rtsep.nlw_scng.bandwise.learner import LONG
from rtsep.postfilter import network
from rtsep.postfilter.features import BANDS, FEATURES
from rtsep.postfilter.stream import HOP_S
from rtsep.streaming import convolver

RATE, BINS, BAND, CAPACITY = 16000, 4096, 6, LONG[1]


def seconds(work: Callable[[], Any]) -> float:
    work()
    return min(timeit.repeat(work, number=5, repeat=7)) / 5


def lanes(kernel: Any, *arguments: Any) -> int:
    """The widest vector of floats that the kernel multiplies. It is compiled afresh, since cached code is opaque."""
    fresh = numba.njit(kernel.py_func, **OPTIONS)
    fresh(*arguments)
    code = fresh.inspect_llvm(fresh.signatures[0])
    return max(map(int, re.findall(r"fmul [a-z ]*<(\d+) x float>", code)), default=1)


@numba.njit(**OPTIONS)
def read(values: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return total


@numba.njit
def convolve_blocks(state: convolver.Convolver, x: np.ndarray, y: np.ndarray, block: int) -> None:
    for start in range(0, len(x), block):
        convolver.convolve(state, x[start : start + block], y[start : start + block])


@numba.njit
def advance_hops(state: network.Network, features: np.ndarray) -> None:
    for hop in features:
        network.advance(state, hop)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng = np.random.default_rng(0)
    square, frames = rng.random((1000, 1000), np.float32), rng.random((BINS, 4, CAPACITY), np.float32)
    with threadpool_limits(1):
        peak = 2 * 1000**3 / seconds(lambda: square @ square)
    matrices, cells = unit_matrices(2, BINS), BINS * CAPACITY
    weights, floors = recurrence.band_powers(matrices, frames, BAND), np.ones(BINS, np.float32)
    filters, net = convolver.new_convolver(BINS), network.new_network(layers := network.trained("stream")[0], 2)
    features, block = rng.standard_normal((round(1 / HOP_S), FEATURES, 2 * BANDS), np.float32), filters.heads.shape[3]
    x, y = rng.standard_normal((2, RATE, 2), np.float32)
    wide = ("gather", "wide_input", "wide_state", "spread", "place")  # the other layers run in every band
    per_hop = 4 * sum(layer.size * (1 if name in wide else BANDS) for name, layer in layers._asdict().items())
    per_frame = 8 * block + 32 * len(filters.history)
    jobs = {  # the kernel and its arguments, its arithmetic operations, and the data that it streams through
        "Output powers": (recurrence.band_powers, (matrices, frames, BAND), 16 * cells, frames),
        "Weighted covariances": (recurrence.weigh, (frames, weights, BAND), 16 * cells, frames),
        "Leads, for the alignment": (alignment.leads, (matrices, frames, floors), 20 * cells, frames),
        "Convolver, 1 s": (convolve_blocks, (filters, x, y, block), per_frame * RATE, None),
        "Post-filter's network, 1 s": (advance_hops, (net, features), per_hop * len(features), None),
    }
    print(f"Arithmetic limit: {peak / 1e9:.0f} GFLOP/s. FFTs count in the times, but not in the operations.\n")
    print("| Loop | Lanes | Time (ms) | GFLOP/s | Of the arithmetic limit | Of the memory limit |\n" + "|---" * 6 + "|")
    for name, (kernel, arguments, operations, streamed) in jobs.items():
        taken = seconds(lambda: kernel(*arguments))  # noqa: B023
        memory = "in cache" if streamed is None else f"{seconds(lambda: read(frames.ravel())) / taken:.0%}"
        figures = f"{1000 * taken:.2f} | {operations / taken / 1e9:.0f} | {operations / taken / peak:.0%} | {memory}"
        print(f"| {name} | {lanes(kernel, *arguments)} | {figures} |")


if __name__ == "__main__":
    main()
