import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scenes
import soundfile as sf
from commands import PROGRAM, RATE, refused, rtsep, talk, tracks, wav

from rtsep.errors import FileError
from rtsep.files.events import as_text
from rtsep.files.outputs import Outputs, stems
from rtsep.files.tracks import Tracks
from rtsep.files.writer import AudioWriter, cannot_write
from rtsep.streaming.status import Turn

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def take(tmp_path):
    return wav(tmp_path / "take.wav", talk(2)[0])


def test_nothing_is_replaced_unasked(take, tmp_path):
    out = tmp_path / "out"
    earlier = wav(out / "take.source2.wav", np.zeros(9))
    assert refused(rtsep("separate", take, "-o", out), "take.source2.wav", "--overwrite")
    assert list(out.iterdir()) == [earlier] and sf.info(earlier).frames == 9
    assert rtsep("separate", take, "-o", out, "--overwrite").status == 0
    assert tracks(out).shape == (2 * RATE, 2) and len(list(out.iterdir())) == 2


def test_an_input_is_never_replaced(take, tmp_path):
    (tmp_path / "take.source1.wav").hardlink_to(take)
    before = take.read_bytes()
    for options in ([], ["--events", take], ["--save-filters", take]):
        assert refused(rtsep("separate", take, "-o", tmp_path, "--overwrite", *options), "is an input")
    assert take.read_bytes() == before


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    with pytest.raises(FileError, match="exists"), Outputs(overwrite=False) as outputs:
        outputs.write_text(tmp_path / "a", "result")
        outputs.write_text(tmp_path / "b", "result")
        (tmp_path / "b").write_text("by hand")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["by hand"]


def test_inputs_with_one_stem_get_names_of_their_own():
    assert stems([Path("a.wav"), Path("A.flac"), Path("b.wav")]) == ["a-wav", "A-flac", "b"]
    assert stems([Path("monday/t.wav"), Path("friday/t.wav")]) == ["monday-t", "friday-t"]
    rng = np.random.default_rng(0)
    for _ in range(200):
        parts = [rng.choice(each, 6) for each in (["x", "y", "y/x"], ["t", "T", "t-1", "x-t", "t-wav"], ["wav", "ogg"])]
        paths = list({Path(f"{folder}/{stem}.{suffix}") for folder, stem, suffix in zip(*parts)})
        assert len({name.lower() for name in stems(paths)}) == len(paths)


def test_one_bad_file_does_not_stop_a_batch(take, tmp_path):
    twin, out = wav(tmp_path / "more" / "take.wav", talk(2)[0][::-1]), tmp_path / "out"
    mono = wav(tmp_path / "mono.wav", talk(2)[0][:, 0])
    done = rtsep("separate", mono, take, twin, take, "-o", out, "--jobs", 2, "--json")
    assert done.status == 1 and len(done.summary["errors"]) == 1 and "1 of 3 files failed" in done.err
    assert [each["inputs"] for each in done.summary["files"]] == [[str(take)], [str(twin)]]
    assert sorted(map(str, out.iterdir())) == sorted(p for each in done.summary["files"] for p in each["outputs"])
    rtsep("separate", twin, "-o", tmp_path / "alone")
    assert np.allclose(tracks(out, "more-take.*"), tracks(tmp_path / "alone"), atol=1e-5)


@posix
@pytest.mark.parametrize(("stop", "jobs"), [("SIGINT", 1), ("SIGTERM", 2), ("SIGHUP", 1)])
def test_an_interrupted_command_leaves_nothing(tmp_path, stop, jobs):
    takes, out = [wav(tmp_path / f"{k}.wav", np.tile(talk()[0], (100, 1))) for k in range(2)], tmp_path / "out"
    command = [*PROGRAM, "separate", *takes, "-o", out, "--streaming", "--jobs", str(jobs)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(path.stat().st_size > 10_000 for path in out.glob("*")):
            time.sleep(0.02)
        assert all(path.name.endswith(".partial") for path in out.iterdir())  # all that SIGKILL would leave
        process.send_signal(signal.Signals[stop])
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and not list(out.iterdir())


@posix
def test_an_interrupted_batch_keeps_the_events_of_its_finished_files(tmp_path):
    short = wav(tmp_path / "short.wav", talk()[0])
    long, out = wav(tmp_path / "long.wav", np.tile(talk()[0], (100, 1))), tmp_path / "out"
    command = [*PROGRAM, "separate", short, long, "-o", out, "--jobs", "1", "--events", out / "who.rttm"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("->" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert sorted(path.name for path in out.iterdir()) == ["short.source1.wav", "short.source2.wav", "who.rttm"]
    assert {line.split()[1] for line in (out / "who.rttm").read_text().splitlines()} == {"short"}


# Only the second wakes the main thread. On Windows, Ctrl-C is handled on another thread, like the first.
STRIKES = ["signal.raise_signal(signal.SIGINT)", "signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)"]


@pytest.mark.parametrize("strike", STRIKES if os.name == "posix" else STRIKES[:1])
def test_a_batch_concludes_even_if_a_job_is_stuck(tmp_path, strike):
    program = f"""
import argparse, pathlib, signal, threading, time
from rtsep.cli.batch import run_jobs

def stuck(job):
    if job.stem == "b":  # by now, the thread of the first job is under way
        time.sleep(0.2)
        {strike}
    threading.Event().wait()

here = pathlib.Path()
args = argparse.Namespace(out=here, jobs=2, quiet=True)
run_jobs(args, [[here / "a"], [here / "b"]], stuck, (here / "concluded").touch)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, timeout=60).returncode == 130
    assert (tmp_path / "concluded").exists()


def test_a_job_that_is_interrupted_in_a_long_step_leaves_no_file_that_it_had_open(tmp_path):
    program = """
import argparse, pathlib, signal, time
from rtsep.cli.batch import PATIENCE_S, run_jobs
from rtsep.files.outputs import Outputs

def slow(job):
    with Outputs(False).draft(here / "a.wav").open("wb"):
        time.sleep(0.5)  # by now, the pool knows of this thread
        signal.raise_signal(signal.SIGINT)
        time.sleep(2 * PATIENCE_S)
    time.sleep(60)

here = pathlib.Path()
run_jobs(argparse.Namespace(out=here, jobs=1, quiet=True), [[here / "a"]], slow)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, timeout=50).returncode == 130
    assert not list(tmp_path.iterdir())


def test_each_recording_has_an_rttm_id_of_its_own():
    names = ["my take", "my_take", "my\ttake", "my_take-2", "no other"]
    text = as_text({name: [Turn(1, k, k + 1, None, None)] for k, name in enumerate(names)}, rttm=True)
    ids = {float(line.split()[3]): line.split()[1] for line in text.splitlines()}
    assert [ids[k] for k in range(5)] == ["my_take-4", "my_take", "my_take-3", "my_take-2", "no_other"]


@pytest.mark.parametrize("command", ["separate", "separate --streaming", "live", "stream"])
@pytest.mark.parametrize("heard", ["noise", "one talker"])
def test_filters_that_learned_nothing_replace_none(tmp_path, command, heard):
    hiss = 0.01 * np.random.default_rng(0).standard_normal((2 * RATE, 2))
    x, rig = hiss if heard == "noise" else scenes.mix(talk(2)[1][:1]), tmp_path / "rig.npz"
    rig.write_text("good")
    take = wav(tmp_path / "take.wav", x)
    given = {"separate": [take, "-o", tmp_path], "live": ["--file", take], "stream": ["--samplerate", str(RATE)]}
    arguments = [*command.split(), *given[command.split()[0]], "--save-filters", rig, "--overwrite"]
    raw = np.rint(x * 2**15).astype("<i2").tobytes()
    done = subprocess.run([*PROGRAM, *arguments], input=raw, capture_output=True)
    assert rig.read_bytes() == b"good" and done.returncode == 1 and b"nothing was learned" in done.stderr
    assert (tmp_path / "take.source1.wav").exists() == command.startswith("separate")


def test_an_empty_stream_saves_no_filters(tmp_path):
    command = [*PROGRAM, "stream", "--samplerate", str(RATE), "--save-filters", tmp_path / "rig.npz"]
    assert subprocess.run(command, input=b"", capture_output=True).returncode == 1 and not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("flac", [False, True])
def test_a_write_that_fails_names_its_cause_and_leaves_nothing(tmp_path, flac):
    import resource

    limits, noise = resource.getrlimit(resource.RLIMIT_FSIZE), talk()[0]
    for limit, frames in ((50_000, len(noise)), (1000, 2000)):  # FLAC writes a short file only as it closes
        with pytest.raises(FileError, match=r"result: file too large"), Outputs(False) as outputs:
            path = tmp_path / "result"
            try:
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
                with AudioWriter(outputs.draft(path), RATE, 2, "PCM_24", flac=flac, shown=path) as writer:
                    writer.write(noise[:frames])
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not list(tmp_path.iterdir())
    assert "the disk is full" in str(cannot_write(path, errno.ENOSPC))


@pytest.mark.parametrize(("format", "subtype"), [("wav", "FLOAT"), ("wav16", "PCM_16"), ("flac", "PCM_24")])
def test_nothing_clips_and_integers_share_one_gain(tmp_path, format, subtype):
    loud = talk()[0] / abs(talk()[0]).max(0) * np.float32([4, 0.5])
    paths = [tmp_path / "1", tmp_path / "2"]
    with Outputs(False) as outputs, Tracks(outputs, paths, RATE, format) as written:
        written.write(loud)
        gain_db = written.finish()
    assert gain_db == pytest.approx(0 if format == "wav" else -12.05, abs=0.01) and sf.info(paths[0]).subtype == subtype
    assert np.allclose(tracks(tmp_path, "*"), loud * 10 ** (gain_db / 20), atol=1e-4)


def test_the_gain_is_reported(tmp_path):
    done = rtsep("separate", wav(tmp_path / "a.wav", 100 * talk(2)[0]), "-o", tmp_path, "--format", "flac", "--json")
    assert f"{-done.summary['files'][0]['gain_db']:.1f} dB quieter" in done.err
    assert 0.99 < abs(tracks(tmp_path, "a.source?.flac")).max() < 1


@posix
def test_wav_becomes_rf64_past_4_gib(tmp_path):
    path = tmp_path / "a.wav"
    with AudioWriter(path, RATE, 1) as writer:
        writer.write(np.ones(10))
        writer.sync()
        assert path.read_bytes()[:4] == b"RIFF" and sf.info(path).frames == 10
        writer._sound.seek(2**30)  # a hole stands in for the hours
        writer.write(np.ones(10))
    with sf.SoundFile(path) as file:
        assert (file.format, file.frames, file.read(10).sum()) == ("RF64", 2**30 + 10, 10)
        assert file.seek(2**30) and file.read().sum() == 10
