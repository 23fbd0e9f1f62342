"""Each band-wise kernel against a slow, literal version with explicit matrices."""

import numpy as np
import pytest
import scenes

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import bearings, locate
from rtsep.dsp.guidance import BANDS, Guidance
from rtsep.dsp.spectrogram import spread
from rtsep.nlw_scng import causal
from rtsep.nlw_scng.bandwise import alignment, frames, labels, passes, recurrence
from rtsep.nlw_scng.bandwise.memory import Memory
from rtsep.tracking.tracker import Tracker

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
    weights = recurrence.score_weights(
        recurrence.band_powers(matrices, FRAMES, BAND), 0.1, 0.01, np.ones(COUNT, np.float32)
    )
    covariance = FRAMES.mean(2)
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
    found = alignment.standardised(alignment.leads(W, FRAMES, np.zeros(BINS, np.float32)), np.ones(COUNT, np.float32))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_bearings_are_those_of_the_mixing_matrix():
    a = IMAGES[..., 0] / np.linalg.norm(IMAGES[..., 0], axis=1, keepdims=True)
    cross = 2 * a[:, 0] * a[:, 1].conj()
    expected = np.transpose([cross.real, cross.imag, abs(a[:, 0]) ** 2 - abs(a[:, 1]) ** 2])
    np.testing.assert_allclose(bearings(W), expected, atol=1e-4)


def test_the_causal_fit_reaches_the_least_squares_solution():
    length, lookahead, leak_weight = BINS - 1, 3, 2.0
    covariance = np.einsum("mft,nft->mnf", X, X.conj()) / COUNT
    demixing = Demixing(W, covariance)
    taps = causal.fit(demixing, causal.passthrough(lookahead, [0, 1], 2), lookahead, np.array([0, 1]), leak_weight, 150)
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


def guidance_of(x):
    tracker = Tracker(16000)
    return Guidance(*map(np.array, zip(*(tracker.step(block) for block in x.reshape(-1, tracker.hop, 2)))))


@pytest.mark.parametrize("seed", range(3))
def test_alignment_undoes_swapped_bins_and_a_swapped_run_that_is_most_of_them(seed):
    size, (x, _) = 4096, scenes.two_talkers(8, seed=seed)
    paths = np.transpose([np.fft.rfft(scenes.response(angle), 2 * size, axis=0)[:size:2] for angle in (40, -35)])
    truth = np.linalg.inv(paths.transpose(1, 0, 2)).transpose(1, 2, 0).astype(np.complex64, order="C")
    wrong = np.random.default_rng(1).random(size // 2) < 0.2
    wrong[100:700] = True
    matrices, held, guidance = (
        np.where(wrong, truth[::-1], truth),
        frames.analyse(x, size, size, size // 2),
        guidance_of(x),
    )
    onsets = guidance.onsets[: 8 * held.shape[2]].reshape(held.shape[2], 8, 2, -1).sum(1)
    talkers, power = labels.covariances(guidance.at(-1), size // 2, 16000 / size), held[:, :2].sum(1).mean(1)
    for _ in range(3):
        weights = np.ones(held.shape[2], np.float32)
        alignment.align(matrices, held, weights, power, 16000 / size, onsets, talkers, passes.RUN_WEIGHT)
    assert (matrices == truth).all((0, 1))[25:1024].mean() > 0.95
    directions = locate(frames.as_demixing(matrices, held.mean(2), size), 16000)
    np.testing.assert_allclose(directions.delays_ms, 150 * np.sin(np.radians([40, -35])) / 343, atol=0.02)


def test_the_first_matrices_are_the_generalised_eigenvectors_in_the_talkers_order():
    talkers = np.array([FRAMES[..., 3 * k : 3 * k + 3].sum(2) for k in range(2)])
    talkers /= talkers[..., :2].sum(2, keepdims=True)
    matrices = labels.first_matrices(talkers, talkers.sum(0))
    for f in range(BINS):
        a, b = (np.array([[p, re + 1j * im], [re - 1j * im, q]]) for p, q, re, im in talkers[:, f])
        ratios = [(row @ a @ row.conj() / (row @ b @ row.conj())).real for row in matrices[..., f]]
        assert ratios == pytest.approx(sorted(np.linalg.eigvals(np.linalg.solve(b, a)).real, reverse=True), rel=0.02)
    assert np.isfinite(labels.first_matrices(talkers[[0, 0]], talkers[0])).all()


def test_frames_count_only_while_their_talker_is_near_where_they_spoke_them():
    onsets, places = np.zeros((3, 2, BANDS), np.float32), np.zeros((3, 2, 2))
    onsets[0, 0] = onsets[1:, 1] = 1
    places[2, 1, 0] = places[0, 1, 0] = 5
    weights, worth = labels.relevance(labels.Labels(onsets, places), np.zeros((2, 2)), np.ones(2))
    assert weights == pytest.approx([1, 1, 0], abs=0.01) and worth == pytest.approx(1, abs=0.01)


def test_a_monologue_leaves_the_other_talker_in_memory():
    memory = Memory(8000, BINS // 2, 2, Tracker(8000).guidance(), 4, capacity=12)
    for t in range(COUNT):
        memory.add(FRAMES[..., t].copy(), np.outer([t >= 4, t < 4], np.ones(BANDS)), np.zeros((2, 2)))
    np.testing.assert_array_equal(np.sort(memory.frames), np.sort(FRAMES[..., [*range(4), *range(COUNT - 8, COUNT)]]))
