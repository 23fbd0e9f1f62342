"""Dereverberation follows its equations, removes echoes, and leaves dry sound alone."""

import numpy as np
import pytest
import scenes

import rtsep
from rtsep.dsp.samples import cleaned
from rtsep.reverb import dereverb_blocks, wpe

RATE = 8000
METHODS = ["wpe", "subtraction"]


def reverberant(seconds, rate=RATE, t60=0.7, microphones=2):
    """A voice in a room whose late echoes are strong, and the same through the first 50 ms of that room."""
    response = scenes.response(30, rate, t60, microphones=microphones)
    early = round(0.05 * rate)
    response[early:] *= 3
    dry = scenes.voice(0, seconds, rate) * scenes.LEVEL / scenes.voice(0, seconds, rate).std()
    return scenes.mix([scenes.convolve(dry, response)]), scenes.convolve(dry, response[:early])


def error_db(y, wanted):
    return 10 * np.log10(((y - wanted) ** 2).sum() / (wanted**2).sum())


def test_subtraction_is_equations_4_1_to_4_3_across_pieces():
    x, size, hop, gamma, a, rho = reverberant(11)[0], 256, 64, 0.8, 5, 7
    padded, window = np.pad(cleaned(x, RATE), ((size, size), (0, 0))), np.hanning(size + 1)[:-1, None]
    spectra = [np.fft.rfft(window * padded[n : n + size], axis=0) for n in range(0, len(padded) - size, hop)]
    power = [(abs(spectrum) ** 2).sum(1) + 1e-30 for spectrum in spectra]

    def omega(i):
        return (i + a) / a**2 * np.exp(-((i + a) ** 2) / (2 * a**2)) if i > -a else 0

    expected = np.zeros(padded.shape)
    for i, spectrum in enumerate(spectra):
        late = gamma * sum(omega(age - rho) * power[i - age] for age in range(min(i, rho + 3 * a) + 1))
        gain = np.sqrt(np.maximum((power[i] - late) / power[i], 0.001))
        expected[i * hop : i * hop + size] += window * np.fft.irfft(spectrum * gain[:, None], axis=0) / 1.5
    assert error_db(rtsep.dereverb(x, RATE, "subtraction", gamma=gamma), expected[size:-size]) < -90


def test_the_prediction_is_weighted_least_squares():
    z, delay, taps = np.random.default_rng(0).standard_normal((1, 2, 2, 200), np.float32), 2, 3
    x = z[0, 0] + 1j * z[0, 1]
    history = np.vstack([np.pad(x, ((0, 0), (delay + tap, 0)))[:, :200] for tap in range(taps)])
    late = 0
    for _ in range(3):
        power = np.convolve((abs(x - late) ** 2).sum(0), [0.5, 1, 0.5], "same") + 0.003 * (abs(x) ** 2).sum(0).mean()
        late = np.linalg.lstsq((history / power**0.5).T, (x / power**0.5).T)[0].T @ history
    np.testing.assert_allclose(wpe.predict(z, delay, taps, 3)[0], [late.real, late.imag], atol=1e-3)


@pytest.mark.parametrize(("rate", "microphones", "least_db"), [(8000, 1, 2), (8000, 2, 6), (8000, 5, 6), (22050, 2, 6)])
def test_wpe_removes_late_echoes(rate, microphones, least_db):
    x, early = reverberant(10, rate, microphones=microphones)
    assert error_db(rtsep.dereverb(x, rate), early) < error_db(x, early) - least_db


@pytest.mark.parametrize("t60", [0.25, 1.0])
def test_the_chosen_length_is_about_as_good_as_the_best_fixed_one(t60):
    x, early = reverberant(8, t60=t60)
    fixed = [error_db(rtsep.dereverb(x, RATE, length_ms=length), early) for length in (30, 150, 400, 1000)]
    assert error_db(rtsep.dereverb(x, RATE), early) < min(fixed) + 1 < max(fixed) - 1


def test_a_short_dry_clip_is_left_alone():
    x = scenes.mix([scenes.image(0, 30, 2, RATE, t60=0)])
    assert error_db(rtsep.dereverb(x, RATE), x) < -20


@pytest.mark.parametrize("note_s", [0.6, 2])
@pytest.mark.parametrize("microphones", [1, 2])
def test_held_notes_keep_their_level(note_s, microphones):
    time, rng = np.arange(round(note_s * RATE)) / RATE, np.random.default_rng(0)
    phases = 2 * np.pi * np.outer(rng.choice([110, 147, 165, 220], round(12 / note_s)), time)
    notes = sum(np.sin(k * phases) / k for k in range(1, 8)) * np.minimum(np.minimum(time, time[::-1]) / 0.03, 1)
    x = scenes.mix([scenes.convolve(0.03 * notes.ravel(), scenes.response(20, RATE, microphones=microphones))])
    assert error_db(rtsep.dereverb(x, RATE), cleaned(x, RATE)) < -20


def test_a_long_stream_has_no_seam_and_no_matter_of_blocks():
    x, early = reverberant(45)
    y = np.concatenate(list(dereverb_blocks(np.array_split(x, 37), RATE)))
    assert np.array_equal(y, rtsep.dereverb(x, RATE))
    spans = np.split(np.arange(len(x)), 45)
    assert all(error_db(y[span], early[span]) < error_db(x[span], early[span]) - 4 for span in spans)


def test_a_click_and_digital_silence_do_not_spoil_the_rest():
    x, early = reverberant(14)
    before = slice(10 * RATE)
    undisturbed = error_db(rtsep.dereverb(x[before], RATE), early[before])
    x[10 * RATE : 12 * RATE], x[13 * RATE] = 0, 100
    assert error_db(rtsep.dereverb(x, RATE)[before], early[before]) < undisturbed + 1


@pytest.mark.parametrize("method", METHODS)
def test_awkward_input_gives_bounded_output_of_its_own_shape(method):
    x = reverberant(2)[0]
    tone = np.sin(np.arange(20 * RATE)[:, None] * np.pi / 8) * np.ones(4)
    holed = np.where(np.arange(len(x))[:, None] == 5000, np.nan, x)
    for awkward in (x[:, 0], 0 * x, x[:, [0, 0]], x * [1, 0], x * 1e28, x * 1e-25, x[:4000], tone, holed):
        y = rtsep.dereverb(awkward, RATE, method)
        assert y.shape == awkward.shape and y.dtype == np.float32
        assert abs(y).max() <= 2 * np.nanmax(abs(awkward))


@pytest.mark.parametrize(
    ("frames", "options", "words"),
    [
        (800, {}, "too short"),
        (0, {}, "too short"),
        (8000, {"method": "echo"}, "unknown"),
        (8000, {"gamma": 1}, "gamma"),
    ],
)
def test_what_cannot_be_done_is_named(frames, options, words):
    with pytest.raises(rtsep.RtsepError, match=words):
        rtsep.dereverb(np.ones((frames, 2)), RATE, **options)
