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


def read(path, channels=None):
    with open_audio(path, channels) as recording:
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


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "pcm_s16le"), ("a.mkv", "flac"), ("a.mp4", "aac -b:a 96k")])
def test_a_sound_track_for_each_microphone_gives_a_channel_for_each(tmp_path, name, codec):
    tracks = "-filter_complex channelsplit[a][b];[a]aformat=cl=mono[l];[b]aformat=cl=mono,aresample=32000[r]"
    options = f"-f lavfi -i color=s=32x32:r=5:d=5 {tracks} -map 1 -map [l] -map [r] -c:a {codec} -c:v mpeg4"
    samples, warnings = read(path := ffmpeg(tmp_path, name, options))
    assert likeness_db(samples, CLEAN[:-100]) > 15 and not warnings
    assert likeness_db(read(path, [2])[0], CLEAN[:-100, 1:]) > 15


def test_channels_count_on_through_further_tracks_which_keep_their_timing(tmp_path):
    later = "-filter_complex asplit[a][b];[b]atrim=1:4[c] -map [a] -map [c] -c:a pcm_f32le"
    samples, warnings = read(path := ffmpeg(tmp_path, "a.mka", later))
    assert np.array_equal(samples, CLEAN) and "count on from 3" in warnings[0]
    samples, warnings = read(path, [1, 4])
    assert likeness_db(samples, CLEAN * ([1, 0] + [0, 1] * ((TIME >= 1) & (TIME < 4)))) > 60 and not warnings


@pytest.mark.parametrize("parts", ["ogg ogg ogg", "opus opus", "ogg opus", "ogg 44100.ogg"])
def test_every_part_of_a_chained_ogg_file_is_read(tmp_path, parts):
    rate = {"44100.ogg": "-ar 44100"}
    links = [ffmpeg(tmp_path, f"{k}.{part}", f"-b:a 96k {rate.get(part, '')}") for k, part in enumerate(parts.split())]
    (tmp_path / "chain").write_bytes(b"".join(link.read_bytes() for link in links))
    samples, warnings = read(tmp_path / "chain")
    assert len(samples) == len(links) * len(CLEAN) and not warnings
    assert all(likeness_db(part) > 15 for part in np.split(samples, len(links)))


@pytest.mark.parametrize("told", [1, RATE, 9 * RATE])
def test_a_flac_file_is_read_whole_whatever_length_it_claims(tmp_path, told):
    data = bytearray(wav(path := tmp_path / "a.flac", CLEAN, subtype="PCM_24").read_bytes())
    data[22:26] = told.to_bytes(4, "big")
    path.write_bytes(data)
    assert sf.info(path).frames == told and len(samples := read(path)[0]) == len(CLEAN) and likeness_db(samples) > 100


def damaged(path, how):
    data = bytearray(path.read_bytes())
    start, count = round(0.4 * len(data)), len(data) // 40
    fillings = {"zeros": bytes(count), "ones": b"\xff" * count, "noise": np.random.default_rng(0).bytes(count)}
    data[start : start + count] = fillings.get(how, b"")
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("how", ["zeros", "ones", "noise", "taken out"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ogg", "-q:a 8 -ar 48000 -page_duration 200000"),
        ("a.opus", "-b:a 128k -page_duration 200000"),
        ("a.flac", ""),
        ("constant.mp3", "-ar 44100 -b:a 128k"),
        ("variable.mp3", "-ar 44100 -q:a 0"),
    ],
)
def test_what_follows_a_damaged_stretch_keeps_its_time(tmp_path, name, options, how):
    samples, warnings = read(damaged(ffmpeg(tmp_path, name, options), how))
    assert 0 <= len(samples) - len(CLEAN) < 0.03 * RATE and len(warnings) == 1  # an MP3 keeps its padding
    assert likeness_db(samples, CLEAN[:RATE]) > 15 and likeness_db(samples[3 * RATE :], CLEAN[3 * RATE :]) > 15
    assert "damaged or missing" in warnings[0]


@pytest.mark.parametrize(("name", "options"), [("a.mp3", "-q:a 0 -write_xing 0"), ("a.aac", "")])
def test_timing_that_cannot_be_known_is_not_promised(tmp_path, name, options):
    assert "may have shifted" in read(damaged(ffmpeg(tmp_path, name, options), "noise"))[1][0]


def test_tags_between_mp3_files_that_were_glued_together_are_no_gap(tmp_path):
    path = ffmpeg(tmp_path, "a.mp3", f"-ar 44100 -metadata comment={'x' * 50_000}")
    path.write_bytes(2 * path.read_bytes())
    samples, warnings = read(path)
    assert abs(len(samples) - 2 * len(CLEAN)) < 0.1 * RATE and not warnings


@pytest.mark.parametrize("layout", ["3.0", "quad", "5.0", "5.1", "6.1", "7.1"])
@pytest.mark.parametrize("codec", ["libopus", "libvorbis"])
def test_surround_channels_have_one_order_in_every_container(tmp_path, codec, layout):
    count = {"3.0": 3, "quad": 4, "5.0": 5, "5.1": 6, "6.1": 7, "7.1": 8}[layout]
    levels = "|".join(f"c{k}={(k + 1) / count}*c0" for k in range(count))
    ogg = ffmpeg(tmp_path, "a.ogg", f"-t 1 -af lowpass=100,pan={layout}|{levels} -ar 48000 -c:a {codec}")
    subprocess.run(["ffmpeg", "-v", "error", "-i", ogg, "-c", "copy", tmp_path / "a.mka"], check=True)
    assert read(ogg)[0].std(0) == pytest.approx(read(tmp_path / "a.mka")[0].std(0), rel=0.03)


@pytest.mark.parametrize("piped", [False, True])
def test_timestamps_cannot_turn_a_small_file_into_hours_of_silence(tmp_path, piped):
    path = ffmpeg(tmp_path, "a.mka", "-af asetnsamples=800,asetpts=PTS*10000 -c:a pcm_s16le -f matroska", piped=piped)
    with pytest.raises(FileError, match="hours of gaps"), open_audio(path) as recording:
        assert piped  # a file that states its length is refused before any work is done on it
        sum(map(len, recording.blocks()))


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
