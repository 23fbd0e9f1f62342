"""`rtsep.separate` on clips as people bring them."""

from functools import cache

import numpy as np
import pytest
import scenes
import soxr

import rtsep
from benchmarks.simulator.scene import draw
from rtsep.dsp.samples import cleaned
from rtsep.errors import AudioError, OptionError

RATE = 16000


@cache
def talk(seconds=10, rate=RATE):
    x, images = scenes.two_talkers(seconds, rate)
    return x, images, rtsep.separate(x, rate)


def gain(x, images, rate=RATE, **span):
    return scenes.gain_db(images, rtsep.separate(x, rate).sources, rate, **span)


def test_two_talkers_come_out_in_side_order_with_their_images_and_delays():
    x, images, result = talk()
    assert result.sources.shape == x.shape and result.sources.dtype == result.images.dtype == np.float32
    assert scenes.gain_db(images, result.sources) > 20 and not result.warnings
    assert np.square(result.images - images).sum() < 0.01 * np.square(images).sum()
    assert np.allclose(result.images.sum(0), cleaned(x, RATE), atol=1e-5)
    assert result.delays_ms == pytest.approx(0.15 / 0.343 * np.sin(np.radians([40, -35])), abs=0.03)
    assert scenes.gain_db(images, result.filters.apply(x)) > 18


def test_exchanging_the_microphones_exchanges_the_sources():
    x, images, _ = talk()
    assert gain(x[:, ::-1], images[::-1]) > 20


@pytest.mark.parametrize(("seconds", "rate", "least"), [(1, RATE, 0), (3, RATE, 12), (6, 8000, 15), (4, 44100, 12)])
def test_short_clips_and_other_rates(seconds, rate, least):
    assert gain(*scenes.two_talkers(seconds, rate), rate) > least


def test_sway_is_followed_better_than_any_fixed_filter_does():
    scene = draw(0, "table", liveliness=1, t60=0.3, snr_db=40)
    images, result = scene.images, rtsep.separate(x := scene.mixture, RATE)
    assert scenes.gain_db(images, result.sources) > scenes.gain_db(images, result.filters.apply(x)) + 3


def test_talkers_who_take_turns_come_out_as_they_were_heard_and_when():
    images = np.array([scenes.image(0, 50, 12, spans=((0, 5),)), scenes.image(1, -10, 12, spans=((6, 11),)) / 2])
    result = rtsep.separate(scenes.mix(images), RATE)
    assert scenes.gain_db(images, result.sources) > 28
    assert [(spans[0][0], spans[-1][1]) for spans in result.activity] == [
        pytest.approx(span, abs=0.5) for span in ((0, 5), (6, 11))
    ]


@pytest.mark.parametrize(("angle", "snr_db", "output"), [(40, 50, 0), (-35, 20, 1)])
def test_a_lone_talker_comes_out_whole_on_their_side(angle, snr_db, output):
    x = scenes.mix([scenes.image(3, angle, 6)], snr_db)
    result = rtsep.separate(x, RATE)
    assert scenes.snr_db(x, result.sources[:, output]) > 35 and not result.sources[:, 1 - output].any()
    assert (
        result.delays_ms[1 - output] is None and not result.activity[1 - output] and "one source" in result.warnings[0]
    )
    assert np.allclose(result.filters.convolve(cleaned(x, RATE)), result.sources, atol=1e-5)


def test_a_talker_20_db_down_is_still_found():
    images = talk()[1] * np.array([1, 0.1])[:, None, None]
    assert scenes.snr_db(images[1], rtsep.separate(scenes.mix(images), RATE).sources[:, 1]) > 8


def test_three_talkers_or_two_in_one_direction_are_no_worse_than_the_microphones():
    three = np.array([scenes.image(k, angle, 6) for k, angle in enumerate((50, -50, 0))])
    result = rtsep.separate(x := scenes.mix(three), RATE)
    assert all(
        max(scenes.snr_db(image, y) for image in three) > scenes.snr_db(three[0], x[:, 0]) for y in result.sources.T
    )
    same = np.array([scenes.image(k, 20, 6) for k in range(2)])
    assert scenes.snr_db(same.sum(0), rtsep.separate(scenes.mix(same), RATE).sources[:, 0]) > 30


def test_awkward_input_gives_no_blast():
    x = talk()[0][: 4 * RATE]
    time = np.arange(len(x))[:, None] / RATE
    for awkward in (
        np.stack([x[:, 0], 0.5 * np.roll(x[:, 0], 3)], 1),
        np.clip(100 * x, -1, 1),
        np.sin(2 * np.pi * 440 * time + [0, 1]),
        scenes.diffuse(0, len(x)),
        x * [1, 0] + x * [0, 1] * (time < 2),
        x * (abs(time - 2) < 0.02),
        x * (time % 0.5 < 0.001),
        x * (time > 3.97),
    ):
        assert abs(rtsep.separate(awkward, RATE).sources).max() < 2.5 * abs(awkward).max()


@pytest.mark.parametrize("scale", [1e-20, 32768, 1e25])
def test_level_changes_nothing(scale):
    x, _, result = talk()
    assert scenes.snr_db(result.sources[:, :1], rtsep.separate(x * scale, RATE).sources[:, 0] / scale) > 40


def test_a_microphone_wired_in_reverse():
    x, images, _ = talk()
    assert gain(x * [1, -1], images * [1, -1]) > 20


@pytest.mark.parametrize("value", [1e9, np.nan, np.inf])
def test_one_bad_sample_leaves_no_trace(value):
    x, images, result = talk()
    damaged = x.copy()
    damaged[0, 1] = damaged[5 * RATE, 0] = value
    assert gain(damaged, images) > scenes.gain_db(images, result.sources) - 1


@pytest.mark.parametrize("peak", [0.9, 30])
def test_a_knock_leaves_no_trace_before_or_after(peak):
    x, images, _ = talk()
    knocked, knock = x.copy(), np.random.default_rng(0).uniform(-peak, peak, (800, 2))
    knocked[5 * RATE :][:800] += knock - knock.mean(0)
    y = rtsep.separate(knocked, RATE).sources
    assert min(scenes.gain_db(images, y, end=4.9), scenes.gain_db(images, y, begin=5.15)) > 17


def test_digital_silence_and_empty_bands_cost_nothing():
    x, images, result = talk()
    clean = scenes.gain_db(images, result.sources)
    y = rtsep.separate(np.pad(x, ((25 * RATE, 0), (0, 0))), RATE).sources
    assert scenes.gain_db(images, y[25 * RATE :]) > clean - 1.5 and not (abs(y[: 23 * RATE]) > 1e-6).any()
    y = rtsep.separate(soxr.resample(x, RATE, 48000), 48000).sources
    narrow = np.array([soxr.resample(image, RATE, 48000) for image in images])
    assert scenes.gain_db(narrow, y, 48000) > clean - 1.5


def test_suppress_lowers_what_is_left_of_the_other_talker():
    images = np.array([scenes.image(0, 50, 8, spans=((0, 5),)), scenes.image(1, -10, 8)])
    rough = rtsep.separate(x := scenes.mix(images), RATE, "t-abcd").filters
    plain, masked = (rtsep.separate(x, RATE, filters=rough, frozen=True, suppress=on).sources for on in (False, True))
    assert masked[6 * RATE :, 0].std() < plain[6 * RATE :, 0].std() / 2 and scenes.gain_db(images, masked) > 3


def test_saved_filters_are_applied_frozen_and_otherwise_set_the_order_and_the_start():
    saved = talk()[2].filters
    x, images = scenes.two_talkers(1, seed=5)
    frozen = rtsep.separate(x, RATE, filters=saved, frozen=True)
    assert np.allclose(frozen.sources, saved.convolve(cleaned(x, RATE)), atol=1e-5) and frozen.filters is saved
    assert np.square(frozen.images - images).sum() < 0.1 * np.square(images).sum()
    swapped = rtsep.Filters(saved.taps[::-1], RATE, saved.lookahead, saved.demixing.swapped())
    assert scenes.gain_db(images[::-1], rtsep.separate(x, RATE, filters=swapped).sources) > gain(x, images) + 0.5


@pytest.mark.parametrize(("method", "options"), [("nlw-scng", {"iterations": 300}), ("t-abcd", {"lags": 12})])
def test_the_papers_methods_keep_the_same_order_and_level(method, options):
    x, images = scenes.two_talkers(4, 8000, t60=0)
    assert scenes.gain_db(images, rtsep.separate(x, 8000, method, **options).sources, 8000) > 5


@pytest.mark.parametrize(("method", "options"), [("nlw-scng", {"iterations": 300}), ("t-abcd", {})])
def test_the_papers_methods_keep_saved_filters_until_they_learn_better_ones(method, options):
    x, images = scenes.two_talkers(3, seed=5)
    good, elsewhere = talk()[2].filters, scenes.mix([scenes.image(k, a, 6, room=1) for k, a in enumerate((80, 15))])
    fresh, helped, misled = (
        scenes.gain_db(images, rtsep.separate(x, RATE, method, filters=filters, **options).sources)
        for filters in (None, good, rtsep.separate(elsewhere, RATE).filters)
    )
    assert helped > fresh + 5 and misled > fresh - 1


def test_three_sources_on_three_microphones():
    images = np.array([scenes.image(k, angle, 4, t60=0, microphones=3) for k, angle in enumerate((50, 0, -50))])
    result = rtsep.separate(scenes.mix(images), RATE, "t-abcd", sources=3)
    assert result.images.shape == images.shape and scenes.gain_db(images, result.sources) > 5
    assert result.delays_ms == sorted(result.delays_ms, reverse=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x[:, 0], "mono"),
        (lambda x: x[:, :1], "mono"),
        (lambda x: x.T, r"\(frames, channels\) .* not \(2, 160000\)"),
        (lambda x: x[:, [0, 0]], "same signal"),
        (lambda x: (x[:, [0, 0]] * [32767, 16000]).astype(np.int16), "same signal"),
        (lambda x: x * [1, 0], "channel 2 is silent"),
        (lambda x: x * 0 + 0.1, "silent"),
        (lambda x: x * np.nan, "silent"),
        (lambda x: x[:800], "too short"),
        (lambda x: x[:0], "too short"),
    ],
)
def test_what_cannot_be_separated_is_refused_with_its_cause(change, words):
    with pytest.raises(AudioError, match=words):
        rtsep.separate(change(talk()[0]), RATE)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "ica"}, "unknown method"),
        ({"sources": 3, "method": "nlw-scng"}, "two sources"),
        ({"method": "t-abcd", "sources": 3}, "more sources"),
        ({"lags": 5}, "no option"),
        ({"frozen": True}, "nothing to freeze"),
        ({"filters": "room.npz"}, "Filters.load"),
        ({"filters": rtsep.Filters(np.ones((2, 2, 1), np.float32), 8000, 0)}, "8000 Hz"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(OptionError, match=words):
        rtsep.separate(talk()[0], RATE, **options)
