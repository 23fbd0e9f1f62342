"""The two halves of `Separator(background=True)`: one that never waits, and a thread that learns what it hands on."""

import weakref
from collections.abc import Callable

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.streaming.blend import blend
from rtsep.streaming.chain import render_at
from rtsep.streaming.ring import Ring, new_ring, push
from rtsep.streaming.updater import INTERVAL_S, RING_S, Updater
from rtsep.streaming.worker import Worker


@kernel
def render_and_hand_on(
    chain: int,
    samplerate: int,
    x: np.ndarray,
    y: np.ndarray,
    shares: np.ndarray,
    gains: np.ndarray,
    voice: np.ndarray,
    ring: Ring,
) -> None:
    """Separate x into y, and blend that into a `voice` of one column, or of none. A ring without room gets nothing."""
    render_at(chain, x, y)
    if voice.shape[1]:
        blend(y, shares, gains, samplerate, voice[:, 0])
    push(ring, x)


# An audio callback that let go of the interpreter lock would wait up to 5 ms to get it back from a busy thread.
render_and_hand_on.targetoptions["nogil"] = False  # type: ignore[attr-defined]


def start_learning(
    owner: object, learn: Callable[[np.ndarray], None], samplerate: int, microphones: int
) -> tuple[Ring, Callable[[], object]]:
    """Returns the ring that feeds the owner's method `learn`, and what ends the thread. So does dropping the owner."""
    ring, method = new_ring(round(RING_S * samplerate), microphones), weakref.WeakMethod(learn)

    def learn_while_owned(frames: np.ndarray) -> None:
        if alive := method():
            alive(frames)

    worker = Worker(Updater(learn_while_owned, samplerate, ring).step, INTERVAL_S, patience_s=None)
    worker.start()
    return ring, weakref.finalize(owner, worker.stop)
