"""`rtsep debleed`: each track comes back as it was, but for the other talkers."""

import struct
from functools import cache

import numpy as np
import pytest
import soundfile as sf
import soxr
from commands import refused, rtsep, wav
from streams import power_db

import rtsep as api
from benchmarks.simulator.scene import draw

RATE = 16000
TURNS = [[(1, 4), (10, 13)], [(4, 7), (13, 16)], [(7, 10), (16, 19)]]


@cache
def show(seed=0, hosts=3):
    return draw(seed, "podcast", hosts, TURNS[:hosts], seconds=20, t60=0.35, liveliness=0.5, snr_db=42)


def gain_db(drawn, m, y, span=slice(None)):
    own = drawn.images[m, span, m]
    return power_db(drawn.mixture[span, m] - own) - power_db(y[span] - own)


@pytest.mark.parametrize(("seed", "hosts"), [(0, 3), (1, 3), (2, 2)])
def test_the_bleed_goes_and_the_room_tone_stays(seed, hosts):
    drawn = show(seed, hosts)
    y, noise = api.debleed(drawn.mixture, RATE), drawn.mixture - drawn.images.sum(0)
    for m in range(hosts):
        begin, end = TURNS[(m + 1) % hosts][1]
        levels = [power_db(part) for part in y[(begin + 1) * RATE : end * RATE, m].reshape(-1, RATE // 4)]
        assert gain_db(drawn, m, y[:, m]) > 6
        assert min(levels) > power_db(noise[:, m]) - 4 and np.median(levels) < power_db(noise[:, m]) + 5


def test_the_amount_limits_it():
    x, listening = show().mixture, slice(14 * RATE, 16 * RATE)
    assert power_db(x[listening, 0]) - power_db(api.debleed(x, RATE, 6)[listening, 0]) == pytest.approx(6, abs=0.7)
    assert np.array_equal(api.debleed(x, RATE, 0), x)


@pytest.mark.parametrize("hosts", [2, 3])
def test_a_listeners_only_remark_stays(hosts):
    talk = [[(8, 8.3)], [(0, 12)], [(12, 16)]][:hosts]
    drawn = draw(3, "podcast", hosts, talk, seconds=16, t60=0.35, snr_db=42, gains_db=[-6, 0, 0])
    remark = drawn.images[0, :, 0]
    assert api.debleed(drawn.mixture, RATE)[:, 0] @ remark > 0.8 * remark @ remark


def test_every_byte_but_the_samples_stays(tmp_path):
    names, bext = ["a.wav", "b.aiff", "c.flac"], struct.pack("<4sI", b"bext", 602) + bytes(range(86)) * 7
    for name, samples, subtype in zip(names, show().mixture.T, ["PCM_24", "PCM_16", "PCM_24"]):
        with sf.SoundFile(tmp_path / name, "w", RATE, 1, subtype) as file:
            file.title = "take 7"
            file.write(samples)
    plain = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(
        b"RIFF" + struct.pack("<I", len(plain) - 8 + len(bext)) + b"WAVE" + bext + plain[12:]
    )
    assert rtsep("debleed", *(tmp_path / name for name in names), "-o", tmp_path / "out").status == 0
    for m, name in enumerate(names):
        with sf.SoundFile(tmp_path / name) as old, sf.SoundFile(tmp_path / "out" / name) as new:
            assert (new.format, new.subtype, new.frames, new.title) == (old.format, old.subtype, old.frames, "take 7")
            assert gain_db(show(), m, new.read()) > 6
    old, new = ((folder / "a.wav").read_bytes() for folder in (tmp_path, tmp_path / "out"))
    assert len(new) == len(old) and new[: old.index(b"data") + 8] == old[: old.index(b"data") + 8]


def test_separate_recorders_keep_their_own_timelines(tmp_path):
    drawn, late, fast = show(), round(0.7 * RATE), 24000 * (1 + 150e-6)
    first, second, third = drawn.mixture.T
    paths = [
        wav(tmp_path / "first.wav", np.c_[first, first]),
        wav(tmp_path / "late.wav", second[late:-late]),
        wav(tmp_path / "fast.wav", soxr.resample(np.pad(third, (late, 0)), RATE, fast), 24000),
    ]
    assert rtsep("debleed", *paths, "-o", tmp_path / "out").status == 0
    results = [sf.read(tmp_path / "out" / path.name)[0] for path in paths]
    assert [y.shape for y in results] == [sf.read(path)[0].shape for path in paths]
    back = results[0][:, 1], np.pad(results[1], late), soxr.resample(results[2], fast, RATE)[late:]
    assert min(gain_db(drawn, m, y, slice(RATE, 19 * RATE)) for m, y in enumerate(back)) > 5


def test_one_file_with_all_the_microphones(tmp_path):
    rtsep("debleed", wav(tmp_path / "all.wav", show().mixture), "-o", tmp_path / "out")
    np.testing.assert_allclose(sf.read(tmp_path / "out/all.wav")[0], api.debleed(show().mixture, RATE), atol=1e-5)


def test_a_lossy_file_is_not_coded_again(tmp_path):
    sf.write(tmp_path / "both.ogg", show(2, 2).mixture[: 8 * RATE], RATE)
    assert "now WAV" in rtsep("debleed", tmp_path / "both.ogg", "-o", tmp_path).err
    assert sf.info(tmp_path / "both.wav").frames == 8 * RATE


def test_refusals_leave_nothing(tmp_path):
    paths = [wav(tmp_path / folder / "a.wav", samples) for folder, samples in zip("xy", show().mixture.T)]
    other, before = wav(tmp_path / "x/b.wav", show().mixture[:, 2]), paths[0].read_bytes()
    assert refused(rtsep("debleed", paths[0], other, "-o", tmp_path / "x", "--overwrite"), "is an input")
    assert refused(rtsep("debleed", *paths, "-o", tmp_path / "out"), "one name")
    assert refused(rtsep("debleed", paths[0], "-o", tmp_path / "out"), "one for each talker")
    assert paths[0].read_bytes() == before and not list((tmp_path / "out").iterdir())
