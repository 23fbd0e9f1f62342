"""Scores equal their definitions, and silence never spoils them."""

import json

import numpy as np
import pytest
import scenes
import soundfile
from fast_bss_eval.numpy import bss_eval_sources

from rtsep import Filters, RtsepError, metrics
from rtsep.cli.main import main
from rtsep.dsp.blocks import overlapping

RATE = 8000


def leaky(seconds=20, **room):
    """Images, and estimates in the opposite order that keep a tenth of the other source and some noise."""
    images = scenes.two_talkers(seconds, RATE, **room)[1]
    images *= scenes.LEVEL / images.std(1, keepdims=True)  # so that neither microphone is the better one
    noise = 1e-3 * np.random.default_rng(0).standard_normal((images.shape[1], 2))
    return images, images[:, :, 0].T @ [[0.1, 1], [1, 0.1]] + noise


@pytest.mark.parametrize("seed", range(5))
def test_streams_are_cut_alike_however_they_arrive(seed):
    rng, x = np.random.default_rng(seed), np.arange(100)
    step, overlap = rng.integers(1, 30, 2)
    pieces = overlapping(np.split(x, np.sort(rng.integers(0, 100, 6))), step, overlap)
    assert [p.tolist() for p in pieces] == [x[n : n + step + overlap].tolist() for n in range(0, 100, step)]


def test_bss_eval_equals_a_public_implementation():
    estimates = leaky()[1]
    references = np.array([scenes.voice(seed, 20, RATE) for seed in (0, 1)]).T
    ours = metrics.bss_eval(references, estimates, RATE)
    *theirs, order = bss_eval_sources(references.T, estimates.T, filter_length=256)
    np.testing.assert_allclose([ours.sdr, ours.sir, ours.sar], theirs, atol=0.01)
    assert ours.order == order.tolist() == [1, 0]


@pytest.mark.parametrize("room", [{}, {"t60": 0, "microphones": 3}, {"t60": 0, "spacing": 0}])
def test_images_give_the_planted_leak_even_if_their_channels_are_copies(room):
    images, estimates = leaky(**room)
    scores = metrics.bss_eval(images, estimates, RATE, mixture=images.sum(0))
    np.testing.assert_allclose([scores.sir, scores.sir_gain], 20, atol=0.7)
    np.testing.assert_allclose(scores.sar, 29.5, atol=0.7)


def test_silent_stretches_are_skipped():
    images, estimates = leaky(4)
    padded = np.pad(images, ((0, 0), (6 * RATE, 0), (0, 0))), np.pad(estimates, ((6 * RATE, 0), (0, 0)))
    for window_s in (None, 2):
        expected = metrics.bss_eval(images, estimates, RATE, window_s=window_s).sdr
        np.testing.assert_allclose(metrics.bss_eval(*padded, RATE, window_s=window_s).sdr, expected, atol=0.01)


def test_a_silent_source_has_no_score_and_a_silent_estimate_the_lowest():
    images, estimates = leaky(2)
    lone = metrics.bss_eval(images * [[[1]], [[0]]], estimates, RATE)
    assert np.isnan(lone.sdr[1]) and lone.sdr[0] > 15 and lone.order == [1, None]
    assert metrics.bss_eval(images, estimates * [0, 1], RATE).sdr[1] == -100


def test_siri_is_equation_3_1():
    images = leaky()[0]
    taps = 0.02 * np.random.default_rng(0).standard_normal((2, 2, 50))
    taps[:, :, 10] += [[1, -0.6], [-0.6, 1]]

    def sir(energy):
        return abs(10 * np.log10((energy[0][0] + energy[1][1]) / (energy[0][1] + energy[1][0])))

    after = [[np.sum(sum(map(np.convolve, image.T, row)) ** 2) for row in taps] for image in images]
    expected = sir(after) - sir((images**2).sum(1))
    assert metrics.siri(images, Filters(taps.astype(np.float32), RATE, 10)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda images, y: (images, y[1:]), "one length"),
        (lambda images, y: (images[:, :100], y[:100]), "too short"),
        (lambda images, y: (0 * images, y), "silent"),
        (lambda images, y: (images, y * np.nan), "NaN"),
    ],
)
def test_what_cannot_be_scored_is_refused(change, words):
    with pytest.raises(RtsepError, match=words):
        metrics.bss_eval(*change(*leaky(2)), RATE)


def test_the_command_scores_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    images, estimates = leaky(3)
    signals = {"a": images[0], "b": images[1], "x": images.sum(0), "1": estimates[:, 0], "2": estimates[:, 1]}
    for name, signal in (signals | {"short": estimates[:RATE]}).items():
        soundfile.write(f"{name}.wav", signal, RATE, "FLOAT")
    Filters(np.eye(2, dtype=np.float32)[:, :, None], RATE, 0).save("through.npz")
    truth = ["--references", "a.wav", "b.wav", "--mixture", "x.wav", "--filters", "through.npz"]
    assert main(["score", "1.wav", "2.wav", *truth, "--json"]) == 0
    summary, expected = json.loads(capsys.readouterr().out), metrics.bss_eval(images, estimates, RATE)
    assert [source["estimate"] for source in summary["sources"]] == ["2.wav", "1.wav"]
    assert [source["sdr_db"] for source in summary["sources"]] == pytest.approx(expected.sdr)
    assert summary["siri_db"] == pytest.approx(0, abs=1e-3)
    assert main(["score", "2.wav", *truth]) == 0
    assert f"{expected.sdr[0]:.1f}" in capsys.readouterr().out
    assert main(["score", "2.wav", "--references", "a.wav"]) == 1
    assert "sources or microphones" in capsys.readouterr().err
    assert main(["score", "short.wav", *truth]) == 1
    assert "short.wav ends at 1.00 s" in capsys.readouterr().err
