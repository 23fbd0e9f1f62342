"""One account of the room: a memory of frames, and the matrices that are learned from it.

Frames grow with the data. Long frames overfit a second of sound, and short ones cannot hold a room.
"""

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.direction import Directions, bearings, locate
from rtsep.dsp.jit import kernel
from rtsep.dsp.spectrogram import spread
from rtsep.dsp.windows import tukey
from rtsep.nlw_scng.bandwise.alignment import align, gather
from rtsep.nlw_scng.bandwise.evidence import CLEAR, Evidence, best_shares, count_sources, examine, hints_at_two
from rtsep.nlw_scng.bandwise.frames import as_demixing
from rtsep.nlw_scng.bandwise.memory import Kind, Memory
from rtsep.nlw_scng.bandwise.recurrence import band_powers, descend, identity, normalise, score_weights, weigh

FRAME_HOPS = (4, 8, 16)  # 128, 256 and 512 ms
GROW_AT_S = (1.2, 3.5)  # of sound in memory
OVERLAP = 4
CAPACITY = 192  # frames: 24 s
HIGHEST_HZ = 20000.0  # nothing above is learned
BAND_HZ = 12.0  # of an output's power in the nonlinearity: narrow enough to see between a voice's harmonics
BROADBAND = 0.003  # share of the whole frame's power in it
FLOOR = 0.001  # under it, relative to the output's mean power
POOLING = 12  # frames; with fewer in memory, neighbouring bins pool their statistics: the paper's nonlocal weighting
KNOCK = 4.0  # no frame counts for more than this many ordinary ones in the bins where it stands out
PACE = 14  # a pass follows when the frames since the last news have grown by this part, so the cost per hop is bounded
SLOWEST = 8  # frames between passes
PASS_TOPS = (4, HIGHEST_HZ), (2, 8000.0), (1, 4000.0)  # every so many passes reach this high; high bins hold little
ALIGN_EVERY = 2, 4  # passes, at first, and once two sources have long been certain
ALONE = 0.55  # share of the bands that a source must own to be surely alone; two in a hall stay under it
CERTAIN_S = 8.0  # of sound, after which two faint sources count as certain too
RECALLED_BLUR = 0.004  # of a recalled frame's power comes from all around


@kernel
def _levelled_terms(spectra: np.ndarray, usual: np.ndarray, count: int) -> np.ndarray:
    """A frame (bin, term) of unit mean power, or less if it stands out from the sum of `count` frames in `usual`."""
    frame, power, excess = np.empty((len(usual), 4), np.float32), 1e-60, 0.0
    for f in range(len(frame)):
        a, b = np.complex128(spectra[0, f]), np.complex128(spectra[1, f])
        both = a.real**2 + a.imag**2 + b.real**2 + b.imag**2
        power += both
        excess += both * count / (usual[f, 0] + usual[f, 1] + 1e-4 * count + 1e-30)
    scale = len(frame) / max(power, excess / KNOCK)
    for f in range(len(frame)):
        a, b = np.complex128(spectra[0, f]), np.complex128(spectra[1, f])
        cross = a * b.conjugate()
        frame[f, 0], frame[f, 1] = scale * (a.real**2 + a.imag**2) + 1e-15, scale * (b.real**2 + b.imag**2) + 1e-15
        frame[f, 2], frame[f, 3] = scale * cross.real, scale * cross.imag
    return frame


class Model:
    matrices: np.ndarray  # (output, microphone, bin)
    bin_hz: float
    memory: Memory

    def __init__(self, samplerate: int, hop: int, start: "Model | None" = None) -> None:
        """Empty, with the matrices of `start` or with none."""
        self.samplerate, self.hop = samplerate, hop
        self.matrices, self.bin_hz = (start.matrices, start.bin_hz) if start else (identity(1), 1.0)
        self.present: tuple[bool, ...] = (False, False)
        self.shares = np.zeros(2)  # of the bands that each output has owned at best
        self._directions: Directions | None = None
        self._alone = False
        self.certain = False  # that there are two sources
        self.hops = 0  # of sound so far
        self._tape: list[np.ndarray] = []  # all of that sound, until the frames have stopped growing
        self._news = self._waited = self._passes = 0  # frames since the last news and the last pass; passes so far
        self._reframe(FRAME_HOPS[0])

    @property
    def seconds(self) -> float:
        return self.hops * self.hop / self.samplerate

    @property
    def grown(self) -> bool:
        return self._frame_hops == FRAME_HOPS[-1]

    def hear(self, recent: np.ndarray, faint: bool = False) -> tuple[np.ndarray, Evidence] | None:
        """Take in the last hop of (microphone, frames). Returns the frame that it adds, if any, and its evidence.

        `faint` sound is background, unless it clearly comes from a known source.
        """
        self.hops += 1
        if not self.grown:
            self._tape.append(recent[:, -self.hop :].copy())
            if self.seconds > GROW_AT_S[stage := FRAME_HOPS.index(self._frame_hops)]:
                self._reframe(FRAME_HOPS[stage + 1])
                return None
        return None if self.hops % (self._frame_hops // OVERLAP) else self._remember(recent[:, -self.size :], faint)

    def improve(self) -> bool:
        """Take one step of the recurrence on the whole memory, if one is due."""
        interval = min(max(self._news // PACE, 1 if self.grown else 2), SLOWEST)
        if self._waited < interval or self.memory.count < 2 * OVERLAP:
            return False
        self._waited, self._passes, self._directions = 0, self._passes + 1, None
        top_hz = next(hz for every, hz in PASS_TOPS if (self._passes - 1) % every == 0)
        top, band = round(top_hz / self.bin_hz), max(1, round(BAND_HZ / self.bin_hz))
        frames, reach = self.memory.frames[:top], POOLING // self.memory.count
        self.covariance = spread(self.memory.covariance(), reach)
        if self._passes == 1:
            normalise(self.matrices, self.covariance)
        weights = score_weights(band_powers(self.matrices, frames, band), BROADBAND, FLOOR)
        descend(self.matrices, spread(weigh(frames, weights, band), reach), self.covariance[:top], 1.0, 1)
        if self._passes % ALIGN_EVERY[self.certain and self.seconds > CERTAIN_S] == 1:
            align(self.matrices, frames, self.memory.count, self.covariance, self.bin_hz)
            self._count_sources()
        return True

    def demixing(self, trusted: bool = True) -> Demixing:
        return as_demixing(self.matrices, self.covariance, self.size, self.present if trusted else (False, False))

    def directions(self) -> Directions:
        self._directions = self._directions or locate(self.demixing(), self.samplerate)
        return self._directions

    def swap(self) -> None:
        self.matrices, self.present = self.matrices[::-1].copy(), (self.present[1], self.present[0])
        self.shares, self._directions = self.shares[::-1], None
        self.memory.swap()

    def recall(self, known: Demixing, sources: list[int], frames: int) -> None:
        """Take over some `sources` of other matrices, as so many `frames` in which each sounds alone."""
        if not self.grown:
            self._reframe(FRAME_HOPS[-1])
        bins, ratio = self.matrices.shape[2], self.bin_hz * (known.matrices.shape[2] - 1) / (self.samplerate / 2)
        matrices = regridded(known.matrices, bins, ratio)
        power = regridded(known.covariance[0, 0].real + known.covariance[1, 1].real, bins, ratio).astype(float)
        power = (power / (power.mean() + 1e-300) + 1e-9).astype(np.float32)
        for k in sources:
            self.matrices[1 - k] = matrices[1 - k]  # the row that is deaf to source k
            real, imaginary, balance = (1 - RECALLED_BLUR) * bearings(matrices)[:, k].T
            frame = np.stack([1 + balance, 1 - balance, real, imaginary], axis=1) * (power / 2)[:, None]
            for _ in range(frames):
                self.memory.add(frame, Kind(k))
        self.covariance, self._passes, self._directions = self.memory.covariance(), 0, None
        self.present = (self.present[0] or 0 in sources, self.present[1] or 1 in sources)
        self.certain = all(self.present)

    def _remember(self, clip: np.ndarray, faint: bool = False) -> tuple[np.ndarray, Evidence] | None:
        frame = _levelled_terms(fft.rfft(clip * tukey(self.size)), self.memory.total, self.memory.count)
        evidence = examine(self.matrices, frame, self.bin_hz)
        if faint and not evidence.recognised:
            return None
        self.memory.add(frame, evidence.kind)
        self._news, self._waited = self._news + 1, self._waited + 1
        if any(share > CLEAR and not known for share, known in zip(evidence.owned, self.present)):
            self._news = min(self._news, 2 * PACE)  # a new source: learn as often as after a cold start
        return frame, evidence

    def _reframe(self, frame_hops: int) -> None:
        """Analyse all sound so far again with another frame length, going on from the present matrices."""
        self._frame_hops, self.size = frame_hops, frame_hops * self.hop
        before, self.bin_hz = self.bin_hz, self.samplerate / self.size
        bins = min(self.size // 2, round(HIGHEST_HZ / self.bin_hz))
        self.matrices = regridded(self.matrices, bins, self.bin_hz / before)
        self.memory, self._news, self._passes = Memory(bins, CAPACITY), 0, 0
        self.covariance = np.tile(np.array([1, 1, 0, 0], np.float32), (bins, 1))
        stride = self.size // OVERLAP
        tape = np.concatenate([np.zeros((2, self.size - stride), np.float32), *self._tape], axis=1)
        for end in reversed(range(tape.shape[1], self.size - 1, -stride)):
            self._remember(tape[:, end - self.size : end])
        if self.grown:
            self._tape = []

    def _count_sources(self) -> None:
        if self.certain:
            return
        self.shares = shares = best_shares(self.matrices, self.memory.frames, self.bin_hz)
        before, self.present = self.present, count_sources(shares, self.directions(), self.seconds > 2)
        self.certain = all(before) and all(self.present) and self.grown
        self.certain &= bool(shares.min() > 2 * CLEAR or self.seconds > CERTAIN_S)
        self._alone = not all(self.present) and (self._alone or (any(self.present) and shares.max() > ALONE))
        if self._alone:  # a lone source stays so until a second is found
            self.present = self.present if any(self.present) else before
            if not hints_at_two(self.directions()):
                gather(self.matrices, self.present.index(True))
                self._directions = None
