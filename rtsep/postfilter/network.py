"""One step of the network, for all outputs at once. tools/train_postfilter/model.py is the same in PyTorch.

Each band is encoded with its neighbours. One gated recurrent unit (GRU) hears the whole spectrum and follows the turns.
A small one, which all bands share, follows each band. Arrays over the bands are (channel, output · band).
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtsep.dsp.jit import inlined, realtime
from rtsep.dsp.vector_math import LANES, combine, sigmoid, tanh
from rtsep.postfilter.features import BANDS, FEATURES, lanes_of

LOCAL, SHARED, GATHERED, WIDE = 16, 4, 48, 64  # channels


class Weights(NamedTuple):
    """The last input of each is the constant 1. Those over the bands are (output, input), and the rest transposed."""

    place: np.ndarray  # (channel, band): tells the bands apart
    encode: np.ndarray
    squeeze: np.ndarray
    gather: np.ndarray
    wide_input: np.ndarray
    wide_state: np.ndarray
    spread: np.ndarray
    narrow_input: np.ndarray
    narrow_state: np.ndarray
    decode: np.ndarray


class Network(NamedTuple):
    weights: Weights
    bands: np.ndarray  # LOCAL encoded channels, SHARED from the wide unit, ones, LOCAL of state, and ones again
    wide: np.ndarray  # (output, channel): the wide unit's state, and a 1
    results: np.ndarray  # log-odds
    inputs: np.ndarray  # scratch, as are the rest
    narrow_gates: np.ndarray
    vector: np.ndarray
    gathered: np.ndarray
    wide_gates: np.ndarray


@cache
def trained(stage: str) -> list[Weights]:
    """For each direction in time that the stage runs in."""
    with np.load(Path(__file__).with_name(f"{stage}.npz")) as stored:
        return [Weights(*layers) for layers in zip(*(stored[name].astype(np.float32) for name in Weights._fields))]


def new_network(weights: Weights, outputs: int) -> Network:
    lanes = lanes_of(outputs)
    bands, wide = np.zeros((2 * LOCAL + SHARED + 2, lanes), np.float32), np.zeros((outputs, WIDE + 1), np.float32)
    bands[LOCAL + SHARED] = bands[-1] = wide[:, -1] = 1
    scratch = (
        (len(weights.decode), lanes),
        (3 * FEATURES, lanes),
        (2, 3 * LOCAL, lanes),
        SHARED * BANDS + 1,
        GATHERED + 1,
        (2, 3 * WIDE),
    )
    return Network(weights, bands, wide, *(np.ones(shape, np.float32) for shape in scratch))


@realtime
def forget(network: Network) -> None:
    network.bands[LOCAL + SHARED + 1 : -1] = 0
    network.wide[:, :-1] = 0


@inlined
def _over_bands(weights: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, inputs.shape[1], LANES):
        for channel in range(len(weights)):
            combine(weights[channel], inputs[:, start:], out[channel, start:])


@inlined
def _dense(weights: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, weights.shape[1], LANES):
        combine(inputs, weights[:, start:], out[start:])


@inlined
def _recur(fresh: np.ndarray, old: np.ndarray, state: np.ndarray) -> None:
    """A GRU's step, from the sums of its input and of its state: each the reset gates, the update gates, the news."""
    size = len(fresh) // 3
    fresh_update, fresh_news, old_update, old_news = fresh[size:], fresh[2 * size :], old[size:], old[2 * size :]
    for i in range(size):
        news = tanh(fresh_news[i] + sigmoid(fresh[i] + old[i]) * old_news[i])
        state[i] = news + sigmoid(fresh_update[i] + old_update[i]) * (state[i] - news)


@realtime
def _encode(network: Network, features: np.ndarray) -> None:
    inputs, local = network.inputs, network.bands
    for feature in range(FEATURES):
        for first in range(0, features.shape[1], BANDS):
            row, below = features[feature, first:], inputs[feature, first:]
            same, above = inputs[FEATURES + feature, first:], inputs[2 * FEATURES + feature, first:]
            for band in range(BANDS):
                below[band], same[band], above[band] = row[max(band - 1, 0)], row[band], row[min(band + 1, BANDS - 1)]
    _over_bands(network.weights.encode, inputs, local)
    for channel in range(LOCAL):
        for first in range(0, features.shape[1], BANDS):
            row, place = local[channel, first:], network.weights.place[channel]
            for band in range(BANDS):
                row[band] = max(row[band] + place[band], np.float32(0))


@realtime
def _listen_widely(network: Network, k: int) -> None:
    """Output k's shared channels go through the wide unit, in place."""
    weights, shared, vector, gathered = network.weights, network.bands[LOCAL:], network.vector, network.gathered
    for channel in range(SHARED):
        for band in range(BANDS):
            vector[channel * BANDS + band] = shared[channel, k * BANDS + band]
    _dense(weights.gather, vector, gathered)
    for i in range(GATHERED):
        gathered[i] = max(gathered[i], np.float32(0))
    _dense(weights.wide_input, gathered, network.wide_gates[0])
    _dense(weights.wide_state, network.wide[k], network.wide_gates[1])
    _recur(network.wide_gates[0], network.wide_gates[1], network.wide[k])
    _dense(weights.spread, network.wide[k], vector)
    for channel in range(SHARED):
        for band in range(BANDS):
            shared[channel, k * BANDS + band] = vector[channel * BANDS + band]


@realtime
def advance(network: Network, features: np.ndarray) -> None:
    """Fill `results` from one hop's features."""
    weights, bands, gates = network.weights, network.bands, network.narrow_gates
    state = bands[LOCAL + SHARED + 1 :]
    _encode(network, features)
    _over_bands(weights.squeeze, bands, bands[LOCAL:])
    for k in range(len(network.wide)):
        _listen_widely(network, k)
    _over_bands(weights.narrow_input, bands, gates[0])
    _over_bands(weights.narrow_state, state, gates[1])
    _recur(gates[0].reshape(-1), gates[1].reshape(-1), state.reshape(-1))
    _over_bands(weights.decode, bands, network.results)
