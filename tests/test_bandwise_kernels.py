"""Each band-wise kernel against a slow, literal version with explicit matrices."""

import numpy as np
import pytest
import scenes

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import bearings, locate
from rtsep.dsp.spectrogram import spread
from rtsep.nlw_scng import causal
from rtsep.nlw_scng.bandwise import alignment, evidence, frames, recurrence
from rtsep.nlw_scng.bandwise.memory import Kind, Memory

BINS, COUNT, BAND = 24, 37, 4
rng = np.random.default_rng(0)
X = (rng.standard_normal((2, BINS, COUNT, 2)) @ [1, 1j]).astype(np.complex64)  # (microphone, bin, frame)
W = (rng.standard_normal((2, 2, BINS, 2)) @ [1, 1j]).astype(np.complex64)
FRAMES = np.ascontiguousarray(frames.terms(X).transpose(1, 0, 2))
Y = np.einsum("kmf,mft->kft", W, X)
IMAGES = np.einsum("fmk,kft->kmft", np.linalg.inv(W.transpose(2, 0, 1)), Y)


def in_bands(values, band=BAND):
    return values.reshape(*values.shape[:-2], -1, band, values.shape[-1]).mean(-2)


def test_a_pass_is_the_natural_gradient_step_with_a_step_size_for_each_entry():
    powers = in_bands(abs(Y) ** 2)
    padded = np.pad(powers, ((0, 0), (1, 1), (0, 0)), "edge")
    r = 0.9 * (padded[:, :-2] + 2 * powers + padded[:, 2:]) / 4 + 0.1 * powers.mean(1, keepdims=True) + 0.01
    expected = W.astype(complex)
    for f in range(BINS):
        w = expected[..., f]
        for k in (0, 1):
            y = w @ X[:, f]
            score = y[k] / r[k, f // BAND]
            w[k] -= 0.7 * np.mean(score * y[1 - k].conj()) / np.mean(abs(y[1 - k]) ** 2 / r[k, f // BAND]) * w[1 - k]
        w /= np.sqrt(np.mean(abs(w @ X[:, f]) ** 2, axis=1))[:, None]
    matrices = W.copy()
    weights = recurrence.score_weights(recurrence.band_powers(matrices, FRAMES, BAND), 0.1, 0.01)
    covariance = recurrence.mean_covariance(FRAMES, COUNT)
    recurrence.descend(matrices, recurrence.weigh(FRAMES, weights, BAND), covariance, 0.7, 1)
    np.testing.assert_allclose(matrices, expected, atol=2e-4)


def test_spreading_is_convolution_with_a_hat():
    values = FRAMES[:, :, 0].copy()
    expected = [np.convolve(column, np.array([1, 2, 3, 2, 1]) / 9, "same") for column in values.T]
    np.testing.assert_allclose(spread(values, 2), np.transpose(expected), atol=1e-5)


def test_leads_compare_the_sources_images():
    first, second = (abs(IMAGES) ** 2).sum(1)
    lead = (first - second) / (first + second)
    lead -= lead.mean(1, keepdims=True)
    expected = lead / np.linalg.norm(lead, axis=1, keepdims=True)
    np.testing.assert_allclose(alignment.leads(W, FRAMES, COUNT, np.zeros(BINS, np.float32)), expected, atol=1e-3)


def test_bearings_are_those_of_the_mixing_matrix():
    a = IMAGES[..., 0] / np.linalg.norm(IMAGES[..., 0], axis=1, keepdims=True)
    cross = 2 * a[:, 0] * a[:, 1].conj()
    expected = np.transpose([cross.real, cross.imag, abs(a[:, 0]) ** 2 - abs(a[:, 1]) ** 2])
    np.testing.assert_allclose(bearings(W), expected, atol=1e-4)


def test_the_likelihood_is_that_of_independent_outputs():
    lengths = np.linalg.norm(W, axis=1)
    powers = in_bands(abs(Y[..., :1] / lengths[..., None]) ** 2) * BAND
    volume = abs(np.linalg.det(W.transpose(2, 0, 1)) / lengths.prod(0)) ** 2
    found = evidence.likelihood(W, FRAMES[..., 0].copy(), evidence.BAND_HZ / BAND)
    assert found == pytest.approx(np.log(volume).mean() - np.log(powers.prod(0)).mean(), abs=0.01)


def test_the_causal_fit_reaches_the_least_squares_solution():
    length, lookahead, leak_weight = BINS - 1, 3, 2.0
    covariance = np.einsum("mft,nft->mnf", X, X.conj()) / COUNT
    demixing = Demixing(W, covariance)
    taps = causal.fit(demixing, causal.passthrough(lookahead), lookahead, np.array([0, 1]), leak_weight, 150)
    power = np.trace(covariance).real
    weight = np.sqrt((power / power.mean()) ** -causal.WHITENING * np.r_[0.5, np.ones(BINS - 2), 0.5])[:, None]
    delays = np.exp(-1j * np.pi * np.outer(np.arange(BINS), np.arange(length)) / length)
    for k in (
        0,
        1,
    ):  # on the input the output should be source k's image, and on the other source alone, the same again
        inputs = np.concatenate([X, leak_weight**0.5 * IMAGES[1 - k]], axis=2) * weight
        wanted = np.concatenate([IMAGES[k, k], 0 * X[0]], axis=1) * weight * delays[:, lookahead, None]
        design = np.einsum("mft,fn->ftmn", inputs, delays).reshape(-1, 2 * length)
        solution = np.linalg.lstsq(
            np.vstack([design.real, design.imag]), np.r_[wanted.real.ravel(), wanted.imag.ravel()]
        )
        np.testing.assert_allclose(taps[k].ravel(), solution[0], atol=0.01 * abs(solution[0]).max())


def test_alignment_undoes_swapped_bins_and_a_swapped_block():
    size, (x, _) = 4096, scenes.two_talkers(8)
    paths = np.transpose([np.fft.rfft(scenes.response(angle), 2 * size, axis=0)[:size:2] for angle in (40, -35)])
    truth = np.linalg.inv(paths.transpose(1, 0, 2)).transpose(1, 2, 0).astype(np.complex64, order="C")
    wrong = np.random.default_rng(1).random(size // 2) < 0.2
    wrong[300:700] = True
    matrices, held = np.where(wrong, truth[::-1], truth), frames.analyse(x, size, size // 4, size // 2)
    covariance = recurrence.mean_covariance(held, held.shape[2])
    alignment.align(matrices, held, held.shape[2], covariance, 16000 / size, rounds=4)
    assert (matrices == truth).all((0, 1))[25:1024].mean() > 0.97
    directions = locate(frames.as_demixing(matrices, covariance, size), 16000)
    np.testing.assert_allclose(directions.delays_ms, 150 * np.sin(np.radians([40, -35])) / 343, atol=0.02)


def test_a_monologue_leaves_the_other_talker_in_memory():
    memory = Memory(BINS, capacity=12)
    for t in range(COUNT):
        memory.add(FRAMES[..., t].copy(), Kind.SECOND if t < 4 else Kind.FIRST)
    kept = FRAMES[..., [*range(4), *range(COUNT - 8, COUNT)]]
    np.testing.assert_array_equal(np.sort(memory.frames), np.sort(kept))
    np.testing.assert_allclose(memory.covariance(), kept.mean(2), atol=1e-5)
