"""A drawn room, heard from a mouth that moves.

The first reflections are a shoebox's mirror images (Allen and Berkley). The tail is a cloud of distant images, each
with a random way of leaving the mouth and of reaching the table. So the whole response changes as a real one does
when a head moves by a centimetre, and is diffuse across any rig.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numba
import numpy as np
from scipy import fft

from benchmarks.simulator.people import STEP_S, Motion
from benchmarks.simulator.rigs import Rig
from rtsep.dsp.geometry import SOUND_M_PER_S

SMALLEST_M, LARGEST_M = (4.0, 4.0, 2.4), (8.5, 6.5, 3.4)
TABLE_M = 0.75  # above the floor
TOP_M = (0.01, 0.25)  # under the microphones
MIRRORED = 3  # reflections, up to which images are exact
IMAGES_PER_S = 5000  # in the tail
BANDS_HZ = (400.0, 4000.0)  # between these, the low band's response gives way to the high band's
LOWEST_HZ = 60.0  # where the microphones roll off
BEAMING = (0.12, 0.42)  # of a voice in each band: 0 is all around, and 0.5 a cardioid
RINGING = (1.1, 0.8)  # each band's reverberation time, over the nominal one
TAIL = 0.75  # of the reverberation time is rendered: 45 dB of decay
LARGEST_STEP_M = 0.012  # of a mouth between two responses
PHASES, HALF_WIDTH = 128, 6  # of the table of fractional delays
_OFFSETS = np.arange(1 - HALF_WIDTH, HALF_WIDTH + 1) - np.arange(PHASES)[:, None] / PHASES
_PULSES = (np.sinc(_OFFSETS) * np.sinc(_OFFSETS / HALF_WIDTH)).astype(np.float32)  # Lanczos


@numba.njit(fastmath=True, cache=True, error_model="numpy")
def _trace(
    images: tuple, microphone: np.ndarray, axis: np.ndarray, mouth: np.ndarray, rate: int, taps: int
) -> np.ndarray:
    """One microphone's response (tap, band), from the mouth's place and facing. `axis` is its pattern in each band."""
    origins, mirrors, gains = images
    response, way = np.zeros(2 * (taps + 2 * HALF_WIDTH), np.float32), np.empty(3)
    around = 1 - np.sqrt((axis**2).sum(1))
    for i in range(len(origins)):
        ahead = 0.0
        for a in range(3):
            way[a], facing = origins[i, a] - microphone[a], 0.0
            for b in range(3):
                way[a] += mirrors[i, a, b] * mouth[0, b]
                facing += mirrors[i, a, b] * mouth[1, b]
            ahead -= way[a] * facing
        length = np.sqrt(way[0] ** 2 + way[1] ** 2 + way[2] ** 2)
        delay = length * rate / SOUND_M_PER_S
        if delay < taps:
            pulse = _PULSES[int((delay - int(delay)) * PHASES)]
            for band in range(2):
                pickup = (
                    around[band] + (way[0] * axis[band, 0] + way[1] * axis[band, 1] + way[2] * axis[band, 2]) / length
                )
                gain = np.float32(gains[band, i] * (1 + BEAMING[band] * (ahead / length - 1)) * pickup / length)
                for t in range(2 * HALF_WIDTH):
                    response[np.uint64(2 * (int(delay) + t) + band)] += gain * pulse[t]
    return response.reshape(-1, 2)[:taps]


@lru_cache(64)
def _crossover(rate: int, size: int) -> np.ndarray:
    """(band, 1, bin). Mirror images all push the same way, so without the roll-off they would pile up at 0 Hz."""
    hz = fft.rfftfreq(size, 1 / rate)
    high = np.interp(np.log(hz + 1), np.log(BANDS_HZ), [0, 1])
    return (np.array([1 - high, high]) * hz / (hz - 1j * LOWEST_HZ)).astype(np.complex64)[:, None]


@dataclass(frozen=True, eq=False)
class Room:
    """Image i of a mouth at p lies at origins[i] + mirrors[i] p. Places count from the table's middle."""

    t60: float
    origins: np.ndarray  # (image, 3)
    mirrors: np.ndarray  # (image, 3, 3), orthogonal
    gains: np.ndarray  # (band, image)

    @classmethod
    def draw(cls, rng: np.random.Generator, t60: float) -> Room:
        """A `t60` of 0 gives the direct sound alone."""
        if not t60:
            return cls(0, np.zeros((1, 3)), np.eye(3)[None], np.ones((2, 1)))
        size = rng.uniform(SMALLEST_M, LARGEST_M)
        table = np.append(size[:2] / 2 + rng.uniform(-0.5, 0.5, 2) * (size[:2] - SMALLEST_M[:2]), TABLE_M)
        cells = np.array([c for c in product(range(-MIRRORED, MIRRORED + 1), repeat=3) if sum(map(abs, c)) <= MIRRORED])
        bounces, flips = abs(cells).sum(1), np.where(cells % 2, -1.0, 1.0)
        origins = 2 * size * np.ceil(cells / 2) + (flips - 1) * table
        origins += rng.normal(0, 0.05, cells.shape) * np.sqrt(bounces)[:, None]  # no wall is flat or bare
        free_path = 2 / (1 / size).sum()

        # The tail takes over from the exact images around the distance of their last reflection.
        count, nearest = round(IMAGES_PER_S * TAIL * t60), (MIRRORED - 0.5) * free_path
        farthest = max(TAIL * t60 * SOUND_M_PER_S, 2 * nearest)
        distances, ways = rng.uniform(nearest, farthest, count), rng.standard_normal((count, 3))
        stands_for = 4 * np.pi * distances**2 * (farthest - nearest) / count / size.prod()  # true images, each
        stands_for *= np.minimum(distances / nearest - 0.5, 1)
        # The table top is a mirror just under the microphones.
        top = -rng.uniform(*TOP_M)
        origins, flips = np.vstack([origins, [0, 0, 2 * top]]), np.vstack([flips, [1, 1, -1]])
        specular = np.append(np.where(bounces, rng.lognormal(0, 0.35, len(cells)), 1), rng.uniform(0, 0.8))
        travelled = np.concatenate([bounces * free_path, [0], distances])
        strengths = np.concatenate([specular, np.sqrt(stands_for) * rng.choice([-1, 1], count)])
        return cls(
            t60,
            np.vstack([origins, ways * (distances / np.linalg.norm(ways, axis=1))[:, None]]),
            np.vstack([flips[:, None] * np.eye(3), np.linalg.qr(rng.standard_normal((count, 3, 3)))[0]]),
            strengths * 1e-3 ** (travelled / SOUND_M_PER_S / (t60 * np.array(RINGING))[:, None]),
        )

    def spectrum(self, rig: Rig, place: np.ndarray, facing: np.ndarray, rate: int, size: int) -> np.ndarray:
        """The response from one mouth, (microphone, bin), on `size` points."""
        images, mouth = (self.origins, self.mirrors, self.gains), np.array([place, facing])
        axes = rig.axes[:, None] * np.array([[not rig.baffled], [1]])
        responses = [_trace(images, at, axis, mouth, rate, self.taps(rate)).T for at, axis in zip(rig.places, axes)]
        return (fft.rfft(np.array(responses), size).swapaxes(0, 1) * _crossover(rate, size)).sum(0)

    def taps(self, rate: int) -> int:
        return round((TAIL * self.t60 + 0.03) * rate)

    def image(self, dry: np.ndarray, rate: int, rig: Rig, motion: Motion) -> np.ndarray:
        """(frames,) at the microphones, (frames, microphone). Responses are cross-faded, closer for faster motion."""
        travel = np.linalg.norm(np.diff(motion.places, axis=0, prepend=motion.places[:1]), axis=1).cumsum()
        stride = 2**14 if not travel[-1] else 8  # steps between responses, at most
        knots = np.flatnonzero(np.diff(travel // LARGEST_STEP_M, prepend=-1) + (np.arange(len(travel)) % stride == 0))
        knots = np.union1d(knots, [len(travel) - 1])
        edges = np.pad(np.round(knots * STEP_S * rate).astype(int), 1, "edge")
        wet = np.zeros((len(rig.places), len(dry)), np.float32)
        for knot, begin, peak, end in zip(knots, edges, edges[1:], edges[2:]):
            part = dry[begin:end] * np.interp(np.arange(begin, min(end, len(dry))), [begin, peak, end], [0, 1, 0])
            if part.any():
                size = fft.next_fast_len(len(part) + self.taps(rate), real=True)
                response = self.spectrum(rig, motion.places[knot], motion.facings[knot], rate, size)
                heard = fft.irfft(response * fft.rfft(part.astype(np.float32), size), size)
                wet[:, begin : begin + size] += heard[:, : len(dry) - begin]
        return wet.T
