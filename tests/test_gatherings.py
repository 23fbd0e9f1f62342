"""More than two microphones or talkers: hosts, arrays and tables, live and on files."""

from functools import cache

import numpy as np
import pytest
import scenes
import soundfile as sf
from commands import refused, rtsep, tracks, wav
from scipy.optimize import linear_sum_assignment
from streams import power_db, stream

import rtsep as api
from benchmarks.simulator.rigs import Rig, heading
from benchmarks.simulator.scene import draw
from benchmarks.simulator.variety import noise_gate
from rtsep.dsp.baselines import baselines_of
from rtsep.dsp.geometry import geometry_of
from rtsep.dsp.matrices import adjoint, product, solved
from rtsep.nlw_scng.bandwise import array, recurrence

RATE = 16000
TURNS = [[(0, 3), (9, 12)], [(3, 6), (12, 15)], [(6, 9), (15, 18)]]
RING = 0.035 * heading(np.arange(4) * 90)[:, :2]


@cache
def scene(rig, seed=0, talkers=3, turns=True, snr_db=35):
    talk = TURNS[:talkers] if turns else "at once"
    return draw(seed, rig, talkers, talk, seconds=18, t60=0.3, liveliness=1, snr_db=snr_db)


def live(x, sources):
    return stream(x, microphones=x.shape[1], sources=sources)[0]


def file(x, sources):
    return api.separate(x, RATE, sources=sources).sources


def gains_db(drawn, y, begin_s=9):
    """Each talker's over their best microphone, and the output that has them."""
    span = slice(begin_s * RATE, None)
    after = np.array([[scenes.snr_db(image[span], output) for output in y[span].T] for image in drawn.images])
    before = [
        max(scenes.snr_db(each[span, [m]], x) for m, x in enumerate(drawn.mixture[span].T)) for each in drawn.images
    ]
    talkers, outputs = linear_sum_assignment(after, maximize=True)
    return after[talkers, outputs] - before, outputs.tolist()


def random_matrices(rng, *shape):
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


@pytest.mark.parametrize("size", [2, 3, 8])
def test_small_matrices_are_solved_as_numpy_does(size):
    rng = np.random.default_rng(size)
    roots, b = random_matrices(rng, size, 3 * size, 50), random_matrices(rng, size, 2, 50)
    a = product(roots, adjoint(roots))
    np.testing.assert_allclose(a, np.einsum("ikf,jkf->ijf", roots, roots.conj()), atol=1e-4)
    expected = np.linalg.solve(a.transpose(2, 0, 1), b.transpose(2, 0, 1))
    np.testing.assert_allclose(solved(a, b), expected.transpose(1, 2, 0), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_path_for_a_pair_is_the_general_recurrence(seed):
    rng = np.random.default_rng(seed)
    spectra, rows = random_matrices(rng, 2, 32, 40), random_matrices(rng, 2, 2, 32)
    weights, run = (
        rng.random((2, 8, 40), np.float32),
        array.Run(array.as_frames(spectra), np.ones(40, np.float32), 4, 0),
    )
    first, second = spectra * run.gains[:, None, None]
    cross = first * second.conj()
    terms = np.stack([abs(first) ** 2, abs(second) ** 2, cross.real, cross.imag], axis=1)
    np.testing.assert_allclose(run.powers(list(rows[:, None])), recurrence.band_powers(rows, terms, 4), rtol=1e-3)
    general = array.descended(rows, run.covariances(weights), run.covariance)
    recurrence.descend(rows, recurrence.weigh(terms, weights, 4), terms.sum(2), 1.0, 1)
    # The fast path moves the second row after the first, and leaves each one's phase open.
    np.testing.assert_allclose(rows[0] * rows[0, 0].conj(), general[0] * general[0, 0].conj(), atol=5e-3)


@pytest.mark.parametrize("separate", [live, file])
@pytest.mark.parametrize("seed", range(2))
def test_each_host_is_on_the_output_of_their_microphone(separate, seed):
    gains, outputs = gains_db(show := scene("podcast", seed), separate(show.mixture, 3))
    assert outputs == [0, 1, 2] and gains.min() > 6


@pytest.mark.parametrize("separate", [live, file])
@pytest.mark.parametrize(("seed", "rig", "turns"), [(0, "ring4", True), (1, "ring4", False), (2, "ring6", False)])
def test_an_array_parts_three_talkers(separate, seed, rig, turns):
    drawn = scene(rig, seed, turns=turns)
    assert gains_db(drawn, separate(drawn.mixture, 3))[0].min() > (10 if turns else 5)


@pytest.mark.parametrize(("seed", "rig", "margin_db"), [(0, "ring4", -0.7), (1, "ring4", -0.7), (2, "ring8", 0.5)])
def test_an_array_in_noise_matches_its_best_pair_and_a_larger_one_beats_it(seed, rig, margin_db):
    x = (drawn := scene(rig, seed, 2, False, 10)).mixture
    pairs = [file(x[:, pair], 2) for pair in baselines_of(x.shape[1])]
    every, *others = (gains_db(drawn, y)[0].mean() for y in (file(x, 2), *pairs))
    assert every > max(others) + margin_db


@pytest.mark.parametrize(("seed", "rig"), [(0, "table"), (1, "wide")])
def test_three_talkers_on_a_pair_get_a_track_and_turns_each(seed, rig):
    result = api.separate((drawn := scene(rig, seed)).mixture, RATE, sources=3)
    gains, outputs = gains_db(drawn, result.sources, 0)
    assert outputs == [0, 1, 2] and gains.min() > 10
    for spans, turns in zip(result.activity, TURNS):
        assert sum(min(b, end) - max(a, begin) for a, b in spans for begin, end in turns if a < end and b > begin) > 4
        assert sum(b - a for a, b in spans) < 7.5


@pytest.mark.parametrize("talkers", [1, 2, 3])
def test_an_array_counts_its_talkers(talkers):
    result = api.separate(scene("ring4", talkers, talkers).mixture, RATE)
    assert result.sources.shape[1] == len(result.images) == len(result.filters.taps) == talkers


def test_a_talker_who_comes_late_gets_a_track_from_the_start(tmp_path):
    talk = [[(0, 3), (6, 40), (56, 60)], [(3, 6), (40, 48)], [(50, 56)]]
    x = draw(0, "ring4", 3, talk, seconds=60, t60=0.3, liveliness=0).mixture
    done = rtsep("separate", wav(tmp_path / "a.wav", x), "-o", tmp_path / "out", "--json", "--report")
    y = tracks(tmp_path / "out")
    assert y.shape == (len(x), 3) and len(done.summary["files"][0]["sources"]) == 3
    assert y[51 * RATE : 55 * RATE].std(0).argmax() == 2 and not y[: 25 * RATE, 2].any()
    np.testing.assert_allclose(api.separate(x, RATE).sources, y, atol=1e-5)


def test_channels_that_are_no_microphones_are_left_out(tmp_path):
    ring = scene("ring4", 0, 2).mixture
    beam, hiss = np.roll(ring.mean(1, keepdims=True), 160), 1e-4 * np.random.default_rng(0).standard_normal(len(ring))
    board = np.c_[beam * noise_gate(beam, 0.1, 0.2), ring, 0 * beam, ring[:, 1] / 2, hiss]
    result = api.separate(board, RATE)
    assert result.channels == (1, 2, 3, 4) and np.array_equal(result.sources, api.separate(ring, RATE).sources)
    said = rtsep("separate", wav(tmp_path / "board.wav", board), "-o", tmp_path).err
    for words in "1 is processed", "6 is silent", "7 is a copy of channel 3", "8 is silent":
        assert f"channel {words}" in said and any(words in warning for warning in result.warnings)
    np.testing.assert_allclose(tracks(tmp_path), result.sources, atol=1e-5)


def test_a_host_who_only_listens_keeps_their_channel():
    show = scene("podcast")
    result = api.separate(show.mixture - show.images[1], RATE)
    assert result.channels == (0, 1, 2) and [bool(spans) for spans in result.activity] == [True, False, True]


@pytest.mark.parametrize("positions", [RING, Rig.row(0.05, 4).places[:, :2], [[0, 0], [0.1, 0], [0, 0.1]]])
def test_delays_give_back_their_angle(positions):
    first, second = np.array(positions)[baselines_of(len(positions)).T]
    for degrees in np.linspace(-80, 80, 5) * (2 if np.ptp(positions, axis=0).min() > 0.01 else 1):
        delays_ms = (first - second) @ heading(degrees)[:2] / 0.343
        assert geometry_of(len(positions), None, positions).angle_deg(delays_ms) == pytest.approx(degrees)


def test_positions_give_angles_all_around():
    x = scene("ring4").mixture
    _, statuses = stream(x, microphones=4, sources=3, positions=RING)
    heard, found = [each.angle_deg for each in statuses[-1].sources], api.separate(x, RATE, positions=RING).angles_deg
    assert np.allclose(sorted(heard), sorted(found), atol=10) and np.diff(sorted(found)).min() > 50


def test_an_arrays_saved_filters_start_a_stream_and_order_a_file(tmp_path):
    drawn = scene("ring4", 1, turns=False)
    first = api.separate(drawn.mixture, RATE, sources=3)
    first.filters.ordered([2, 0, 1]).save(tmp_path / "rig.npz")
    saved, order = api.Filters.load(tmp_path / "rig.npz"), [(k + 1) % 3 for k in gains_db(drawn, first.sources)[1]]
    assert gains_db(drawn, api.separate(drawn.mixture, RATE, filters=saved).sources)[1] == order
    early = type(drawn)("", RATE, drawn.images[:, : 2 * RATE], drawn.mixture[: 2 * RATE])
    gains, outputs = gains_db(early, stream(early.mixture, microphones=4, sources=3, filters=saved)[0], 0)
    assert outputs == order and gains.mean() > 4


def test_a_swap_moves_every_output_up():
    x, (plain, swapped) = scene("podcast").mixture, (api.Separator(RATE, microphones=3, sources=3) for _ in range(2))
    swapped.swap()
    assert np.array_equal(swapped.process(x)[RATE:], np.roll(plain.process(x)[RATE:], -1, 1))


def test_a_dead_microphone_does_not_stop_a_live_array():
    drawn = scene("ring6", 2, 2, False)
    y = live(drawn.mixture * np.array([0, 1, 1, 1, 1, 1], np.float32), 2)
    assert gains_db(drawn, y)[0].min() > 5 and power_db(y) < power_db(drawn.mixture)


def test_past_the_limits_is_refused(tmp_path):
    nine = np.random.default_rng(0).standard_normal((RATE, 9))
    assert refused(rtsep("separate", wav(tmp_path / "nine.wav", nine), "-o", tmp_path), "9 channels", "at most 8")
    assert refused(rtsep("separate", tmp_path / "nine.wav", "--sources", 7), "at most 6")
    for options in {"sources": 3}, {"microphones": 9}, {"microphones": 3, "method": "nlw-scng"}, {"positions": RING}:
        with pytest.raises(api.RtsepError):
            api.Separator(RATE, **options)


def test_24_bit_wav_is_written(tmp_path):
    rtsep("separate", wav(tmp_path / "a.wav", scene("table").mixture[: 2 * RATE]), "-o", tmp_path, "--format", "wav24")
    assert sf.info(tmp_path / "a.source1.wav").subtype == "PCM_24"
