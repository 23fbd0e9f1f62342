import numpy as np
import pytest
import scenes
import soxr
from commands import RATE, interview, refused, rtsep, talk, tracks, wav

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
    assert clock.drift * 1e6 == pytest.approx(ppm, abs=1) and clock.offset_s == pytest.approx(early_s, abs=0.001)


def one_after_the_other(seconds, angles, **room):
    edges = np.linspace(0, seconds, len(angles) + 1)
    return scenes.mix([scenes.image(k, a, seconds, spans=(edges[k : k + 2],), **room) for k, a in enumerate(angles)])


def walking(t60, seconds=6):
    angles, voice = np.arange(-40, 41, 5), scenes.voice(3, seconds)
    place = np.linspace(0, len(angles) - 1, len(voice))
    parts = (voice * np.maximum(1 - abs(place - k), 0) for k in range(len(angles)))
    return scenes.mix([scenes.convolve(part, scenes.response(a, t60=t60)) for part, a in zip(parts, angles)])


ONE_CLOCK = {
    "both at once": lambda: talk()[0],
    "an interview": lambda: interview()[0],
    "neighbours in turn": lambda: one_after_the_other(10, (20, -10), spacing=0.05),
    "neighbours in turn, with no echo": lambda: one_after_the_other(4, (20, -10), spacing=0.05, t60=0),
    "round the table": lambda: one_after_the_other(12, (45, 15, -15, -45), spacing=0.1),
    "microphones far apart": lambda: one_after_the_other(6, (80,), spacing=4),
    "a walker": lambda: walking(0.25),
    "a walker outdoors": lambda: walking(0),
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


def test_recorders_that_started_minutes_apart(tmp_path):
    first, second = talk(12)[0].T
    paths = wav(tmp_path / "1.wav", first), wav(tmp_path / "2.wav", recorded(second, 60, 150))
    assert clock_of(*paths).offset_s == pytest.approx(150, abs=0.001)
    assert clock_of(*paths[::-1]).offset_s == pytest.approx(-150 / (1 + 60e-6), abs=0.001)


@pytest.mark.parametrize("opening", [0, 1], ids=["silence", "a jingle in mono"])
def test_drift_is_found_after_an_opening_that_tells_nothing(tmp_path, opening):
    first, second = np.tile(talk(12)[0], (8, 1)).T
    jingle = opening * np.tile(scenes.voice(7, 13), 5)[:, None].repeat(2, 1)
    clock = clock_of(wav(tmp_path / "a.wav", np.concatenate([jingle, stereo(first, recorded(second, 40))])))
    assert clock.drift * 1e6 == pytest.approx(40, abs=0.5)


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
    assert scenes.gain_db(images[:, : len(sources)], sources[: len(mixture)], begin=2, end=10) > 5
    assert scenes.snr_db(mixture[: 2 * RATE - 9, :1], sources[: 2 * RATE - 9, 0]) > 30  # where only one was recording
    assert not sources[: 2 * RATE - 9, 1].any() and sources[11 * RATE :, 1].std() > scenes.LEVEL
    assert "ben.wav started 2.000 s after anna.wav" in done.err and "no angles" in done.err
    assert done.summary["files"][0]["sources"][0]["angle_deg"] is None
    assert refused(rtsep("separate", first, second, "--join", "-o", tmp_path, "--keep", "front"), "relative")


def test_joining_files_with_nothing_in_common_says_so(tmp_path):
    paths = [wav(tmp_path / f"{k}.wav", scenes.voice(k, 6)) for k in (0, 1)]
    assert "No sound of 0.wav was found in 1.wav" in rtsep("separate", *paths, "--join", "-o", tmp_path).err
