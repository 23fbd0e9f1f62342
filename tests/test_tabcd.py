"""T-ABCD follows its equations, and gives every source's image at every microphone."""

import numpy as np
import pytest
import scenes
import soxr

from rtsep import Filters, RtsepError, separate, tabcd
from rtsep.tabcd import clusters, components, weights

MICROPHONES, LAGS = 3, 4


@pytest.fixture
def reconstruction():
    """Random x, W and λ, and Ŝ of eq. 4 as (microphone, p, n), whose column n stands for time n + L − 1."""
    rng, size = np.random.default_rng(0), MICROPHONES * LAGS
    x, demixer, lambdas = rng.standard_normal((60, MICROPHONES)), rng.standard_normal((size, size)), rng.random(size)
    rows = [[x[n - j, r] for n in range(LAGS - 1, len(x))] for r in range(MICROPHONES) for j in range(LAGS)]
    assert np.array_equal(components.lagged(x, LAGS), rows)
    estimate = np.linalg.inv(demixer) @ np.diag(lambdas) @ demixer @ rows
    return x, demixer, lambdas, estimate.reshape(MICROPHONES, LAGS, -1)


def test_the_quadratic_form_is_equation_6(reconstruction, monkeypatch):
    monkeypatch.setattr(weights, "PIECE_FRAMES", 25)
    x, demixer, lambdas, estimate = reconstruction
    literal = sum(
        (block[p, n + p] - sum(block[q, n + q] for q in range(LAGS)) / LAGS) ** 2
        for block in estimate
        for p in range(LAGS)
        for n in range(block.shape[1] - LAGS + 1)
    )
    gram = weights.criterion(demixer, x)
    assert lambdas @ gram @ lambdas == pytest.approx(literal, rel=1e-9)
    assert abs(gram.sum(1)).max() < 1e-9 * abs(gram).max()


def test_the_filters_are_equation_11(reconstruction):
    x, demixer, lambdas, estimate = reconstruction
    times = range(estimate.shape[2] - LAGS + 1)
    literal = [[sum(block[p, n + p] for p in range(LAGS)) / LAGS for block in estimate] for n in times]
    taps = np.einsum("c,rcmt->rmt", lambdas, weights.component_filters(demixer, MICROPHONES))
    np.testing.assert_allclose(Filters(taps, 16000, LAGS - 1).convolve(x)[LAGS - 1 : 1 - LAGS], literal, atol=1e-5)


def test_coherence_is_equation_12():
    parts = np.random.default_rng(0).standard_normal((2, 1280)).cumsum(0).astype(np.float32)
    a, b = np.fft.fft(parts.reshape(2, 10, 128) * np.hanning(128))
    literal = np.mean(abs((a * b.conj()).sum(0)) ** 2 / ((abs(a) ** 2).sum(0) * (abs(b) ** 2).sum(0)))
    assert clusters.coherence(parts)[0, 1] == pytest.approx(literal, rel=1e-4)


def test_bgsep_undoes_a_mixture_of_signals_whose_power_changes():
    rng = np.random.default_rng(0)
    signals, mixer = rng.standard_normal((6, 30000)) * rng.random((6, 100)).repeat(300, 1), rng.standard_normal((6, 6))
    gains = np.sort(abs(components.decompose(mixer @ signals) @ mixer), axis=1)
    assert (gains[:, -2] < 0.02 * gains[:, -1]).all()


def image_snr_db(filters, x, images):
    """Of the worst source, over all microphones and in the order given. Nothing is forgiven."""
    found = filters.apply(x).reshape(len(x), len(images), -1).transpose(1, 0, 2)
    return 10 * np.log10(((images**2).sum((1, 2)) / ((found - images) ** 2).sum((1, 2))).min())


@pytest.mark.parametrize("similarity", ["coherence", "projection"])
@pytest.mark.parametrize("weighting", ["block-toeplitz", "original", "binary"])
def test_every_variant_separates(weighting, similarity):
    x, images = scenes.two_talkers(3, t60=0)
    assert image_snr_db(tabcd.learn(x, 16000, weighting=weighting, similarity=similarity), x, images) > 4


def test_three_sources_on_three_microphones_come_in_order():
    angles = (60, 0, -60)
    images = np.array([scenes.image(k, angle, 6, t60=0, microphones=3) for k, angle in enumerate(angles)])
    x = scenes.mix(images)
    found = separate(x, 16000, "t-abcd", sources=3).images
    assert (((found - images) ** 2).sum((1, 2)) < 0.4 * (images**2).sum((1, 2))).all()


@pytest.mark.parametrize(("recorded", "stored"), [(44100, 44100), (48000, 48000), (8000, 16000), (8000, 48000)])
def test_high_rates_and_empty_bands_separate(recorded, stored):
    images = np.array([soxr.resample(image, recorded, stored) for image in scenes.two_talkers(3, recorded, t60=0)[1]])
    x = images.sum(0).astype(np.float32)
    assert image_snr_db(tabcd.learn(x, stored), x, images) > 4


def test_it_finds_both_talkers_among_silence_turns_and_a_knock():
    images = np.array([scenes.image(k, a, 60, spans=[s], t60=0) for k, a, s in ((0, 40, (20, 34)), (1, -35, (45, 59)))])
    x = scenes.mix(images)
    knocked = x.copy()
    knocked[25 * 16000] = (300, 100)
    assert image_snr_db(tabcd.learn(knocked, 16000), x, images) > 4


@pytest.mark.parametrize(
    ("frames", "scale", "options", "words"),
    [
        (4000, 1, {}, "too short"),
        (16000, 0, {}, "silent"),
        (16000, 1, {"sources": 3}, "more sources"),
        (16000, 1, {"weighting": "fair"}, "unknown weighting"),
    ],
)
def test_what_cannot_be_done_is_named(frames, scale, options, words):
    with pytest.raises(RtsepError, match=words):
        tabcd.learn(scenes.two_talkers(3, t60=0)[0][:frames] * scale, 16000, **options)
