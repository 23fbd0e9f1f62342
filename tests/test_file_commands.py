import json
import os
import subprocess

import numpy as np
import pytest
import scenes
import soundfile as sf
import soxr
from commands import RATE, interview, refused, rtsep, talk, tracks, wav
from needs import need

import rtsep as library
from rtsep.dsp.samples import cleaned

X = talk(2)[0]


def test_sources_are_written_at_the_rate_length_and_timing_of_the_input(tmp_path):
    mixture, images = scenes.two_talkers(5, 22050)
    path = wav(tmp_path / "a b.wav", np.hstack([0 * mixture, mixture]), 22050, "PCM_24")
    (summary,) = rtsep("separate", path, "--channels", "3,4", "-o", tmp_path, "--json").summary["files"]
    assert summary["outputs"] == [str(tmp_path / f"a b.source{k}.wav") for k in (1, 2)]
    assert {(sf.info(p).samplerate, sf.info(p).frames) for p in summary["outputs"]} == {(22050, len(mixture))}
    assert scenes.gain_db(images, tracks(tmp_path), 22050) > 6


def test_streaming_is_the_live_engine_without_its_delay(tmp_path):
    rtsep("separate", wav(tmp_path / "a.wav", X), "--streaming", "-o", tmp_path)
    separator = library.Separator(RATE)
    live = separator.process(X)[separator.latency :]
    assert len(tracks(tmp_path)) == len(X) and np.allclose(tracks(tmp_path)[: len(live)], live, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--suppress", {"suppress": True}),
        ("--method t-abcd --weighting binary --lags 8", {"method": "t-abcd", "weighting": "binary", "lags": 8}),
        ("--method nlw-scng --iterations 20 --sigma2 0.2", {"method": "nlw-scng", "iterations": 20, "sigma2": 0.2}),
    ],
)
def test_options_reach_the_method(tmp_path, options, keywords):
    rtsep("separate", wav(tmp_path / "a.wav", X), "-o", tmp_path, *options.split())
    assert np.allclose(tracks(tmp_path), library.separate(X, RATE, **keywords).sources, atol=1e-5)
    assert not np.allclose(tracks(tmp_path), library.separate(X, RATE).sources, atol=1e-5)


def test_t_abcd_takes_every_channel(tmp_path):
    mixture = scenes.mix([scenes.image(k, angle, 3, microphones=3, t60=0) for k, angle in enumerate((50, 0, -50))])
    rtsep("separate", wav(tmp_path / "a.wav", mixture), "--method", "t-abcd", "--sources", 3, "-o", tmp_path)
    assert np.allclose(tracks(tmp_path), library.separate(mixture, RATE, "t-abcd", sources=3).sources, atol=1e-5)


def test_dereverb_writes_every_channel(tmp_path):
    x = scenes.mix([scenes.image(0, 30, 2, microphones=3, t60=0.6)])
    for method, options in (("wpe", {"length_ms": 80}), ("subtraction", {"gamma": 1.0})):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        assert (
            rtsep("dereverb", wav(tmp_path / "a.wav", x), "-o", tmp_path / method, "--method", method, *flags).status
            == 0
        )
        written, rate = sf.read(tmp_path / method / "a.dereverb.wav")
        assert rate == RATE and np.allclose(written, library.dereverb(x, RATE, method, **options), atol=1e-5)


@pytest.mark.parametrize("method", [[], ["subtraction"]])
def test_separating_with_dereverb_leaves_less_of_the_room(tmp_path, method):
    images = [scenes.image(k, a, 8, t60=0.8, spans=((0, 3), (4, 7))) for k, a in enumerate((40, -35))]
    path = wav(tmp_path / "a.wav", scenes.mix(images))
    rtsep("separate", path, "-o", tmp_path / "wet")
    assert rtsep("separate", "--dereverb", *method, path, "-o", tmp_path / "dry").status == 0
    wet, dry = (tracks(tmp_path / name) for name in ("wet", "dry"))
    tail = slice(round(3.1 * RATE), round(3.5 * RATE))
    assert dry[tail].std() / dry.std() < 0.85 * wet[tail].std() / wet.std()


@pytest.mark.parametrize("engine", [[], ["--streaming"]])
def test_saved_filters_separate_a_clip_too_short_to_learn_from(tmp_path, engine):
    (mixture, _), filters = talk(12), tmp_path / "rig.npz"
    rtsep("separate", wav(tmp_path / "long.wav", mixture), "-o", tmp_path / "long", "--save-filters", filters)
    clip, images = scenes.two_talkers(0.8, seed=3)
    rtsep("separate", wav(tmp_path / "a.wav", clip), "-o", tmp_path, "--filters", filters, "--freeze", *engine)
    assert scenes.gain_db(images, tracks(tmp_path)) > 8


@pytest.mark.parametrize("engine", [[], ["--streaming"]])
def test_filters_of_another_rate_are_converted_or_refused(tmp_path, engine):
    library.separate(talk()[0], RATE).filters.save(filters := tmp_path / "rig.npz")
    path = wav(tmp_path / "a.wav", soxr.resample(talk()[0], RATE, 2 * RATE), 2 * RATE)
    done = rtsep("separate", path, "-o", tmp_path, "--filters", filters, "--freeze", *engine)
    assert refused(done, "16000", "32000") or scenes.gain_db(talk()[1], tracks(tmp_path)[::2]) > 8


@pytest.mark.parametrize(("keep", "source"), [("left", 0), ("right", 1), ("nearest", 0), ("front", 1)])
def test_keep_writes_one_voice(tmp_path, keep, source):
    mixture, images = interview()
    rtsep("separate", wav(tmp_path / "a.wav", mixture), "--keep", keep, "-o", tmp_path / "out")
    (path,) = (tmp_path / "out").iterdir()
    assert path.name == f"a.{keep}.wav" and scenes.snr_db(images[source], sf.read(path)[0]) > 8


def test_events_tell_who_spoke_when_and_from_where(tmp_path):
    path, lines, rttm = wav(tmp_path / "an interview.wav", interview()[0]), tmp_path / "e.jsonl", tmp_path / "e.rttm"
    for events in (lines, rttm):
        rtsep("separate", path, "-o", tmp_path, "--events", events, "--spacing", 0.15, "--overwrite")
    events = list(map(json.loads, lines.read_text().splitlines()))
    fields = [line.split(" ") for line in rttm.read_text().splitlines()]
    assert {(len(f), f[0], f[1]) for f in fields} == {(10, "SPEAKER", "an_interview")} and len(events) == 2 * len(
        fields
    )
    for source, (start, end, angle) in enumerate([(0, 5, 50), (6, 11, -10)], 1):
        own = [event for event in events if event["source"] == source]
        assert [event["event"] for event in own] == ["start", "stop"] * (len(own) // 2)
        assert (own[0]["time"], own[-1]["time"]) == pytest.approx((start, end), abs=0.6)
        assert own[0]["angle_deg"] == pytest.approx(angle, abs=8)
        assert sum(float(f[4]) for f in fields if f[7] == f"source{source}") == pytest.approx(5, abs=1.2)


@pytest.mark.parametrize("engine", [[], ["--streaming"]])
@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (X[:, 0], ["mono", "--join"]),
        (X[:, [0, 0]], ["same"]),
        (X * [1, 0], ["channel 2", "silent"]),
        (X * 0, ["silent"]),
        (X[:800], ["short"]),
        (X[:0], ["short"]),
        (np.random.default_rng(0).standard_normal((RATE, 9)), ["9 channels", "--channels"]),
        (np.zeros((9, 100)), ["100 channels"]),
    ],
)
def test_audio_that_cannot_be_separated_is_refused_for_its_cause(tmp_path, samples, words, engine):
    done = rtsep("separate", wav(tmp_path / "a.wav", samples), "-o", tmp_path / "out", *engine)
    assert refused(done, "a.wav", *words) and not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("command", ["separate", "dereverb"])
def test_what_is_no_recording_is_refused_for_its_cause(tmp_path, command):
    (tmp_path / "empty").touch()
    (tmp_path / "text.wav").write_text("minutes of the meeting\n" * 50)
    wav(tmp_path / "slow.wav", X, 100)
    cases = {
        "missing": "does not exist",
        "empty": "is empty",
        "text.wav": "not audio",
        ".": "folder",
        "slow.wav": "100 Hz",
    }
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        cases["pipe"] = "rtsep stream"
    for name, cause in cases.items():
        assert refused(rtsep(command, tmp_path / name, "-o", tmp_path), cause), name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--channels 0,1", "from 1 up"),
        ("--channels 1,1", "different"),
        ("--spacing nan", "from 0.005 to 5"),
        ("--jobs 1e9", "whole number"),
        ("--method t-abcd --lags 100000", "from 1 to"),
        ("--method t-abcd --sources 3", "as many microphones"),
        ("--method t-abcd --streaming", "whole file"),
        ("--sources 3 --method nlw-scng", "default method"),
        ("--gamma 1", "subtraction"),
        ("--dereverb best", "wpe or subtraction"),
        ("--freeze", "--filters"),
        ("--filters a.wav", "damaged"),
        ("--join", "each microphone"),
        ("a.wav --join", "must be mono"),
        ("--events nowhere/e", "does not exist"),
        ("b.wav --save-filters f", "only one"),
        ("-o a.wav", "not a directory"),
    ],
)
def test_options_that_make_no_sense_are_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    path = wav(tmp_path / "a.wav", X)
    assert refused(rtsep("separate", "a.wav", *options.split()), cause) and list(tmp_path.iterdir()) == [path]


def test_frozen_filters_say_how_many_sources_there_are(tmp_path):
    x, taps = np.random.default_rng(0).uniform(-0.1, 0.1, (RATE, 3)), np.eye(3, dtype=np.float32)[[2, 0, 1], :, None]
    library.Filters(taps, RATE, 0).save(rig := tmp_path / "rig.npz")
    command = "separate", wav(tmp_path / "a.wav", x), "-o", tmp_path, "--filters", rig, "--freeze"
    assert refused(rtsep(*command, "--sources", 2), "make 3 sources")
    assert refused(rtsep(*command, "--channels", "1,2"), "filters are for 3")
    assert rtsep(*command).status == 0
    assert np.allclose(tracks(tmp_path), cleaned(x.astype(np.float32), RATE)[:, [2, 0, 1]], atol=1e-5)


def test_a_message_names_a_channel_as_it_was_picked(tmp_path):
    board = wav(tmp_path / "board.wav", np.pad(X, ((0, 0), (0, 4))))
    assert refused(rtsep("separate", board, "--channels", "1,6", "-o", tmp_path), "channel 6 is silent")
    dead, alive = wav(tmp_path / "dead.wav", 0 * X[:, 0]), wav(tmp_path / "alive.wav", X[:, 0])
    assert refused(rtsep("separate", alive, dead, "--join", "-o", tmp_path), "dead.wav is silent")


@pytest.mark.parametrize(("name", "bits"), [("a.mp3", "128k"), ("a.m4a", "192k"), ("a.opus", "96k"), ("a.ogg", "96k")])
def test_mono_that_a_codec_made_slightly_stereo_is_named(tmp_path, name, bits):
    for x, is_mono in ((X[:, :1] * [1, 0.5], True), (scenes.two_talkers(2, spacing=0.04)[0], False)):
        encode = [need("ffmpeg"), "-v", "error", "-y", "-i", wav(tmp_path / "a.wav", x), "-ar", "48000", "-b:a", bits]
        subprocess.run([*encode, tmp_path / name], check=True)
        assert ("same signal" in rtsep("separate", tmp_path / name, "-o", tmp_path, "--overwrite").err) == is_mono
