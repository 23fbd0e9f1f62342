"""Ogg Vorbis and Opus. libsndfile reads only the first stream of a chain, and closes up over lost pages.

So the pages (RFC 3533) are sorted into unbroken runs, and libsndfile decodes each run behind its stream's headers.
"""

import mmap
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile as sf

from rtsep.dsp.blocks import overlapping
from rtsep.dsp.resampling import resampled
from rtsep.errors import FileError
from rtsep.files.gaps import LONGEST_GAP_S, Gaps
from rtsep.files.recording import BLOCK_FRAMES, Recording

PAGE = struct.Struct("<5xBq4xIIB")  # flags, granule position, sequence number, checksum, number of segments
CHECKSUM = slice(22, 26)
BEGINS_STREAM = 2
MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
OPUS_GRANULES_PER_S = 48_000
OPUS_HEAD, PRE_SKIP_AT, FAMILY_AT = b"OpusHead", 10, 18  # and two of its fields (RFC 7845, section 5.1)
# Surround sound, from the order of Vorbis (section 4.3.9) to that of WAV, which every other format is read in.
WAV_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 5, 3, 4],
    7: [0, 2, 1, 6, 5, 3, 4],
    8: [0, 2, 1, 7, 5, 6, 3, 4],
}


class Page(NamedTuple):
    start: int  # in bytes
    end: int
    begins_stream: bool
    number: int
    granule: int  # the time at its end; 0 in headers, and −1 if no packet ends on it


@dataclass
class Run:
    headers: slice  # of the file's bytes
    start: int
    end: int
    granule: int = 0  # at its end
    previous: int | None = None  # the granule position at which the stream broke off before it


def read_ogg(path: Path, first: sf.SoundFile) -> Recording:
    """All its streams, at the rate of the `first`."""
    rate, channels = first.samplerate, first.channels
    with _mapped(path) as data:
        runs = _runs(_pages(data))

    def pieces() -> Iterator[np.ndarray]:
        gaps, frames = Gaps(path, rate, channels), 0
        with _mapped(path) as data:
            for run in runs:
                for piece in _run_on_time(data, run, gaps, frames / rate, rate):
                    if piece.shape[1] not in (1, channels):
                        change = f"goes from {channels} to {piece.shape[1]} channels at {frames / rate:.1f} s"
                        raise FileError(f"{path} {change}: export its parts one by one")
                    frames += len(piece)
                    yield np.broadcast_to(piece, (len(piece), channels))
        gaps.report(warnings)

    warnings: list[str] = []
    expected_s = sum(run.granule - (run.previous or 0) for run in runs) / _granules_per_s(first)
    return Recording(rate, channels, None, lambda: overlapping(pieces(), BLOCK_FRAMES), warnings, expected_s)


def _granules_per_s(sound: sf.SoundFile) -> int:
    return OPUS_GRANULES_PER_S if sound.subtype == "OPUS" else sound.samplerate


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _pages(data: mmap.mmap | bytes) -> Iterator[Page]:
    """Those that are whole."""
    start = 0
    while 0 <= (start := data.find(b"OggS", start)) <= len(data) - PAGE.size:
        flags, granule, number, checksum, segments = PAGE.unpack_from(data, start)
        body = start + PAGE.size + segments
        end = body + sum(data[body - segments : body])
        if checksum == _checksum(data[start:end]):
            yield Page(start, end, bool(flags & BEGINS_STREAM), number, granule)
            start = end
        else:
            start += 1


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with the bits in the other order, and without its two inversions."""
    unsigned = page[: CHECKSUM.start] + bytes(4) + page[CHECKSUM.stop :]
    mirrored = zlib.crc32(unsigned.translate(MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(MIRRORED), "big")


def _runs(pages: Iterator[Page]) -> list[Run]:
    runs: list[Run] = []
    expected = 0  # the next page's number
    for page in pages:
        last = runs[-1] if runs else None
        if last is None or page.begins_stream:
            runs.append(Run(slice(page.start, page.end), page.end, page.end))
        elif page.granule <= 0 and last.end == last.headers.stop == page.start:
            runs[-1] = Run(slice(last.headers.start, page.end), page.end, page.end)
        # A capture of a broadcast goes from the headers straight to a late page, and has lost nothing.
        elif page.number == expected or page.start == last.headers.stop:
            last.end, last.granule = page.end, max(last.granule, page.granule)
        else:
            runs.append(Run(last.headers, page.start, page.end, max(page.granule, 0), last.granule))
        expected = page.number + 1
    return runs


def _run_on_time(data: mmap.mmap, run: Run, gaps: Gaps, now_s: float, rate: int) -> Iterator[np.ndarray]:
    if run.start == run.end:
        return
    with tempfile.TemporaryFile() as whole:
        headers = data[run.headers]
        whole.write(headers if run.previous is None else _without_pre_skip(headers))
        for start in range(run.start, run.end, BLOCK_FRAMES):
            whole.write(data[start : min(start + BLOCK_FRAMES, run.end)])
        whole.seek(0)
        try:
            with sf.SoundFile(whole) as sound:
                if run.previous is not None:
                    lost_s = (run.granule - run.previous) / _granules_per_s(sound) - sound.frames / sound.samplerate
                    gaps.note(now_s, timed := 0 <= lost_s < LONGEST_GAP_S)
                    yield from gaps.silence(lost_s * timed)
                blocks = _decoded(sound, headers)
                yield from (
                    blocks if sound.samplerate == rate else resampled(blocks, sound.samplerate, rate, sound.channels)
                )
        except sf.LibsndfileError:
            gaps.note(now_s, timed=False)


def _without_pre_skip(headers: bytes) -> bytes:
    """Opus drops its first few milliseconds, which a run from the middle must keep."""
    page = bytearray(headers[: next(_pages(headers)).end])
    if (head := page.find(OPUS_HEAD)) >= 0:
        struct.pack_into("<H", page, head + PRE_SKIP_AT, 0)
        page[CHECKSUM] = _checksum(bytes(page)).to_bytes(4, "little")
    return bytes(page) + headers[len(page) :]


def _decoded(sound: sf.SoundFile, headers: bytes) -> Iterator[np.ndarray]:
    # Of Opus's channel mapping families, only the first has places for loudspeakers.
    surround = sound.subtype != "OPUS" or headers[headers.index(OPUS_HEAD) + FAMILY_AT] == 1
    order = WAV_ORDERS.get(sound.channels) if surround else None
    while len(block := sound.read(BLOCK_FRAMES, "float32", always_2d=True)):
        yield block.take(order, 1) if order else block
