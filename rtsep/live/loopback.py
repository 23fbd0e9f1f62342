"""The true round trip from an output to an input, measured through the same callback and streams as live use."""

import time
from dataclasses import dataclass

import numpy as np
from scipy import fft

from rtsep.errors import DeviceError
from rtsep.live.callback import MONITOR
from rtsep.live.engine import Engine
from rtsep.live.feeder import Feeder
from rtsep.live.mixer import GAP
from rtsep.live.watchdog import Watchdog
from rtsep.streaming.ring import drain

LEVEL = 0.03  # −30 dB of full scale
BAND_HZ = (300, 3500)  # what any loudspeaker, microphone and sample rate carries
SWEEP_S, SWEEPS = 0.2, 5
PERIOD_S = 0.8  # between sweeps, which leaves 0.6 s for the round trip; Bluetooth takes 0.3
LEAD_S = 0.5  # for the devices to settle
PROMINENCE = 3.5  # of an echo, over the 90th percentile of the matched filter's envelope; noise alone reaches 2
AGREEMENT_S = 0.005  # between the sweeps that count; a bridge moves the delay by 2 ms a second at most
POLL_S = 0.05


@dataclass(frozen=True)
class RoundTrip:
    requested_ms: float  # the devices' own suggestion for low delay, which is what rtsep asks for
    reported_ms: float  # by PortAudio once the streams are open
    measured_ms: float
    spread_ms: float  # between the sweeps
    sweeps_heard: int


def sweeps(samplerate: int) -> list[np.ndarray]:
    """Up and down in turn, so that a very late echo is not taken for the next sweep's."""
    seconds = np.arange(round(SWEEP_S * samplerate)) / samplerate
    low, high = BAND_HZ
    up = np.sin(2 * np.pi * seconds * (low + (high - low) * seconds / SWEEP_S / 2)) * np.hanning(len(seconds)) ** 0.5
    return [LEVEL * up[:: -1 if k % 2 else 1] for k in range(SWEEPS)]


def probe(samplerate: int) -> np.ndarray:
    period = round(PERIOD_S * samplerate)
    padded = [np.pad(sweep, (0, period - len(sweep))) for sweep in sweeps(samplerate)]
    return np.concatenate([np.zeros(round(LEAD_S * samplerate)), *padded])


def delays(heard: np.ndarray, samplerate: int) -> np.ndarray:
    """In frames, of those sweeps in (frames, channels) that came back and agree. Empty unless most do."""
    period, found = round(PERIOD_S * samplerate), []
    for window, sweep in zip(heard[round(LEAD_S * samplerate) :].reshape(SWEEPS, period, -1), sweeps(samplerate)):
        matched = fft.rfft(window.T, 2 * period) * fft.rfft(sweep, 2 * period).conj()
        envelope = np.linalg.norm(fft.ifft(matched, 2 * period), axis=0)[: period - len(sweep)]
        if envelope.max() > PROMINENCE * np.percentile(envelope, 90):
            first = int(np.argmax(envelope > envelope.max() / 2))  # a wall's echo may be louder than the direct sound
            found.append(first + envelope[first : first + samplerate // 1000].argmax())
    agreeing = np.array([delay for delay in found if abs(delay - np.median(found)) <= AGREEMENT_S * samplerate])
    return agreeing if len(agreeing) > SWEEPS / 2 else agreeing[:0]


def measure(engine: Engine) -> RoundTrip:
    """With an engine that is `probing`."""
    route, rate, taken = engine.route, engine.route.samplerate, []
    feeder, watchdog = Feeder(engine, [np.repeat(probe(rate)[:, None], 2, 1)], rate), Watchdog(engine)
    with engine.streams() as streams:
        for stream in streams:
            stream.start()
        while not engine.finished:
            time.sleep(POLL_S)
            feeder.step()
            watchdog.check()
            taken.append(drain(engine.state.taps[MONITOR]))
    frames = np.concatenate([*taken, drain(engine.state.taps[MONITOR])])
    if len(frames) < engine.frames or frames[:, GAP].any():
        raise DeviceError("the measurement was interrupted: run it again")
    found_ms = 1000 * delays(frames[:, engine.mixer.microphones], rate) / rate
    if not len(found_ms):
        raise DeviceError(
            f"heard nothing of the probe: connect {route.output} to {route.input} with a cable, or hold the headphones"
            " against the microphone and turn them up"
            + (
                f"; {engine.dropouts} dropout(s) may have hidden it, so try a larger --blocksize"
                if engine.dropouts
                else ""
            )
        )
    requested_s, reported_s = np.sum([(stream.requested_s, stream.reported_s) for stream in streams], 0).tolist()
    return RoundTrip(
        1000 * requested_s, 1000 * reported_s, float(np.median(found_ms)), float(np.ptp(found_ms)), len(found_ms)
    )
