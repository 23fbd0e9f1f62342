import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import scenes
import soundfile as sf
from commands import PROGRAM, RATE, interview, talk, wav
from needs import need

import rtsep
from rtsep.files.raw import RawWriter, read_raw
from rtsep.streaming.separator import lined_up

STREAM = [*PROGRAM, "stream", "--samplerate", str(RATE)]


def test_output_comes_at_once_and_is_the_live_engines(tmp_path):
    x, separator, filters = talk(4)[0], rtsep.Separator(RATE), tmp_path / "f.npz"
    data, held = x.tobytes(), 8 * separator.latency
    command = [*STREAM, "--encoding", "f32le", "--json", "--quiet", "--save-filters", filters]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        got = b""
        for start in range(0, len(data), 1001):  # frames arrive cut in two
            process.stdin.write(data[start : start + 1001])
            process.stdin.flush()
            got += process.stdout.read(min(start + 1001, len(data)) // 8 * 8 - held - len(got))  # hangs if held back
        process.stdin.close()
        got, summary = got + process.stdout.read(), json.loads(process.stderr.read())
    assert len(got) == len(data) and (summary["frames"], summary["latency_ms"]) == (len(x), 4)
    assert scenes.snr_db(separator.process(x).reshape(-1, 1)[held // 4 :], np.frombuffer(got[:-held], np.float32)) > 50
    assert rtsep.Filters.load(filters).samplerate == RATE


@pytest.mark.parametrize("frames", [0, 1, 63, 64, 65, 500])
def test_as_many_frames_come_out_as_went_in(frames):
    blocks = np.array_split(talk(2)[0][:frames], 7)
    assert sum(map(len, lined_up(blocks, rtsep.Separator(RATE)))) == frames


def test_microphones_are_picked_from_a_wider_stream():
    x, command = scenes.hosts(), [*STREAM, "--encoding", "f32le", "--inputs", "4", "--channels", "2,3,4"]
    raw = subprocess.run(command, input=np.pad(x, ((0, 0), (1, 0))).tobytes(), capture_output=True, check=True).stdout
    expected = lined_up([x], rtsep.Separator(RATE, microphones=3, sources=3))
    np.testing.assert_allclose(np.frombuffer(raw, np.float32).reshape(-1, 3), np.vstack(list(expected)), atol=1e-5)


def test_keep_and_events(tmp_path):
    (mixture, images), events = interview(), tmp_path / "events"
    command = [*STREAM, "--keep", "right", "--events", events, "--spacing", "0.15"]
    raw = subprocess.run(command, input=(mixture * 2**15).astype("<i2").tobytes(), capture_output=True, check=True)
    voice, late = np.frombuffer(raw.stdout, "<i2") / 2**15, slice(8 * RATE, None)
    assert len(voice) == len(mixture) and scenes.snr_db(images[1, late], voice[late]) > 6
    assert voice[3 * RATE : 5 * RATE].std() < 0.3 * mixture[3 * RATE : 5 * RATE].std()
    turns = [event for event in map(json.loads, events.read_text().splitlines()) if event["event"] != "state"]
    assert {event["source"] for event in turns if 2 < event["time"] < 5.9} == {1}
    assert (turns[-1]["event"], turns[-1]["source"]) == ("stop", 2)
    assert turns[-1]["time"] == pytest.approx(11.3, abs=0.6) and turns[-1]["angle_deg"] == pytest.approx(-10, abs=10)


@pytest.mark.parametrize("end", ["reader leaves", *["interrupted"] * (os.name == "posix")])
def test_it_ends_quietly_and_saves_its_filters(tmp_path, end):
    (tmp_path / "raw").write_bytes((talk(12)[0] * 2**15).astype("<i2").tobytes())
    command = [*STREAM, "-q", "--save-filters", tmp_path / "f.npz"]
    with (tmp_path / "raw").open() as raw, subprocess.Popen(command, stdin=raw, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.read(4 * 4 * RATE)
        process.stdout.close() if end == "reader leaves" else process.send_signal(signal.SIGTERM)
        assert process.stderr.read() == b"" and process.wait() == 0
    assert rtsep.Filters.load(tmp_path / "f.npz").separating


@pytest.mark.parametrize("encoding", ["s16le", "s32le"])
def test_integers_neither_wrap_nor_clip(tmp_path, encoding):
    tone = np.sin(np.arange(RATE) * 0.2)[:, None] * [1, 0.25]
    with (tmp_path / "raw").open("wb+", buffering=0) as file:
        RawWriter(file.fileno(), encoding, RATE).write(np.concatenate([0.5 * tone, 3 * tone]))
        file.seek(0)
        written = np.concatenate(list(read_raw(file.fileno(), encoding, 999)))
    quiet, loud = np.split(written / np.iinfo(written.dtype).max, 2)
    assert np.allclose(quiet, 0.5 * tone, atol=1e-4) and np.allclose(loud[20:], tone[20:], atol=0.01)


def test_a_file_is_not_taken_for_raw_samples(tmp_path):
    with wav(tmp_path / "a.wav", talk(2)[0]).open() as file, pytest.raises(rtsep.RtsepError, match="header"):
        next(read_raw(file.fileno(), "f32le", 800))


def test_the_manuals_denoiser_removes_noise_that_separation_leaves(tmp_path):
    need("ffmpeg")
    manual = (Path(__file__).parent.parent / "docs" / "files.md").read_text("utf-8")
    (example,) = (block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "afftdn" in block)
    images = np.array([scenes.image(k, angle, 12, spans=((0, 9), (11, 12))) for k, angle in enumerate((40, -35))])
    mixture = scenes.mix(images) + 0.1 * scenes.LEVEL * scenes.diffuse(0, 12 * RATE)
    wav(tmp_path / "cafe.wav", mixture)
    script = f'set -o pipefail; rtsep() {{ {shlex.join(PROGRAM)} "$@"; }}\n{example}'
    subprocess.run([need("bash"), "-c", script], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    (voice, rate), speech, pause = (
        sf.read(tmp_path / "voice.wav"),
        slice(6 * RATE, 9 * RATE),
        slice(10 * RATE, 11 * RATE),
    )
    separated = rtsep.Separator(RATE).process(mixture)[:, 0]
    assert rate == RATE and abs(len(voice) - len(mixture)) < 0.1 * RATE
    assert voice[speech].std() == pytest.approx(images[0, speech].std(), rel=0.3)
    assert voice[pause].std() < 0.5 * separated[pause].std()
