"""The post-filter's compiled parts against literal versions, and what it promises of the sound."""

import numpy as np
import pytest
import scenes
from scipy.special import expit
from streams import power_db, stream

import rtsep
from rtsep.dsp import vector_math
from rtsep.dsp.guidance import BIN_HZ, BINS
from rtsep.dsp.jit import kernel
from rtsep.postfilter import clip, gains, network
from rtsep.postfilter.features import BANDS, FEATURES, lanes_of, triangles
from rtsep.postfilter.stream import band_shapes

RATE = 16000


@kernel
def logs_and_tanhs(values):
    return [(vector_math.log(abs(x)), vector_math.tanh(x)) for x in values]


def test_the_vectorised_functions_are_as_exact_as_they_say():
    values = np.concatenate([np.geomspace(1e-30, 1e30, 999), np.linspace(-8, 8, 1000)], dtype=np.float32)
    logs, tanhs = np.transpose(logs_and_tanhs(values))
    assert abs(logs - np.log(abs(values))).max() < 2e-5 and abs(tanhs - np.tanh(values)).max() < 1e-4


def literal_network(weights, features):
    """One output's (hop, band, feature) to (hop, band, result)."""

    def with_one(values):
        return np.concatenate([values, np.ones((*values.shape[:-1], 1))], -1)

    def gru(fresh, old, state):
        (reset, update, news), (old_reset, old_update, old_news) = np.split(fresh, 3, -1), np.split(old, 3, -1)
        kept = expit(update + old_update)
        return kept * state + (1 - kept) * np.tanh(news + expit(reset + old_reset) * old_news)

    wide, narrow = np.zeros(network.WIDE), np.zeros((BANDS, network.LOCAL))
    for hop in np.pad(features, ((0, 0), (1, 1), (0, 0)), "edge"):
        local = np.maximum(np.hstack([hop[:-2], hop[1:-1], hop[2:]]) @ weights.encode.T + weights.place.T, 0)
        gathered = np.maximum(with_one((weights.squeeze @ local.T).ravel()) @ weights.gather, 0)
        wide = gru(with_one(gathered) @ weights.wide_input, with_one(wide) @ weights.wide_state, wide)
        both = with_one(np.hstack([local, (with_one(wide) @ weights.spread).reshape(-1, BANDS).T]))
        narrow = gru(both @ weights.narrow_input.T, with_one(narrow) @ weights.narrow_state.T, narrow)
        yield np.hstack([both, narrow]) @ weights.decode.T


@pytest.mark.parametrize("outputs", [2, 3])
@pytest.mark.parametrize("stage", ["stream", "clip"])
def test_the_compiled_network_is_the_literal_one(stage, outputs):
    features = np.random.default_rng(0).normal(0, 0.5, (40, FEATURES, lanes_of(outputs))).astype(np.float32)
    for weights in network.trained(stage):
        results = np.zeros((40, len(weights.decode), lanes_of(outputs)), np.float32)
        clip.run(network.new_network(weights, outputs), features, results, False)
        for bands in np.arange(outputs * BANDS).reshape(outputs, -1):
            expected = np.array(list(literal_network(weights, features[..., bands].mT)))
            np.testing.assert_allclose(results[..., bands].mT, expected, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_what_one_output_gives_up_the_other_takes(seed):
    results = np.random.default_rng(seed).normal(0, 4, (5, gains.SPEECH, 2 * BINS)).astype(np.float32)
    keep, take = clip.gains_of(results, 0.0, 1.0, np.ones(2, bool)).swapaxes(0, 1)
    np.testing.assert_allclose(keep + take[:, ::-1], 1, atol=1e-6)
    assert keep.min() == 0 and keep.max() == 1


def test_a_bins_odds_are_its_bands_and_their_slopes_along_its_cues():
    rng, shapes = np.random.default_rng(0), triangles(np.arange(BINS) * BIN_HZ)
    results = rng.standard_normal((3, gains.SLOPES + len(clip.SLOPED) * clip.CUES, 2, BANDS), np.float32)
    cues, expected = rng.standard_normal((3, clip.CUES, 2, BINS), np.float32), results @ shapes
    slopes = expected[:, gains.SLOPES :].reshape(3, -1, clip.CUES, 2, BINS)
    expected[:, clip.SLOPED] += (slopes * cues[:, None]).sum(2)
    odds = clip.in_bins(
        results.reshape(3, -1, 2 * BANDS), cues.reshape(3, -1, 2 * BINS), np.ones((3, 2, BANDS), np.float32), shapes
    )
    np.testing.assert_allclose(odds.reshape(3, -1, 2, BINS), expected[:, : gains.SPEECH], atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_the_bands_add_up_to_a_pure_delay(rate):
    np.testing.assert_allclose(band_shapes(rate, 20).sum(0), np.arange(40) == 19, atol=1e-6)


def in_noise(seed, talkers, snr_db):
    turns = [(0, 3), (7, 10)], [(3, 6)]
    images = np.array([scenes.image(2 * seed + k, (40, -35)[k], 12, spans=turns[k], room=seed) for k in range(talkers)])
    return scenes.mix([*images, scenes.LEVEL * 10 ** (-snr_db / 20) * scenes.diffuse(seed, 12 * RATE)]), images


def live_and_file(x, **options):
    return stream(x, **options)[0], rtsep.separate(x, RATE, **options).sources


@pytest.mark.parametrize("seed", range(3))
def test_pauses_hold_no_more_hiss_than_the_microphones_have(seed):
    x = scenes.mix(
        [scenes.image(2 * seed + k, a, 12, spans=[(0, 8)], spacing=0.04) for k, a in enumerate((25, -20))], 30
    )
    for y in live_and_file(x):
        assert max(map(power_db, y[9 * RATE :].T)) < power_db(x[9 * RATE :]) + 0.5


@pytest.mark.parametrize("talkers", [1, 2])
@pytest.mark.parametrize("seed", range(2))
def test_denoise_takes_noise_off_by_at_most_the_given_decibels(seed, talkers):
    x, images = in_noise(seed, talkers, 8)
    talk, pause = slice(7 * RATE, 10 * RATE), slice(round(10.7 * RATE), None)
    for plain, gentle, strong in zip(*(live_and_file(x, denoise=most) for most in (False, 6, True))):
        assert scenes.snr_db(images[0, talk], strong[talk, 0]) > scenes.snr_db(images[0, talk], plain[talk, 0]) + 2
        assert power_db(strong[pause]) < power_db(x[pause]) - 14
        assert power_db(x[pause]) - 13 < power_db(gentle[pause]) < power_db(plain[pause]) - 2
    assert rtsep.Separator(RATE, denoise=True, suppress=True).latency <= 0.01 * RATE
