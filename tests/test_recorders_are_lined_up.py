import numpy as np
import pytest
import scenes
import soxr
from commands import RATE, interview, refused, rtsep, talk, tracks, wav

from benchmarks.simulator.scene import draw
from rtsep.cli.microphones import open_microphones
from rtsep.offline.clocks import Clock


def recorded(channel, ppm=0, early_s=0.0, rate=RATE):
    """By another recorder, which started this much earlier and whose clock is this much faster."""
    samples, early = soxr.resample(channel, RATE, rate * (1 + ppm / 1e6)), round(early_s * rate)
    return np.concatenate([1e-4 * np.random.default_rng(1).standard_normal(max(early, 0)), samples[max(-early, 0) :]])


def stereo(first, second):
    return np.stack([first, np.pad(second, (0, len(first)))[: len(first)]], 1)


def clock_of(*paths):
    with open_microphones(paths, None, align=True) as microphones:
        return microphones.clocks[1]


@pytest.mark.parametrize("mixture", [lambda: talk(12)[0], lambda: interview()[0]], ids=["at once", "in turn"])
@pytest.mark.parametrize(("ppm", "early_s"), [(20, 0), (-100, 0.07), (400, -1.3), (0, 0.025), (-30, 3)])
def test_offset_and_drift_are_found_in_a_stereo_file(tmp_path, mixture, ppm, early_s):
    first, second = mixture().T
    clock = clock_of(wav(tmp_path / "a.wav", stereo(first, -recorded(second, ppm, early_s))))
    assert clock.drift * 1e6 == pytest.approx(ppm, abs=4) and clock.offset_s == pytest.approx(early_s, abs=0.001)


def one_after_the_other(seconds, angles, **room):
    edges = np.linspace(0, seconds, len(angles) + 1)
    return scenes.mix([scenes.image(k, a, seconds, spans=(edges[k : k + 2],), **room) for k, a in enumerate(angles)])


def walking(t60, seconds=6):
    angles, voice = np.arange(-40, 41, 5), scenes.voice(3, seconds)
    place = np.linspace(0, len(angles) - 1, len(voice))
    parts = (voice * np.maximum(1 - abs(place - k), 0) for k in range(len(angles)))
    return scenes.mix([scenes.convolve(part, scenes.response(a, t60=t60)) for part, a in zip(parts, angles)])


def call(delay_s, gain, back=0.0):
    turns = ((0, 4), (7, 10)), ((4, 7.5), (10, 12))
    sides = [scenes.image(k, 0, 12, spans=spans, t60=0)[:, 0] for k, spans in enumerate(turns)]
    echoes = [scenes.convolve(np.roll(side, round(delay_s * RATE)), scenes.response(20))[:, 0] for side in sides]
    return scenes.mix([stereo(*sides), stereo(back * echoes[1], gain * echoes[0])])


ONE_CLOCK = {
    "both at once": lambda: talk()[0],
    "an interview": lambda: interview()[0],
    "neighbours in turn": lambda: one_after_the_other(10, (20, -10), spacing=0.05),
    "neighbours in turn, with no echo": lambda: one_after_the_other(4, (20, -10), spacing=0.05, t60=0),
    "round the table": lambda: one_after_the_other(12, (45, 15, -15, -45), spacing=0.1),
    "microphones far apart": lambda: one_after_the_other(6, (80,), spacing=4),
    "a walker": lambda: walking(0.25),
    "a walker outdoors": lambda: walking(0),
    **{f"slow walker {k}": lambda k=k: draw(k, ("table", "wide")[k % 2], 1, walk=(1, 19)).mixture for k in range(6)},
    **{f"hosts {k}, heard off walls": lambda k=k: draw(k, "podcast", 1 + k % 2, t60=0.6).mixture for k in range(6)},
    "a walker and someone seated": lambda: draw(2, "table", 2, "turns", walk=(4, 14)).mixture,
    "lively people far apart": lambda: draw(3, "podcast", 2, "turns").mixture,
    "a call with an echo": lambda: call(0.12, 0.15),
    "a call with a loud, short echo": lambda: call(0.04, 0.5),
    "a call with a long echo": lambda: call(0.6, 0.1)[:, ::-1],
    "a call with an echo at both ends": lambda: call(0.12, 0.15, back=0.1),
    "much noise": lambda: scenes.mix(talk()[1], snr_db=0),
    "nothing in common": lambda: np.stack([scenes.voice(k, 50) for k in (0, 1)], 1),
    "nothing in common, briefly": lambda: np.stack([scenes.voice(k, 3) for k in (0, 1)], 1),
    "hum": lambda: np.sin(np.arange(6 * RATE)[:, None] * 100 * np.pi / RATE + [0, 1]),
}


@pytest.mark.parametrize("name", ONE_CLOCK)
def test_a_file_on_one_clock_is_left_exactly_as_it_is(tmp_path, name):
    mixture = ONE_CLOCK[name]().astype(np.float32)
    with open_microphones([wav(tmp_path / "a.wav", mixture)], None, align=True) as microphones:
        assert microphones.clocks[1] in (None, Clock()) and not microphones.warnings
        assert np.array_equal(np.concatenate([block for _, block in microphones.stretches()]), mixture)


def slipped(channel, *slips):
    """With so many milliseconds repeated, or dropped if negative, at each of these times."""
    for at_s, ms in sorted(slips, reverse=True):
        at = round(at_s * RATE)
        channel = np.concatenate([channel[:at], channel[at - round(ms * RATE / 1000) :]])
    return channel


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("slips", [[(9, -10)], [(4, 50)], [(6, 2), (14, -3)], [(12, -400)]], ids=str)
def test_a_recorder_that_drops_or_repeats_sound_is_lined_up_again(tmp_path, slips, joined):
    first, second = draw(4, "table", 2, "turns").mixture.T
    files = [first, slipped(second, *slips)] if joined else [stereo(first, slipped(second, *slips))]
    with open_microphones([wav(tmp_path / f"{k}.wav", x) for k, x in enumerate(files)], None, True) as microphones:
        mended = np.concatenate([block for _, block in microphones.stretches()])
        assert "slipped by" in microphones.warnings[0] and not microphones.corrected
    right = np.array([a == b for a, b in zip(second[::100], mended[::100, 1])])
    assert np.array_equal(mended[: len(first), 0], first) and right.mean() > 0.93


def test_slips_are_found_beside_drift_and_a_late_start_in_either_recorder(tmp_path):
    first, second = draw(5, "table", seconds=24).mixture.T
    other = recorded(slipped(second, (7, -20)), 80, 1.5)
    clock = clock_of(wav(tmp_path / "1.wav", slipped(first, (16, -5))), wav(tmp_path / "2.wav", other))
    assert clock.drift * 1e6 == pytest.approx(80, abs=8) and clock.offset_s == pytest.approx(1.5, abs=0.001)
    assert np.allclose(clock.slips, [(7, -0.02), (16, 0.005)], atol=[0.5, 1e-4])


@pytest.mark.parametrize("rig", ["table", "podcast"])
@pytest.mark.parametrize(("early_s", "slips"), [(-0.03, []), (-2, []), (2, []), (0, [(8, -10)])], ids=str)
def test_no_talker_is_exchanged(tmp_path, rig, early_s, slips):
    scene = draw(6, rig, 2, "turns", seconds=16, liveliness=0.5)
    first, second = scene.mixture.T
    paths = wav(tmp_path / "1.wav", first), wav(tmp_path / "2.wav", recorded(slipped(second, *slips), 0, early_s))
    rtsep("separate", *paths, "--join", "-o", tmp_path)
    sources = tracks(tmp_path)
    for span in (np.s_[2 * RATE : 8 * RATE], np.s_[9 * RATE : 15 * RATE]):
        talkers, outputs = (abs(x[span]).reshape(-1, RATE // 5, 2).mean(1).T for x in (scene.images[..., 0].T, sources))
        likeness = np.corrcoef(talkers, outputs)[:2, 2:]
        assert likeness.trace() > likeness[::-1].trace() + 1


def test_recorders_that_started_minutes_apart(tmp_path):
    first, second = talk(12)[0].T
    paths = wav(tmp_path / "1.wav", first), wav(tmp_path / "2.wav", recorded(second, 60, 150))
    assert clock_of(*paths).offset_s == pytest.approx(150, abs=0.001)
    assert clock_of(*paths[::-1]).offset_s == pytest.approx(-150 / (1 + 60e-6), abs=0.001)


@pytest.mark.parametrize("opening", [0, 1], ids=["silence", "a jingle in mono"])
@pytest.mark.parametrize("early_s", [0, 3])
def test_drift_is_found_after_an_opening_that_tells_nothing(tmp_path, opening, early_s):
    first, second = talk(40)[0].T
    jingle = opening * scenes.voice(7, 65)[:, None].repeat(2, 1)
    clock = clock_of(wav(tmp_path / "a.wav", np.concatenate([jingle, stereo(first, recorded(second, 40, early_s))])))
    assert clock.drift * 1e6 == pytest.approx(40, abs=0.5) and clock.offset_s == pytest.approx(early_s, abs=0.004)


def test_drift_costs_next_to_nothing_once_corrected(tmp_path):
    mixture, images = talk(12)
    drifting = wav(tmp_path / "drifting.wav", stereo(mixture[:, 0], recorded(mixture[:, 1], 100)))
    runs = {"clean": [wav(tmp_path / "clean.wav", mixture)], "corrected": [drifting], "left": [drifting, "--no-align"]}
    said = {name: rtsep("separate", *arguments, "-o", tmp_path / name).err for name, arguments in runs.items()}
    clean, corrected, left = (scenes.gain_db(images, tracks(tmp_path / name), end=11.9) for name in runs)
    assert corrected > max(min(clean - 2, 22), left + 3) and "ppm faster" in said["corrected"]
    assert len(tracks(tmp_path / "corrected")) == len(mixture)


def test_joined_files_of_unequal_rates_starts_and_lengths(tmp_path):
    mixture, images = talk(12)
    first = wav(tmp_path / "anna.wav", mixture[: 10 * RATE, 0])
    second = wav(tmp_path / "ben.wav", recorded(mixture[:, 1], -50, -2, rate=44100), 44100)
    done = rtsep("separate", first, second, "--join", "-o", tmp_path, "--spacing", 0.15, "--json")
    sources = tracks(tmp_path, "anna.source?.wav")
    assert abs(len(sources) - len(mixture)) < 0.001 * RATE
    assert scenes.gain_db(images[:, : len(sources)], sources[: len(mixture)], begin=2, end=10) > 4
    assert scenes.snr_db(mixture[: 2 * RATE - 9, :1], sources[: 2 * RATE - 9, 0]) > 30  # where only one was recording
    assert not sources[: 2 * RATE - 9, 1].any() and sources[11 * RATE :, 1].std() > scenes.LEVEL
    assert "ben.wav started 2.000 s after anna.wav" in done.err and "no angles" in done.err
    assert done.summary["files"][0]["sources"][0]["angle_deg"] is None
    assert refused(rtsep("separate", first, second, "--join", "-o", tmp_path, "--keep", "front"), "relative")


def test_joining_files_with_nothing_in_common_says_so(tmp_path):
    paths = [wav(tmp_path / f"{k}.wav", scenes.voice(k, 6)) for k in (0, 1)]
    assert "No sound of 0.wav was found in 1.wav" in rtsep("separate", *paths, "--join", "-o", tmp_path).err
