"""Lively people in drawn rooms, live and on files. Every test runs on several rooms and pairs of voices."""

import numpy as np
import pytest
import scenes
from streams import power_db, stream

import rtsep
from benchmarks.simulator.scene import draw
from benchmarks.simulator.sounds import synthetic_music
from benchmarks.simulator.talk import gate
from benchmarks.simulator.variety import noise_gate

RATE = 16000
RIGS = ["laptop", "table", "xy", "wide"]
TURNS = [[(0, 3), (6, 9), (12, 15), (18, 21)], [(3, 6), (9, 12), (15, 18), (21, 24)]]


def live(x):
    return stream(x)[0]


def file(x):
    return rtsep.separate(x, RATE).sources


both_ways = pytest.mark.parametrize("separate", [live, file])


def outputs_of(y, spans):
    """The louder output in each span, once it has got under way."""
    return [int(y[round((begin + 1) * RATE) : round(end * RATE)].std(0).argmax()) for begin, end in spans]


def assert_kept_apart(y, talk):
    first, second = (set(outputs_of(y, spans)) for spans in talk)
    assert len(first) == len(second) == 1 and first != second


@both_ways
@pytest.mark.parametrize(("seed", "rig"), list(enumerate(RIGS)))
def test_a_lone_talker_who_walks_is_whole_on_one_output(separate, seed, rig):
    x = draw(seed, rig, 1, seconds=14, walk=(3, 11), t60=0.35, snr_db=35).mixture
    y = separate(x)[RATE:]
    assert max(scenes.snr_db(x[RATE:], output) for output in y.T) > 20 and np.ptp(list(map(power_db, y.T))) > 20


@both_ways
@pytest.mark.parametrize(("seed", "rig"), [*enumerate(RIGS), (4, "podcast")])
def test_lively_talkers_are_parted_in_turns_and_at_once(separate, seed, rig):
    spill = rig != "podcast"  # there, each microphone is nearly as clean as the noise allows
    for talk, least in (TURNS, 9), ("at once", 3):
        scene = draw(10 + seed, rig, 2, talk, seconds=15, liveliness=2.5, t60=0.35)
        y = separate(scene.mixture)
        assert max(scenes.gain_db(scene.images, each, begin=5) for each in (y, y[:, ::-1])) > least * spill


@both_ways
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "trouble", [{"walk": (9.5, 11.5)}, {"snr_db": 6}, {"gains_db": [0, -20], "snr_db": 45}, {"knocks": 6}], ids=str
)
def test_nobody_is_silenced_or_exchanged(separate, seed, trouble):
    scene = draw(20 + seed, "table", 2, TURNS, seconds=24, t60=0.35, **trouble)
    y = separate(scene.mixture)
    assert_kept_apart(y, TURNS)
    for image, spans in zip(scene.images, TURNS):
        for (begin, end), output in zip(spans, outputs_of(y, spans)):
            turn = slice((begin + 1) * RATE, end * RATE)
            assert power_db(y[turn, output]) > min(map(power_db, image[turn].T)) - 2


@both_ways
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("stereo", [False, True])
def test_opening_music_costs_nobody_their_output(separate, seed, stereo):
    rng = np.random.default_rng(seed)
    parts = np.transpose([synthetic_music(rng, 6, RATE) for _ in range(2)])
    music = parts @ ([[1, 0.3], [0.3, 1]] if stereo else np.ones((2, 2)))
    x = draw(30 + seed, "table", 2, TURNS, seconds=24, t60=0.35).mixture
    assert_kept_apart(separate(np.vstack([scenes.mix([0.05 * music / music.std()]), x]))[6 * RATE :], TURNS)


@pytest.mark.parametrize("seed", range(3))
def test_a_third_voice_exchanges_nobody_is_kept_and_is_told_of(seed):
    talk = [[(0, 3), (6, 9), (16, 19), (22, 25)], [(12, 16)], [(3, 6), (9, 12), (19, 22), (25, 28)]]
    scene = draw(40 + seed, "table", 3, talk, seconds=28, liveliness=1, t60=0.3)
    (y, statuses), result, visit = (
        stream(scene.mixture),
        rtsep.separate(scene.mixture, RATE),
        slice(12 * RATE, 16 * RATE),
    )
    for outputs, told in (y, statuses[-1].doubts), (result.sources, result.warnings):
        assert_kept_apart(outputs, talk[::2])
        assert power_db(outputs[visit].sum(1)) > power_db(scene.mixture[visit]) - 3
        assert len(told) == 1 and told[0].startswith("At 0:12 a third talker")


def shifted(x, offsets_ms):
    """With channel 2 late by each offset in turn, for an equal share of the time."""
    frames = np.arange(x.shape[-2])
    late = np.round(np.array(offsets_ms) * RATE / 1000).astype(int)[frames * len(offsets_ms) // len(frames)]
    return np.stack([x[..., 0], x[..., 1].take(frames - late, -1, mode="wrap")], -1)


@pytest.mark.parametrize(("seed", "rig"), [(0, "table"), (1, "wide"), (2, "laptop")])
@pytest.mark.parametrize("offsets_ms", [(10, 10), (-7, -7), (0, 6), (8, 4)], ids=str)
def test_an_offset_between_the_channels_is_waited_for_and_reported(seed, rig, offsets_ms):
    scene = draw(50 + seed, rig, 2, TURNS, seconds=24, liveliness=1, t60=0.3)
    y, statuses = stream(shifted(scene.mixture, offsets_ms))
    assert_kept_apart(y, [spans[1:2] + spans[3:] for spans in TURNS])
    assert statuses[-1].offset_ms == pytest.approx(offsets_ms[-1], abs=3)
    late, usual = slice(17 * RATE, None), stream(scene.mixture)
    scores = [
        rtsep.metrics.bss_eval(images[:, late], outputs[late], RATE, mixture=images.sum(0)[late]).sdr_gain.mean()
        for images, outputs in ((shifted(scene.images, offsets_ms), y), (scene.images, usual[0]))
    ]
    assert scores[0] > min(scores[1] - 3, 12) and usual[1][-1].offset_ms == 0


@pytest.mark.parametrize("seed", range(3))
def test_turns_hold_up_in_noise(seed):
    talk = [[(1, 4), (9, 12)], [(5, 8), (13, 16)]]
    scene = draw(60 + seed, "table", 2, talk, seconds=17, snr_db=5, t60=0.35)
    found = rtsep.separate(scene.mixture, RATE).activity
    wrong = [abs(gate(a, 1700, 100) - gate(b, 1700, 100)).sum() / 100 for a, b in zip(found, talk)]
    assert sum(wrong) < 0.2 * 12


@both_ways
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("hiss", [0, 1e-4])
def test_the_sides_of_a_call_come_out_clean_and_in_order(separate, seed, hiss):
    talk = [[(0, 4), (7.5, 12)], [(3.6, 8), (10, 11)]][:: 1 - 2 * seed]
    sides = np.transpose(
        [scenes.voice(2 * seed + k, 12) * gate(spans, 12 * RATE, RATE) for k, spans in enumerate(talk)]
    )
    sides *= 0.05 / sides.std()
    y = separate(sides + hiss * np.random.default_rng(0).standard_normal(sides.shape))
    assert min(scenes.snr_db(sides[:, [k]], y[:, k]) for k in range(2)) > 25
    assert rtsep.separate(sides, RATE).delays_ms == [0, 0]  # so `--keep left` goes by the channels


@pytest.mark.parametrize("seed", range(3))
def test_a_calls_echo_is_taken_out_and_gated_tracks_get_no_worse(seed):
    sides = np.transpose(
        [scenes.voice(2 * seed + k, 24) * gate(spans, 24 * RATE, RATE) for k, spans in enumerate(TURNS)]
    )
    echoed = sides + 0.15 * np.pad(sides[: -RATE // 8, :1], ((RATE // 8, 0), (1, 0)))
    y = file(scenes.mix([echoed * (0.05 / sides.std())]))
    assert scenes.snr_db(sides[:, 1:] * (0.05 / sides.std()), y[:, 1]) > 23
    scene = draw(80 + seed, "podcast", 2, "turns", seconds=16, liveliness=0.5, snr_db=45)
    gains = noise_gate(scene.mixture, 0.15, 0.2)
    x, own = scene.mixture * gains, np.einsum("knk->nk", scene.images) * gains
    before, after = (min(scenes.snr_db(own[:, [k]], y[:, k]) for k in range(2)) for y in (x, file(x)))
    assert after > before


@both_ways
@pytest.mark.parametrize(("seed", "angles"), list(enumerate([(10, -5), (70, 45), (-20, -35)])))
def test_still_talkers_who_sit_side_by_side_are_parted(separate, seed, angles):
    images = np.array([scenes.image(2 * seed + k, angle, 14, room=seed) for k, angle in enumerate(angles)])
    y = separate(scenes.mix(images))
    assert max(scenes.gain_db(images, each, begin=9) for each in (y, y[:, ::-1])) > 6


@both_ways
@pytest.mark.parametrize("seed", range(2))
def test_a_channels_gain_changes_only_that_channel(separate, seed):
    scene, gains = draw(70 + seed, "podcast", 2, TURNS, seconds=12, snr_db=45), np.array([1, 0.1], np.float32)
    own = np.einsum("knk->nk", scene.images)[5 * RATE :]
    usual, quiet = separate(scene.mixture)[5 * RATE :], separate(scene.mixture * gains)[5 * RATE :] / gains
    for k in range(2):
        assert scenes.snr_db(own[:, [k]], quiet[:, k]) > scenes.snr_db(own[:, [k]], usual[:, k]) - 2 > 10
