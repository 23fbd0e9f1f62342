"""The functions that PortAudio calls. They never take the interpreter lock or wait. Only the first call allocates."""

from typing import Any, NamedTuple

import numpy as np
from numba import carray, types

from rtsep.dsp.atomics import load_acquire, store_release
from rtsep.dsp.jit import kernel
from rtsep.dsp.pinning import unpinner
from rtsep.dsp.samples import LARGEST
from rtsep.live.bridge import Bridge, new_bridge, receive, send
from rtsep.live.clock import now_ns
from rtsep.live.mixer import GAP, MICROPHONES, VOICE, Mixer, mix, new_mixer
from rtsep.live.pace import fell_behind, new_pace
from rtsep.streaming.chain import prime_at, render_at
from rtsep.streaming.ring import Ring, new_ring, pop, push, waiting

CHUNK = 2048  # frames; a longer block is worked through in parts
STALL_S = 0.5  # an updater this far behind counts as stalled
DROPOUT_FLAGS = 0b1111  # PortAudio's: input or output, underflow or overflow

# `settings`. Channel counts of 0 mean that the stream has no such side. Only LIMIT changes while it runs.
INPUTS, OUTPUTS, BRIDGED_OUTPUTS, OFFERED, LIMIT = range(5)
NOTHING, EACH_SOURCE, THE_VOICE = range(3)  # what is OFFERED as virtual microphones
# `counts`, each written by one callback.
CALLS, FRAMES, BLOCK, DROPOUTS, BRIDGED_DROPOUTS, STALLED, STALLS = range(7)
# `taps`
UPDATER, RECORDER, MONITOR = range(3)


class CallbackState(NamedTuple):
    chain: int  # the address of the separator's pinned chain
    samplerate: int
    channels: np.ndarray  # int64: the input of each microphone
    mixer: Mixer
    feed: Ring  # stands in for the microphones if there are none; beside them, it is played in place of the sources
    taps: tuple[Ring, Ring, Ring]  # of frames as the mixer has them; one of no capacity is unused
    gaps: np.ndarray  # int64: the frames that each tap has lost since it last took any
    headphones: Bridge
    virtual: Bridge
    paces: tuple[np.ndarray, np.ndarray]  # of the two callbacks
    settings: np.ndarray  # int64
    counts: np.ndarray  # int64
    scratch: tuple[np.ndarray, ...]  # float32 (CHUNK, column): the microphones, the sources, the ears, and the frames


def new_state(
    chain: int,
    samplerate: int,
    channels: np.ndarray,
    mixer: Mixer,
    feed: Ring,
    taps: tuple[Ring, Ring, Ring],
    headphones: Bridge,
    virtual: Bridge,
    paces: tuple[np.ndarray, np.ndarray],
) -> CallbackState:
    gaps, settings, counts = (np.zeros(size, np.int64) for size in (len(taps), LIMIT + 1, STALLS + 1))
    widths = len(channels), mixer.width - mixer.first_source, 2, mixer.width
    scratch = tuple(np.zeros((CHUNK, width), np.float32) for width in widths)
    return CallbackState(
        chain, samplerate, channels, mixer, feed, taps, gaps, headphones, virtual, paces, settings, counts, scratch
    )


_ring, _bridge, _pace, _mixer = new_ring(0, 2), new_bridge(1, 1), new_pace(0), new_mixer(2, np.zeros(2))
_unpin = unpinner(new_state(0, 0, np.arange(2), _mixer, _ring, (_ring, _ring, _ring), _bridge, _bridge, (_pace, _pace)))


@kernel
def _hand_on(taps: tuple[Ring, Ring, Ring], gaps: np.ndarray, frames: np.ndarray) -> None:
    for index in range(len(gaps)):
        frames[0, GAP] = gaps[index]
        gaps[index] = 0 if push(taps[index], frames) else gaps[index] + len(frames)


@kernel
def separate(input_data: Any, output_data: Any, length: int, timing: Any, flags: int, address: Any) -> int:
    """The callback of the stream that sets the pace: duplex, input only, or output only with a feed."""
    state = _unpin(address)
    settings, counts, samplerate, size = state.settings, state.counts, state.samplerate, int(np.int64(length))
    inputs = carray(input_data, (size, settings[INPUTS]), np.float32)
    outputs = carray(output_data, (size, settings[OUTPUTS]), np.float32)
    time_ns = now_ns()
    if not counts[CALLS]:
        prime_at(state.chain)

    wanted = max(0, min(size, load_acquire(settings, LIMIT) - counts[FRAMES]))
    usable = wanted if settings[INPUTS] else min(wanted, waiting(state.feed))
    outputs[:] = 0
    for start in range(0, usable, CHUNK):
        count = min(CHUNK, usable - start)
        x, y, ears = state.scratch[0][:count], state.scratch[1][:count], state.scratch[2][:count]
        frames = state.scratch[3][:count]
        if settings[INPUTS]:
            for n in range(count):
                for m in range(x.shape[1]):
                    x[n, m] = inputs[start + n, state.channels[m]]
        else:
            pop(state.feed, x)
        render_at(state.chain, x, y)
        for n in range(count):
            for m in range(x.shape[1]):
                frames[n, MICROPHONES + m] = x[n, m] if abs(x[n, m]) < LARGEST else 0
            for k in range(y.shape[1]):
                frames[n, state.mixer.first_source + k] = y[n, k]
        mix(state.mixer, samplerate, frames, ears)
        if settings[INPUTS] and len(state.feed.frames):
            ears[pop(state.feed, ears) :] = 0

        if settings[OUTPUTS] == 1 or settings[BRIDGED_OUTPUTS] == 1:
            for n in range(count):
                ears[n, 0] = ears[n, 1] = (ears[n, 0] + ears[n, 1]) / 2
        for k in range(min(settings[OUTPUTS], 2)):
            for n in range(count):
                outputs[start + n, k] = ears[n, k]
        if settings[BRIDGED_OUTPUTS]:
            send(state.headphones, ears, time_ns, size)
        if settings[OFFERED] == THE_VOICE:
            for n in range(count):
                y[n, 0] = y[n, 1] = frames[n, VOICE]
        if settings[OFFERED]:
            send(state.virtual, y, time_ns, size)
        _hand_on(state.taps, state.gaps, frames)

    stalled = waiting(state.taps[UPDATER]) > STALL_S * samplerate
    counts[STALLS] += stalled and not counts[STALLED]
    broken = fell_behind(state.paces[0], size, time_ns) or flags & DROPOUT_FLAGS > 0
    counts[DROPOUTS] += usable < wanted or (wanted > 0 and broken)
    counts[STALLED], counts[BLOCK] = stalled, size
    counts[CALLS] += 1
    store_release(counts, FRAMES, counts[FRAMES] + usable)  # whoever sees the count finds those frames in the taps
    return 0  # paContinue


@kernel
def play(input_data: Any, output_data: Any, length: int, timing: Any, flags: int, address: Any) -> int:
    """The callback of an output stream with a clock of its own."""
    state = _unpin(address)
    outputs = carray(output_data, (np.int64(length), state.settings[BRIDGED_OUTPUTS]), np.float32)
    time_ns = now_ns()
    outputs[:] = 0
    receive(state.headphones, outputs[:, :2], time_ns)
    state.counts[BRIDGED_DROPOUTS] += fell_behind(state.paces[1], len(outputs), time_ns) or flags & DROPOUT_FLAGS > 0
    return 0


def entry_point(callback: Any) -> int:
    """The address of one of the two kernels above as a PaStreamCallback. Compiles or loads it."""
    signature = types.intc(types.voidptr, types.voidptr, types.ulong, types.voidptr, types.ulong, types.voidptr)
    return types.CompileResultWAP(callback.get_compile_result(signature)).address
