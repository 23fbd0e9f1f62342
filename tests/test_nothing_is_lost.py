import errno
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from commands import PROGRAM, RATE, refused, rtsep, talk, tracks, wav

from rtsep.errors import FileError
from rtsep.files.outputs import Outputs, stems
from rtsep.files.tracks import Tracks
from rtsep.files.writer import AudioWriter, cannot_write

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
@pytest.mark.parametrize(("stop", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_an_interrupted_command_leaves_nothing(tmp_path, stop, jobs):
    takes, out = [wav(tmp_path / f"{k}.wav", np.tile(talk()[0], (100, 1))) for k in range(2)], tmp_path / "out"
    command = [*PROGRAM, "separate", *takes, "-o", out, "--streaming", "--jobs", str(jobs)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(path.stat().st_size > 10_000 for path in out.glob("*")):
            time.sleep(0.02)
        assert all(path.name.endswith(".partial") for path in out.iterdir())  # all that SIGKILL would leave
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and not list(out.iterdir())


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
