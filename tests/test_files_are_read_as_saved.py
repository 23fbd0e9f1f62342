import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile as sf
import soxr
from commands import RATE, wav
from needs import need

from rtsep.errors import FileError
from rtsep.files.reader import open_audio
from rtsep.files.writer import UPDATE_HEADER_NOW, AudioWriter

TIME = np.arange(5 * RATE)[:, None] / RATE  # more than one block
CLEAN = (0.3 * np.sin(2 * np.pi * TIME * ([200, 310] + TIME * [90, 150]))).astype(np.float32)  # never repeats


def ffmpeg(folder, name, options, before="", piped=False):
    command = [need("ffmpeg"), "-nostdin", "-v", "error", *before.split(), "-i", wav(folder / "clean.wav", CLEAN)]
    written = subprocess.check_output([*command, *options.split(), "-" if piped else folder / name])
    if piped:
        (folder / name).write_bytes(written)
    return folder / name


def read(path):
    with open_audio(path) as recording:
        samples = recording.read()
        assert samples.dtype == np.float32 and recording.frames in (None, len(samples))
        assert np.array_equal(samples, recording.read())
        return soxr.resample(samples, recording.samplerate, RATE), recording.warnings


def likeness_db(samples, truth=CLEAN):
    return 10 * np.log10((truth**2).sum() / (((samples[: len(truth)] - truth) ** 2).sum() + 1e-20))


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "FLAC"])
def test_every_sample_type_is_read_whatever_the_name(tmp_path, format):
    path = tmp_path / "réunion 10:30 [会議].raw"
    for subtype in {"PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"} & {
        *sf.available_subtypes(format)
    }:
        sf.write(path, CLEAN, RATE, subtype, format=format)
        samples, warnings = read(path)
        assert len(samples) == len(CLEAN) and likeness_db(samples) > 30 and not warnings, subtype


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ogg", "-q:a 8"),
        ("a.opus", "-b:a 128k"),
        ("a.mp3", "-ar 44100 -q:a 0"),
        ("a.m4a", "-ar 48000 -b:a 192k"),
        ("alac.m4a", "-c:a alac"),
        ("alac.caf", "-c:a alac"),
        ("a.webm", "-ar 48000 -b:a 128k"),
        ("a.wav", "-ar 192000 -c:a pcm_s24le -write_bext 1"),
        ("a.mp4", "-f lavfi -i color=s=32x32:r=5:d=5 -b:a 128k"),
    ],
)
def test_compressed_files_keep_their_length_and_timing(tmp_path, name, options):
    samples, warnings = read(ffmpeg(tmp_path, name, options))
    assert abs(len(samples) - len(CLEAN)) < 0.01 * RATE and likeness_db(samples) > 15 and not warnings


@pytest.mark.parametrize(
    "options", ["-f wav", "-f wav -rf64 always", "-f flac", "-f caf", "-f aiff", "-f matroska -c:a flac"]
)
def test_a_header_with_no_length(tmp_path, options):
    samples, _ = read(ffmpeg(tmp_path, "piped", options, piped=True))
    assert len(samples) == len(CLEAN) and likeness_db(samples) > 60


def test_an_mp3_with_no_length_is_read_to_its_end(tmp_path):
    assert len(read(ffmpeg(tmp_path, "piped.mp3", "-f mp3 -q:a 2", piped=True))[0]) >= len(CLEAN)


def test_sound_that_starts_late_or_has_a_hole_stays_with_its_picture(tmp_path):
    options = r"-f lavfi -i color=s=32x32:r=5:d=6 -af aselect=not(between(t\,2\,3)) -c:a pcm_f32le -c:v mjpeg"
    samples, _ = read(ffmpeg(tmp_path, "a.mkv", options, before="-itsoffset 0.5"))
    assert abs(len(samples) - 5.5 * RATE) < 0.002 * RATE
    assert not samples[: RATE // 2].any() and likeness_db(samples[RATE // 2 :], CLEAN[:RATE]) > 60


@pytest.mark.parametrize("format", ["WAV", "RF64", "AIFF", "CAF"])
@pytest.mark.parametrize("told", [0, RATE])
def test_all_that_a_killed_recorder_wrote_is_read(tmp_path, format, told):
    with sf.SoundFile(tmp_path / "open", "w", RATE, 2, "PCM_24", format=format) as file:
        file.write(CLEAN[:told])
        sf._snd.sf_command(file._file, UPDATE_HEADER_NOW, sf._ffi.NULL, 0)
        file.write(CLEAN[told:])
        (tmp_path / "killed").write_bytes((tmp_path / "open").read_bytes()[:-4])
    samples, warnings = read(tmp_path / "killed")
    assert likeness_db(samples, CLEAN[:-1]) > 100 and "not closed properly" in warnings[0]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.caf", "a.mp3", "a.webm"])
def test_a_file_cut_short_is_read_up_to_the_cut(tmp_path, name):
    path = ffmpeg(tmp_path, name, "-ar 48000 -b:a 128k")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    assert likeness_db(read(path)[0], CLEAN[: 5 * RATE // 2]) > 15


@pytest.mark.parametrize("tag", [b"id3 ", b"ID3\x04", b"_PMX"])
def test_cover_art_after_the_samples_is_not_sound(tmp_path, tag):
    path = wav(tmp_path / "a.wav", CLEAN)
    path.write_bytes(path.read_bytes() + tag + struct.pack("<I", 50_000) + np.random.default_rng(0).bytes(50_000))
    assert np.array_equal(read(path)[0], CLEAN)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only valid text in names")
def test_a_name_in_another_encoding(tmp_path):
    with AudioWriter(path := tmp_path / os.fsdecode(b"caf\xe9.wav"), RATE, 2) as writer:
        writer.write(CLEAN)
    assert np.array_equal(read(path)[0], CLEAN)


def test_24_bits_stored_in_32(tmp_path):
    path = tmp_path / "a.wav"
    sf.write(path, np.rint(CLEAN * 2**23).astype(np.int32) << 8, RATE, "PCM_32", format="WAVEX")
    path.write_bytes(path.read_bytes().replace(struct.pack("<3H", 32, 22, 32), struct.pack("<3H", 32, 22, 24), 1))
    assert "Valid Bits    : 24" in sf.info(path).extra_info and likeness_db(read(path)[0]) > 100


def test_channels_are_picked_in_the_order_given(tmp_path):
    path = wav(tmp_path / "a.wav", np.hstack([0 * CLEAN, CLEAN]))
    with open_audio(path, (4, 3)) as recording:
        assert np.array_equal(recording.read(), CLEAN[:, ::-1])
    with pytest.raises(FileError, match="no channel 5"), open_audio(path, (1, 5)):
        pass


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wav(tmp_path / "private.wav", CLEAN)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(FileError, match="not audio"):
        read(tmp_path / "list.wav")


def test_a_silent_film_is_refused_for_that(tmp_path):
    with pytest.raises(FileError, match="no audio in it"):
        read(ffmpeg(tmp_path, "a.mp4", "-f lavfi -i color=s=32x32:r=5:d=1 -an"))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3", "a.m4a", "a.webm"])
def test_any_damage_gives_samples_or_a_refusal(tmp_path, name):
    path, rng = ffmpeg(tmp_path, name, "-t 1"), np.random.default_rng(0)
    whole, outcomes = path.read_bytes(), set()
    for _ in range(25):
        data = np.frombuffer(whole, np.uint8).copy()
        data[(len(data) * rng.random(4) ** 5).astype(int)] = rng.integers(256, size=4)  # mostly in the header
        path.write_bytes(data.tobytes())
        try:
            with open_audio(path) as recording:
                outcomes.add(recording.read().shape[1] == recording.channels)
        except FileError as error:
            outcomes.add(str(error).startswith(str(path)))
    assert outcomes == {True}
