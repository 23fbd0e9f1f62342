"""The band-wise recurrence for any number of microphones and talkers. `recurrence` is its 2×2 fast path.

1. The tracker's shares of each band and frame start the rows, as generalised eigenvectors. That settles their order.
2. Steps of the recurrence, in the form of OverIVA (Scheibler and Ono, 2019): spare microphones model the background.
   They are left out above 8 kHz, where there is little to gain.
3. The outputs' powers share out every band and frame, and each row becomes the multichannel Wiener filter for its
   share. Spare microphones then keep a talker's echoes, which the recurrence would null, and still turn down noise.
4. With no spare microphone, that filter dulls the voice more than it gains. So once a talker is known, their row is the
   recurrence's own, projected back.

A run of bins goes through all this while it is in the cache. Frames are float32 (bin, 2 · microphone, frame): the real
and imaginary parts of the spectra.
"""

import numpy as np

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.direction import SPEECH_HZ
from rtsep.dsp.guidance import BAND, BANDS, BIN_HZ
from rtsep.dsp.jit import kernel
from rtsep.dsp.matrices import adjoint, product, solved, unit_matrices
from rtsep.dsp.spectrogram import power, spread
from rtsep.nlw_scng.bandwise.recurrence import score_weights

BAND_HZ, RUN = 32.0, 512  # bins that share their weights, and those that are learned together
BROADBAND, FLOOR = 0.005, 0.001  # in the nonlinearity, as for a pair
UNHEARD = 0.02  # onsets in a band and step that any talker is taken to have
BACKGROUND = 1.0  # the same for what no output explains
DOUBT = 0.05  # a talker's least share in the nonlinearity
KNOWN_FRAMES = 3  # of a talker, with which their own row counts as much as the Wiener filter
POWER_STEPS = 6  # toward an eigenvector
SAVED_BLUR = 0.06  # of a frame's amplitude comes from all around, where it stands for saved filters


def as_frames(spectra: np.ndarray) -> np.ndarray:
    """From (microphone, bin, frame)."""
    frames = np.empty((spectra.shape[1], 2 * len(spectra), spectra.shape[2]), np.float32)
    frames[:, ::2], frames[:, 1::2] = spectra.real.swapaxes(0, 1), spectra.imag.swapaxes(0, 1)
    return frames


@kernel
def _terms(frames: np.ndarray, gains: np.ndarray, band: int) -> np.ndarray:
    """x xᴴ of the microphones times `gains`, as (band, bin · row · column, frame), imaginary below the diagonal."""
    size, count = len(gains), frames.shape[2]
    terms = np.zeros((-(-len(frames) // band) * band, size, size, count), np.float32)
    for f in range(len(frames)):
        for i in range(size):
            for j in range(i, size):
                ar, ai, br, bi = frames[f, 2 * i], frames[f, 2 * i + 1], frames[f, 2 * j], frames[f, 2 * j + 1]
                below, above, gain = terms[f, j, i], terms[f, i, j], gains[i] * gains[j]
                for t in range(count if j > i else 0):
                    below[t] = gain * (ai[t] * br[t] - ar[t] * bi[t])
                for t in range(count):
                    above[t] = gain * (ar[t] * br[t] + ai[t] * bi[t])
    return terms.reshape(-1, band * size * size, count)


@kernel
def _unpacked(sums: np.ndarray) -> np.ndarray:
    """Terms (bin, matrix, row, column) as matrices (matrix, row, column, bin)."""
    bins, count, size, _ = sums.shape
    matrices = np.empty((count, size, size, bins), np.complex64)
    for k in range(count):
        for i in range(size):
            for j in range(i, size):
                for f in range(bins):
                    entry = complex(sums[f, k, i, j], sums[f, k, j, i] * np.float32(j > i))
                    matrices[k, i, j, f], matrices[k, j, i, f] = entry, entry.conjugate()
    return matrices


@kernel
def _coefficients(rows: np.ndarray, band: int, out: np.ndarray) -> None:
    """Add those that take the terms to the summed power of the rows' outputs, (band, bin · row · column)."""
    size = rows.shape[1]
    for row in rows:
        for i in range(size):
            for j in range(i, size):
                for b in range(len(out)):
                    for f in range(band):
                        entry = row[i, b * band + f] * row[j, b * band + f].conjugate()
                        out[b, (f * size + i) * size + j] += entry.real * np.float32(1 + (j > i))
                        out[b, (f * size + j) * size + i] -= entry.imag * np.float32(2 * (j > i))


class Run:
    """Neighbouring bins, with every microphone brought to a mean power of 1."""

    def __init__(self, frames: np.ndarray, weights: np.ndarray, band: int, reach: int) -> None:
        levels = (np.einsum("fmt,fmt->mt", frames, frames) @ weights).reshape(-1, 2).sum(1) / len(frames)
        self.gains = 1 / np.sqrt(levels + 1e-8 * levels.max() + np.float32(1e-30))
        self._terms, self._band, self._reach = _terms(frames, self.gains, band), band, reach
        self.weights, self.size, self.bins = weights, len(levels), len(self._terms) * band
        (self.covariance,) = self.covariances(np.ones((1, len(self._terms), 1), np.float32))

    def covariances(self, shares: np.ndarray) -> np.ndarray:
        """Under each of (share, band, frame)."""
        sums = self._terms @ (shares * self.weights).transpose(1, 2, 0)
        sums = sums.reshape(self.bins, -1, len(shares)).mT.reshape(self.bins, -1)
        return _unpacked(spread(np.ascontiguousarray(sums), self._reach).reshape(self.bins, -1, self.size, self.size))

    def powers(self, filters: list[np.ndarray]) -> np.ndarray:
        """(filter, band, frame): the mean in each band of the power that each passes, from all its rows."""
        coefficients = np.zeros((len(filters), *self._terms.shape[:2]), np.float32)
        for rows, out in zip(filters, coefficients):
            _coefficients(np.ascontiguousarray(rows), self._band, out)
        return np.ascontiguousarray(abs(coefficients.swapaxes(0, 1) @ self._terms).swapaxes(0, 1)) / self._band


def normalised(rows: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """To unit output power."""
    return rows / np.sqrt(abs((product(rows, covariance) * rows.conj()).real.sum(1, keepdims=True)) + 1e-30)


def steering(rows: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(output, microphone, bin), conjugated: what each output adds to the microphones, by least squares."""
    shared = product(rows, covariance)
    return solved(product(shared, adjoint(rows)), shared) if len(rows) <= len(covariance) else shared


def descended(rows: np.ndarray, weighted: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """One step: each output keeps its own talker, and as little else as it can under its `weighted` covariance."""
    columns = [solved(each, adjoint(own[None])) for each, own in zip(weighted, steering(rows, covariance))]
    return normalised(adjoint(np.concatenate(columns, axis=1)), covariance)


def _first_rows(run: Run, priors: np.ndarray, references: np.ndarray) -> np.ndarray:
    heard = run.powers(list(unit_matrices(run.size, run.bins)[references, None])) + 1e-9
    # Where the talkers have a microphone each, its power tells more than the tracker can.
    mean = heard.mean(0)
    shares = np.concatenate([priors * heard / mean, np.full_like(heard[:1], DOUBT)])
    evening = 1 / np.sqrt(mean / (mean @ run.weights)[:, None] + 0.3)  # so that no one loud frame decides
    kinds, columns = run.covariances(evening * (shares / shares.sum(0)) ** 2), []
    for own, others, reference in zip(kinds, kinds.sum(0) - kinds, references):
        ratio = solved(others, own)
        ratio /= abs(np.trace(ratio)) + 1e-30
        columns.append(np.ascontiguousarray(ratio[:, [reference]]))
        for _ in range(POWER_STEPS):
            columns[-1] = product(ratio, columns[-1])
    rows = adjoint(np.concatenate(columns, axis=1))
    return normalised(rows / (abs(rows).max(1, keepdims=True) + 1e-30), run.covariance)


def _wiener_rows(
    run: Run, rows: np.ndarray, priors: np.ndarray, references: np.ndarray, spoken: np.ndarray
) -> np.ndarray:
    """Talkers have `spoken` for so many frames. Until they have, their filter must leave room for their first words."""
    vectors = steering(rows, run.covariance)
    images = list((rows * np.sqrt(power(vectors).sum(1, keepdims=True)))[:, None])
    if len(rows) < run.size:
        images.append(unit_matrices(run.size, run.bins) - product(adjoint(vectors), rows))
        priors = np.concatenate([priors, np.full_like(priors[:1], BACKGROUND)])
    powers = run.powers(images)
    claims = priors * (powers / (powers.sum(0) + 1e-30)) ** 2
    talkers = run.covariances((claims / (claims.sum(0) + 1e-30))[: len(rows)])
    wanted, covariance = np.stack([each[:, m] for each, m in zip(talkers, references)], axis=1), run.covariance.copy()
    loudest = (covariance.diagonal().real / run.gains**2).max(1)
    for k, m in enumerate(references):  # a made-up sound, which their microphone alone hears
        expected = loudest * (run.gains[m] / (1 + spoken[k])) ** 2
        covariance[m, m] += expected
        wanted[m, k] += expected
    return adjoint(solved(covariance, wanted))


def _learn_run(run: Run, priors: np.ndarray, references: np.ndarray, spoken: np.ndarray, steps: int) -> np.ndarray:
    rows = _first_rows(run, priors, references)
    for _ in range(steps):
        scores = score_weights(run.powers(list(rows[:, None])), BROADBAND, FLOOR, np.ones_like(run.weights))
        rows = descended(rows, run.covariances(scores / (priors / priors.sum(0) + DOUBT)), run.covariance)
    wiener = _wiener_rows(run, rows, priors, references, spoken)
    if len(rows) != run.size or not steps:
        return wiener
    fitted = rows * product(rows, run.covariance)[range(len(rows)), references, None].conj()
    return wiener + (spoken / (spoken + KNOWN_FRAMES))[:, None, None] * (fitted - wiener)


def learn(
    frames: np.ndarray,
    weights: np.ndarray,
    onsets: np.ndarray,
    references: np.ndarray,
    bin_hz: float,
    steps: int,
    reach: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that give each talker as their microphone in `references` hears them, and the covariance.

    The frames' `weights` add up to 1. `onsets` are (frame, talker, band), per step of the tracker. The statistics of
    the bins within `reach` are pooled.
    """
    band, size = max(1, round(BAND_HZ / bin_hz)), frames.shape[1] // 2
    heard = np.ascontiguousarray(onsets.T).swapaxes(0, 1)
    priors = np.array([spread(np.ascontiguousarray(each), 1) + each.mean(0) + UNHEARD for each in heard])
    shares = onsets.sum(2) / (onsets.sum((1, 2))[:, None] + 1)
    spoken = ((weights / weights.max()) @ shares**2).astype(np.float32)
    found, covariance = (np.empty((count, size, len(frames)), np.complex64) for count in (len(references), size))
    for start in range(0, len(frames), RUN):
        run, bins = Run(frames[start : start + RUN], weights, band, reach), min(RUN, len(frames) - start)
        bands = np.minimum(np.arange(start, start + bins, band) * (bin_hz / BIN_HZ / BAND), BANDS - 1).astype(int)
        worthwhile = len(references) <= size and start * bin_hz < SPEECH_HZ
        rows = _learn_run(run, priors[:, bands], references, spoken, steps * worthwhile)
        rows = rows * (run.gains / run.gains[references, None])[..., None]
        found[..., start : start + bins] = rows[..., :bins]
        covariance[..., start : start + bins] = run.covariance[..., :bins] / np.outer(run.gains, run.gains)[..., None]
    return found, covariance


def as_demixing(rows: np.ndarray, covariance: np.ndarray, size: int, references: np.ndarray) -> Demixing:
    """For all bins of `size`-point frames. In those that were not learned, the microphones pass through."""
    bins = rows.shape[2]
    matrices, covariance = (np.pad(each, ((0, 0), (0, 0), (0, size // 2 + 1 - bins))) for each in (rows, covariance))
    matrices[range(len(rows)), references, bins:] = 1
    return Demixing(matrices, covariance)


def recalled(known: Demixing, k: int, bins: int, ratio: float, count: int) -> np.ndarray:
    """So many frames of unit power in which its talker k sounds alone, on bins that are `ratio` times as wide."""
    rows, covariance = (regridded(each, bins, ratio) for each in (known.matrices[[k]], known.covariance))
    covariance = covariance / (abs(covariance).mean() + np.float32(1e-37))
    vector = product(normalised(rows, covariance), covariance)[0].conj()[..., None]
    noise = np.random.default_rng(k).standard_normal((len(vector), bins, 2 * count), np.float32).view(np.complex64)
    return as_frames((vector + SAVED_BLUR * abs(vector) * noise) / np.sqrt(power(vector).sum(0).mean() + 1e-30))
