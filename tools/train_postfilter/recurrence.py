"""A gated recurrent unit over many lanes. On a CPU, PyTorch's own spends most of its time between the operations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rtsep.dsp.jit import inlined, kernel
from rtsep.dsp.vector_math import sigmoid, tanh


@inlined
def _gates(fresh: np.ndarray, old: np.ndarray, t: int, c: int, lane: int) -> tuple[np.float32, ...]:
    """The reset gate, the update gate and the news of channel c."""
    update, news = c + len(old) // 3, c + 2 * len(old) // 3
    reset = sigmoid(fresh[c, t, lane] + old[c, lane])
    kept = sigmoid(fresh[update, t, lane] + old[update, lane])
    return reset, kept, tanh(fresh[news, t, lane] + reset * old[news, lane])


@kernel
def _forward(fresh: np.ndarray, weights: np.ndarray, first: np.ndarray) -> np.ndarray:
    (channels, lanes), hops = first.shape, fresh.shape[1]
    states = np.ones((hops + 1, channels + 1, lanes), np.float32)
    states[0, :channels] = first
    for t in range(hops):
        old = weights @ states[t]
        for c in range(channels):
            before, after = states[t, c], states[t + 1, c]
            for lane in range(lanes):
                _, kept, news = _gates(fresh, old, t, c, lane)
                after[lane] = news + kept * (before[lane] - news)
    return states


@kernel
def _backward(fresh: np.ndarray, weights: np.ndarray, states: np.ndarray, slopes: np.ndarray) -> tuple:
    (channels, hops, lanes), one = slopes.shape, np.float32(1)
    by_fresh, by_weights, by_state = np.empty_like(fresh), np.zeros_like(weights), np.zeros_like(states[0])
    by_old, gates = np.empty((3 * channels, lanes), np.float32), np.empty((3, lanes), np.float32)
    for t in range(hops - 1, -1, -1):
        old = weights @ states[t]
        for c in range(channels):
            for lane in range(lanes):
                gates[0, lane], gates[1, lane], gates[2, lane] = _gates(fresh, old, t, c, lane)
            for lane in range(lanes):
                by_state[c, lane] += slopes[c, t, lane]
            slope, by_news = by_state[c], by_fresh[c + 2 * channels, t]
            for lane in range(lanes):
                by_news[lane] = slope[lane] * (one - gates[1, lane]) * (one - gates[2, lane] ** 2)
            for lane in range(lanes):
                by_old[c + 2 * channels, lane] = through = by_news[lane] * gates[0, lane]
                by_old[c, lane] = through * old[c + 2 * channels, lane] * (one - gates[0, lane])
            for lane in range(lanes):
                slope[lane] *= gates[1, lane]
                by_old[c + channels, lane] = (
                    slope[lane] * (states[t, c, lane] - gates[2, lane]) * (one - gates[1, lane])
                )
        for c in range(2 * channels):
            for lane in range(lanes):
                by_fresh[c, t, lane] = by_old[c, lane]
        by_weights += by_old @ states[t].T
        by_state += weights.T @ by_old
    return by_fresh, by_weights


class Recurrence(torch.autograd.Function):
    """From the sums of its input (gate, hop, lane), the weights of its state and a 1, and its first state."""

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        fresh, weights, first = (each.detach().contiguous().numpy() for each in inputs)
        context.arrays = fresh, weights, (states := _forward(fresh, weights, first))
        return torch.from_numpy(states[1:, :-1]).transpose(0, 1).contiguous()

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple:
        return *map(torch.from_numpy, _backward(*context.arrays, slopes.contiguous().numpy())), None
