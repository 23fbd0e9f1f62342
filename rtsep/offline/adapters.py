"""Every method behind one interface. The table in `rtsep.methods` names these functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.guidance import Guidance
from rtsep.dsp.projection import as_responses, as_taps, fitted_images
from rtsep.filters import Filters, filtered
from rtsep.methods import METHODS, load
from rtsep.nlw_scng.whole_file.sparsity import density, sparser
from rtsep.offline.clip import Estimate, project, separate_array, separate_pair
lazy from rtsep.nlw_scng.fullband import learn as learn_fullband
lazy from rtsep.tabcd import learn as learn_tabcd

# From a clean clip at a level near 1, what is known of its sources already, and the tracker's guidance if it takes any.
ClipMethod = Callable[[np.ndarray, Demixing | None, Guidance | None], Estimate]


def choose_method(name: str, samplerate: int, sources: int, options: dict[str, Any]) -> ClipMethod:
    return partial(load(METHODS[name].file), samplerate=samplerate, sources=sources, **options)


def bandwise(
    x: np.ndarray, known: Demixing | None, guidance: Guidance | None, samplerate: int, sources: int
) -> Estimate:
    assert guidance
    talkers = np.flatnonzero(guidance.present[0])
    separate = separate_pair if x.shape[1] == len(talkers) == 2 else separate_array
    estimate = separate(x, samplerate, known and known.ordered(talkers), guidance.ordered(talkers))
    return estimate.among(talkers, sources)


def fullband(
    x: np.ndarray, known: Demixing | None, guidance: Guidance | None, samplerate: int, sources: int, **options: Any
) -> Estimate:
    demixing = learn_fullband(x, samplerate, **options)
    length = 8 * (demixing.matrices.shape[2] - 1)  # the inverse of a filter is longer than the filter
    return project(x, samplerate, demixing, as_responses(as_taps(demixing.matrices, length, 0.99)))


def tabcd(
    x: np.ndarray, known: Demixing | None, guidance: Guidance | None, samplerate: int, sources: int, **options: Any
) -> Estimate:
    filters = learn_tabcd(x, samplerate, sources, **options)
    return by_taps(x, samplerate, filters.taps.reshape(sources, x.shape[1], x.shape[1], -1), filters.demixing)


def by_taps(x: np.ndarray, samplerate: int, taps: np.ndarray, demixing: Demixing | None) -> Estimate:
    return Estimate(np.array([filtered(each, x, samplerate) for each in taps]), taps, demixing)


def fixed(filters: Filters) -> ClipMethod:
    """Saved filters as a method. Their images are the least-squares fit of their outputs to the microphones."""
    size = 2 * fft.next_fast_len(max(filters.taps.shape[2], 256), real=True)
    taps = np.roll(np.pad(filters.taps, ((0, 0), (0, 0), (0, size - filters.taps.shape[2]))), -filters.lookahead, 2)
    matrices = fft.rfft(taps).astype(complex)

    def run(x: np.ndarray, known: Demixing | None, guidance: Guidance | None) -> Estimate:
        frames = np.pad(x, ((0, -len(x) % size), (0, 0))).T.reshape(x.shape[1], -1, size)
        spectra = fft.rfft(frames).transpose(2, 0, 1)
        responses = fitted_images(matrices, np.moveaxis(spectra @ spectra.conj().mT, 0, 2))
        return by_taps(x, filters.samplerate, as_taps(responses, size), filters.demixing)

    return run


def or_saved(method: ClipMethod, filters: Filters) -> ClipMethod:
    """For methods that cannot go on from saved filters: those stay, unless better ones are learned."""
    saved = fixed(filters)

    def run(x: np.ndarray, known: Demixing | None, guidance: Guidance | None) -> Estimate:
        old, new = (each(x, known, guidance) for each in (saved, method))
        theirs, ours = (density(each.images[..., 0].T, filters.samplerate) for each in (old, new))
        return old if sparser(theirs, ours) else new

    return run
