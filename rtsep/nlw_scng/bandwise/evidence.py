"""What the data say about a set of matrices: how many sources they hold, and how well they explain fresh sound."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.direction import Directions, distance
from rtsep.dsp.jit import kernel
from rtsep.nlw_scng.bandwise.memory import Kind
from rtsep.nlw_scng.bandwise.recurrence import band_powers

BAND_HZ = 125.0
TOP_HZ = 4000.0  # evidence is taken below this, where every voice has sound
DOMINANCE = 10.0  # the power ratio at which a band counts as one output's own
BEST_FRAMES = 4  # they overlap, so this is about one frame's length of sound
# Shares of a frame's bands that one output owns:
TRACE = 0.05  # more than diffuse sound gives
CLEAR = 0.2  # a source, if its direction is its own
OVERWHELMING = 0.6  # a source, even in the other's direction
OWN_DELAY_MS = 0.06  # the least by which two sources' delays differ
# Confidence in a delay:
SHARP = 0.22  # a point source in a room
FAINT = 0.16  # one in a hall; diffuse sound gives up to this


class Evidence(NamedTuple):
    """From one fresh frame."""

    owned: tuple[float, float]  # the share of bands that each output owns
    coherence: np.ndarray  # (band,) between the outputs; it persists from frame to frame only if a direct path leaks

    @property
    def recognised(self) -> bool:
        """Whether the frame is clearly the known sources' own."""
        return sum(self.owned) > 2.5 * CLEAR

    @property
    def kind(self) -> Kind:
        first, second = self.owned
        if first + second < 2 * TRACE:
            return Kind.NEITHER
        if min(first, second) < TRACE / 2 and max(first, second) > 2 * CLEAR:
            return Kind.FIRST if first > second else Kind.SECOND
        return Kind.BOTH


@kernel
def _outputs(matrices: np.ndarray, frame: np.ndarray, band: int, bands: int) -> np.ndarray:
    """Per band, with rows of unit length: both outputs' powers, their cross power, and the mean log |det W|²."""
    sums = np.zeros((5, bands))
    for b in range(bands):
        first, second, between, volume = 1e-30, 1e-30, 0j, 1.0
        for f in range(b * band, (b + 1) * band):
            a0, a1, b0, b1 = matrices[0, 0, f], matrices[0, 1, f], matrices[1, 0, f], matrices[1, 1, f]
            x0, x1, cross = frame[f, 0], frame[f, 1], np.complex64(complex(frame[f, 2], frame[f, 3]))
            a_scale = 1 / (a0.real**2 + a0.imag**2 + a1.real**2 + a1.imag**2)
            b_scale = 1 / (b0.real**2 + b0.imag**2 + b1.real**2 + b1.imag**2)
            u0, u1 = a0 * x0 + a1 * cross.conjugate(), a0 * cross + a1 * x1
            v0, v1 = b0 * x0 + b1 * cross.conjugate(), b0 * cross + b1 * x1
            first += abs((u0 * a0.conjugate() + u1 * a1.conjugate()).real) * a_scale
            second += abs((v0 * b0.conjugate() + v1 * b1.conjugate()).real) * b_scale
            # The phases are those of both images at microphone 1, so that they agree from bin to bin.
            turn = b1 * a1.conjugate()
            scale = np.sqrt(a_scale * b_scale / (turn.real**2 + turn.imag**2 + 1e-30))
            between += (u0 * b0.conjugate() + u1 * b1.conjugate()) * turn * scale
            determinant = a0 * b1 - a1 * b0
            volume *= (determinant.real**2 + determinant.imag**2) * a_scale * b_scale + 1e-4  # at most 70 factors
        sums[0, b], sums[1, b], sums[2, b], sums[3, b] = first, second, between.real, between.imag
        sums[4, b] = np.log(volume) / band
    return sums


def _bands(bin_hz: float, bins: int) -> tuple[int, int]:
    band = round(BAND_HZ / bin_hz)
    return band, min(round(TOP_HZ / BAND_HZ), bins // band)


def examine(matrices: np.ndarray, frame: np.ndarray, bin_hz: float) -> Evidence:
    first, second, real, imaginary, _ = _outputs(matrices, frame, *_bands(bin_hz, len(frame)))
    owned = np.count_nonzero(first > DOMINANCE * second), np.count_nonzero(second > DOMINANCE * first)
    return Evidence((owned[0] / len(first), owned[1] / len(first)), (real + 1j * imaginary) / np.sqrt(first * second))


def likelihood(matrices: np.ndarray, frame: np.ndarray, bin_hz: float) -> float:
    """Per bin, that the outputs are independent, in nats. Only differences on one frame mean anything."""
    first, second, _, _, volume = _outputs(matrices, frame, *_bands(bin_hz, len(frame)))
    return float(np.mean(volume - np.log(first * second)))


def best_shares(matrices: np.ndarray, frames: np.ndarray, bin_hz: float) -> np.ndarray:
    """The share of bands that each output owns in its best few frames."""
    band, bands = _bands(bin_hz, len(frames))
    rows = matrices[..., : band * bands]
    powers = band_powers(rows / np.linalg.norm(rows, axis=1, keepdims=True), frames[: band * bands], band)
    total = powers.sum(0)
    audible = total / (total + 0.01 * total.mean(1, keepdims=True) + 1e-30)
    shares = ((powers > DOMINANCE * powers[::-1]) * audible).sum(1) / (audible.sum(0) + 1)
    return np.sort(shares)[:, -BEST_FRAMES:].mean(1)


def hints_at_two(directions: Directions) -> bool:
    """Whether each output has a delay of its own, however faint."""
    delays_ms = directions.delays_ms
    return bool(
        np.ptp(delays_ms) > max(OWN_DELAY_MS, 0.05 * abs(delays_ms).max()) and min(directions.confidence) > FAINT
    )


def count_sources(shares: np.ndarray, directions: Directions, mature: bool) -> tuple[bool, ...]:
    """Which outputs hold a source. Faint directions count only when they are `mature`: from seconds of sound.

    What is left of a lone talker has the talker's delay and another balance, so a balance of its own proves less.
    """
    if hinted := hints_at_two(directions):
        needed = TRACE if directions.confidence.min() > SHARP else CLEAR
    else:
        needed = 1.2 * CLEAR if distance(directions, directions)[0, 1] > 1 else OVERWHELMING
    if shares.min() > needed:
        return True, True
    if shares.max() > max(CLEAR, 3 * shares.min()) and directions.confidence[shares.argmax()] > SHARP:
        return bool(shares[0] > shares[1]), bool(shares[1] > shares[0])
    found = mature and hinted  # in a hall, no output ever owns much
    return found, found
