"""The whole-file method's parts, held to slow and literal versions or to planted answers."""

import numpy as np
import pytest

from rtsep.dsp.projection import image_taps
from rtsep.dsp.spectrogram import local_power
from rtsep.filters import filtered
from rtsep.nlw_scng.whole_file.crosstalk import cancel, nearest_first, predict
from rtsep.nlw_scng.whole_file.short_stft import ShortStft
from rtsep.nlw_scng.whole_file.sway import Crosstalk


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def regressors(row, courses, lags):
    """(step, course · lag)."""
    return np.array([np.roll(np.pad(row * c, (0, 20)), lag)[: len(row)] for c in courses for lag in lags]).T


@pytest.mark.parametrize(("rate", "frames"), [(8000, 1), (16000, 5000), (44100, 100_001)])
def test_short_spectra_add_up_to_the_signal_again(rate, frames):
    x, stft = noise(0, frames, 2).real, ShortStft(rate, rate / 2)
    assert np.allclose(stft.synthesise(stft.analyse(x), frames), x, atol=1e-4)


def test_local_power_is_a_mean_over_neighbours():
    spectra = noise(0, 6, 9)
    padded = np.pad(abs(spectra) ** 2, 1)
    across = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    literal = 0.8 * across[:, 1:-1] + 0.1 * (across[:, :-2] + across[:, 2:])
    assert np.allclose(local_power(spectra, 0.2)[:-1], literal[:-1], atol=1e-5)


def test_cancel_reaches_the_weighted_ridge_solution_and_predict_applies_it():
    own, other, lags = noise(0, 3, 200), noise(1, 3, 200), nearest_first(2)
    weights, courses = abs(noise(2, 3, 200)), np.ascontiguousarray(noise(3, 2, 200).real)
    precisions, bank, rest = 20 * abs(noise(4, 3, 2, 5)), np.zeros((3, 2, 5), np.complex64), own.copy()
    cancel(rest, other, weights, courses, lags, precisions, bank, 30)
    for f in range(3):
        a = regressors(other[f], courses, lags)
        weighted = a.conj().T * weights[f]
        taps = np.linalg.solve(weighted @ a + np.diag(precisions[f].ravel()), weighted @ own[f])
        assert np.allclose(bank[f].ravel(), taps, atol=1e-4) and np.allclose(rest[f], own[f] - a @ taps, atol=1e-3)
    assert np.allclose(predict(other, courses, lags, bank), own - rest, atol=1e-3)


def test_filters_along_time_in_each_bin_become_the_long_filter_that_they_stand_for():
    stft, lags, x = ShortStft(8000, 4000), nearest_first(4), noise(0, 160_000, 1).real
    planted = np.zeros((1, 1, 4096), np.float32)
    planted[0, 0, [2048 - 300, 2048 + 5, 2048 + 700]] = 0.5, 1, -0.7
    (own,), (other,) = stft.analyse(filtered(planted, x, 8000)), stft.analyse(x)
    bank, ones = np.zeros((stft.bins, 1, len(lags)), np.complex64), np.ones(own.shape, np.float32)
    cancel(own, other, ones, ones[:1], lags, np.ones(bank.shape, np.float32), bank, 5)
    assert np.square(stft.taps(bank[:, 0], lags, 4096) - planted).sum() < 0.03 * np.square(planted).sum()


def test_a_planted_course_is_found_and_chance_is_not_taken_for_one():
    talker, other, course = noise(0, 200, 600), noise(1, 200, 600), np.sin(np.arange(600, dtype=np.float32) / 20)
    crosstalk = Crosstalk(talker + 0.5 * noise(2, 200, 1) * course * other, other, slice(None))
    assert abs(np.corrcoef(crosstalk.course, course)[0, 1]) > 0.97
    assert Crosstalk(talker, other, slice(None)).strength < 4 < 12 < crosstalk.strength


def test_images_stay_bounded_where_the_matrices_are_singular():
    for matrices in (np.ones((2, 2, 257), np.complex64), np.zeros((2, 2, 257), np.complex64)):
        assert np.allclose(image_taps(matrices).sum(-1), np.eye(2) / 2, atol=0.01)
