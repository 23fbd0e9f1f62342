"""The paper's own recurrence follows its equations, separates, and never diverges."""

import numpy as np
import pytest
import scenes

from benchmarks.papers.recurrences import scaled_gradient
from rtsep import RtsepError
from rtsep.dsp.guidance import hop_of
from rtsep.dsp.samples import cleaned
from rtsep.methods import settle
from rtsep.nlw_scng.fullband import FullbandLearner, learn
from rtsep.nlw_scng.fullband.recurrence import advance, new_recurrence

SMALL = {"filter_ms": 16, "frame_ms": 250}


def literal_step(w, sigma1, sigma2, x, frame):
    """Eqs. 2.1 and 2.8 to 2.10 with the printed constants. w is (tap, output, microphone), x is (time, microphone)."""
    taps = range(len(w))
    first = 2 * (len(w) - 1)

    def y(time):
        return sum(w[p] @ x[time - p] for p in taps)

    h = np.zeros_like(w)
    for p in taps:
        for time in range(first, first + frame):
            for q in taps:
                h[p] += np.outer(np.sign(y(time)), y(time - p + q)) @ w[q] / frame
    smoothed = np.apply_along_axis(np.convolve, 0, w, [0, 0.015, 0.03, 0.015, 0], "same")
    f1 = sigma1 * abs(w[:, 0]).sum() + sigma2 * abs(h[:, 0]).sum() - 1
    f2 = sigma1 * abs(w[:, 1]).sum() + sigma2 * abs(h[:, 1]).sum() - 3 + sigma2 * 0.04
    return w + sigma1 * smoothed - sigma2 * h, sigma1 * np.exp(-0.00125 * f1), sigma2 * np.exp(-0.00125 * f2), (f1, f2)


def test_steps_that_need_no_guard_are_the_papers():
    rng = np.random.default_rng(0)
    state = new_recurrence(1000, settle("nlw-scng", {"filter_ms": 7, "frame_ms": 60}))
    state.filters[:] = 0.1 * rng.standard_normal(state.filters.shape)
    w, sigmas = state.filters.transpose(2, 0, 1).astype(float), (1.2, 0.24)
    for _ in range(3):
        x = rng.laplace(size=(2, 1, state.span)).astype(np.float32)
        advance(state, x)
        w, *sigmas, controls = literal_step(w, *sigmas, x[:, 0].T, 60)
        np.testing.assert_allclose(state.filters.transpose(2, 0, 1), w, atol=1e-5)
        np.testing.assert_allclose(state.controls, controls, atol=1e-4)
        np.testing.assert_allclose(state.sigmas, sigmas, rtol=1e-6)


def test_the_benchmarks_baseline_scales_by_equations_2_4_to_2_6():
    rng, lags, frame = np.random.default_rng(0), 7, 60
    state = new_recurrence(1000, settle("nlw-scng", {"filter_ms": lags, "frame_ms": frame}))
    state.filters[:] = 0.1 * rng.standard_normal(state.filters.shape)
    w, x = state.filters.transpose(2, 0, 1).astype(float), rng.laplace(size=(state.span, 2)).astype(np.float32)
    taps, times = range(lags + 1), range(2 * lags, 2 * lags + frame)
    signs = {time: np.sign(sum(w[p] @ x[time - p] for p in taps)) for time in times}
    f = [sum(np.outer(signs[time], x[time - p]) for time in times) / frame for p in taps]
    g = [sum(f[q - p] @ w[lags - p].T for p in taps if q - p in taps) for q in range(2 * lags + 1)]
    assert scaled_gradient(state, x.T[:, None].copy()) == pytest.approx([np.abs(g).sum() / 2], rel=1e-5)


def contrast_db(demixing, images):
    """How much more of source 1 over source 2 one output has than the other, halved: the mean SIR."""
    size = 2 * (demixing.matrices.shape[2] - 1)
    frames = images[:, : images.shape[1] // size * size].reshape(2, -1, size, 2) * np.hanning(size)[:, None]
    power = (abs(np.einsum("kmf,stfm->sktf", demixing.matrices, np.fft.rfft(frames, axis=2))) ** 2).sum((2, 3))
    return abs(5 * np.log10(power[0, 0] * power[1, 1] / (power[0, 1] * power[1, 0])))


def streamed(x, rate, **constants):
    learner = FullbandLearner(rate, hop_of(rate), **constants)
    steps = [learner.learn(x[n : n + learner.hop]) for n in range(0, len(x) - learner.hop + 1, learner.hop)]
    return [demixing for demixing in steps if demixing]


@pytest.mark.parametrize("scale", [1e-20, 1, 1e25])
def test_a_clip_is_separated_at_any_level(scale):
    x, images = scenes.two_talkers(4, 8000, t60=0)
    assert contrast_db(learn(x * np.float32(scale), 8000, iterations=300, **SMALL), images) > 15


def test_live_separation_outlasts_silence_and_hiss():
    x, images = scenes.two_talkers(8, 8000, t60=0)
    pause = np.concatenate([np.zeros((40000, 2), np.float32), scenes.mix(np.zeros((1, 160000, 2)))])
    assert contrast_db(streamed(np.concatenate([x, pause]), 8000, **SMALL)[-1], images) > 15


def test_it_resumes_from_what_was_learned():
    x, images = scenes.two_talkers(4, 8000, t60=0)
    learned = learn(x, 8000, iterations=300)
    assert contrast_db(streamed(x, 8000)[0], images) < 5 < 15 < contrast_db(streamed(x, 8000, known=learned)[0], images)


def awkward_inputs():
    x = scenes.two_talkers(6, 8000)[0]
    time = np.arange(len(x))[:, None] / 8000
    return {
        "identical": x[:, [0, 0]],
        "dead": x * [1, 0],
        "gated tone": np.sin(2 * np.pi * 50 * time + [0, 1]) * (time % 0.7 < 0.3),
        "clicks": 1.0 * (np.arange(x.size).reshape(x.shape) % 9001 == 0),
        "one huge sample": np.where(time == 2, 1e29, x),
        "level jumps": x * 1e12 ** np.sign(np.sin(5 * time)),
        "clipped": np.sign(x) * (time % 1 < 0.6),
    }


@pytest.mark.parametrize("name", awkward_inputs())
def test_no_input_makes_it_diverge(name):
    x = cleaned(awkward_inputs()[name].astype(np.float32), 8000)
    for demixing in [learn(x, 8000, iterations=300, nu=0.05, **SMALL), *streamed(x, 8000, **SMALL)]:
        assert 0.1 < abs(demixing.matrices).max() < 1e3
        assert np.isfinite(demixing.covariance).all()


@pytest.mark.parametrize(("constants", "words"), [({"mu": 1}, "no option 'mu'"), ({"nu": -1}, "nu must be")])
def test_bad_constants_are_named(constants, words):
    with pytest.raises(RtsepError, match=words):
        FullbandLearner(16000, 512, **constants)
