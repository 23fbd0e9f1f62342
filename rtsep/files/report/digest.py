"""What a report keeps of one track. Its size does not grow with the track's length, which need not be known ahead."""

import io

import av
import numpy as np
import soxr
from PIL import Image
from scipy import fft

from rtsep.dsp.samples import cleaned, new_offsets

CHUNK_S = 15
MOST_EXCERPTS = 8  # chunks. With more, every other one is dropped, so that those left stay evenly spread
EXCERPT_RATE = 32000  # under this, MP3's frames are shorter than its encoder's delay, which FFmpeg 9.1 then misstates
MP3_BITS_PER_S = 48000
LAME_QUALITY = "7"  # encodes six times as fast as the default
FADE_S = 0.01

COLUMNS_PER_CHUNK = 1024  # at first. Neighbours are merged whenever there are more than MOST_COLUMNS in all
MOST_COLUMNS = 2048
MOST_FRAMES_PER_COLUMN = 8
FRAME_S = 0.032
TOP_HZ, ROWS = 8000, 128
KNEE_HZ = 700  # the frequency axis is linear below this and logarithmic above, as in the mel scale
RANGE_DB, SHADES = 65, 48
COLOURS = np.array([(12, 14, 30), (52, 30, 105), (160, 50, 110), (240, 125, 60), (252, 240, 170)])


def height(hz: float | np.ndarray, samplerate: int) -> np.ndarray:
    """Where a frequency lies in a spectrogram, from 0 at the bottom to 1."""
    return np.log1p(np.divide(hz, KNEE_HZ)) / np.log1p(min(TOP_HZ, samplerate / 2) / KNEE_HZ)


class Digest:
    def __init__(self, samplerate: int) -> None:
        self.samplerate = samplerate
        self.excerpts: dict[int, np.ndarray] = {}  # by the second at which each starts
        self._waiting: list[np.ndarray] = []
        self._offsets: np.ndarray | None = None
        self._columns = np.zeros((0, ROWS), np.float32)  # of RMS amplitudes
        self._done_s, self._stride_s, self._columns_per_chunk = 0, CHUNK_S, COLUMNS_PER_CHUNK

    def add(self, block: np.ndarray) -> None:
        self._offsets = new_offsets(block.shape[1]) if self._offsets is None else self._offsets
        self._waiting.append(cleaned(np.ascontiguousarray(block), self.samplerate, self._offsets))
        while sum(map(len, self._waiting)) >= (size := CHUNK_S * self.samplerate):
            joined = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
            self._take(joined[:size])
            self._waiting = [joined[size:]]

    def finish(self) -> None:
        if len(rest := np.concatenate(self._waiting)):
            self._take(rest)

    def _take(self, chunk: np.ndarray) -> None:
        if self._done_s % self._stride_s == 0:
            self.excerpts[self._done_s] = soxr.resample(chunk, self.samplerate, EXCERPT_RATE)
        if len(self.excerpts) > MOST_EXCERPTS:
            self._stride_s *= 2
            self.excerpts = dict(list(self.excerpts.items())[::2])
        if len(self._columns) >= MOST_COLUMNS and self._columns_per_chunk > 1:
            self._columns = np.hypot(self._columns[::2], self._columns[1::2]) * 0.5**0.5
            self._columns_per_chunk //= 2
        self._columns = np.concatenate([self._columns, self._spectra(chunk)])
        self._done_s += CHUNK_S

    def _spectra(self, chunk: np.ndarray) -> np.ndarray:
        size = fft.next_fast_len(round(FRAME_S * self.samplerate), real=True)
        columns = max(round(self._columns_per_chunk * len(chunk) / self.samplerate / CHUNK_S), 1)
        each = min(max(len(chunk) // (columns * size), 1), MOST_FRAMES_PER_COLUMN)
        centres = ((np.arange(columns * each) + 0.5) * len(chunk) / (columns * each)).astype(int)
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(chunk.T, ((0, 0), (size // 2, size))), size, 1)
        heights = height(fft.rfftfreq(size, 1 / self.samplerate), self.samplerate)
        edges = np.searchsorted(heights, np.linspace(0, 1, ROWS + 1)).clip(max=size // 2)
        spectra = fft.rfft(frames[:, centres] * np.hanning(size).astype(np.float32))[..., : edges[-1] + 1]
        powers = np.square(abs(spectra), dtype=float).mean(0).reshape(columns, each, -1).mean(1)
        return np.sqrt(np.add.reduceat(powers, edges, 1)[:, :-1] / np.maximum(np.diff(edges), 1)).astype(np.float32)

    @property
    def peak(self) -> float:
        """But for a click, which must not make the rest inaudible."""
        return max(float(np.percentile(abs(excerpt), 99.99)) for excerpt in self.excerpts.values() if len(excerpt))

    @property
    def brightest(self) -> float:
        return float(np.percentile(self._columns, 99.9))

    def mp3(self, gain: float) -> bytes:
        """The excerpts, end to end. Every browser plays MP3, and at a constant bit rate it seeks exactly."""
        parts = [np.clip(excerpt * np.float32(gain), -1, 1) for excerpt in self.excerpts.values()]
        for part in parts if self._stride_s > CHUNK_S else []:
            from_edge = np.minimum(np.arange(len(part)), np.arange(len(part))[::-1])
            part *= np.minimum(from_edge / (FADE_S * EXCERPT_RATE), 1)[:, None]
        file, samples = io.BytesIO(), np.concatenate(parts)
        layout = "mono" if samples.shape[1] == 1 else "stereo"
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate = EXCERPT_RATE
        with av.open(file, "w", "mp3") as container:
            stream = container.add_stream(
                "libmp3lame", EXCERPT_RATE, {"compression_level": LAME_QUALITY}, layout=layout
            )
            assert isinstance(stream, av.AudioStream)
            stream.cctx.bit_rate = MP3_BITS_PER_S
            container.mux(stream.encode(frame) + stream.encode(None))
        return file.getvalue()

    def png(self, brightest: float) -> bytes:
        levels = 1 + 20 / RANGE_DB * np.log10(self._columns.T[::-1] / (brightest + 1e-30) + 1e-30)
        picture, file = Image.fromarray((levels.clip(0, 1) * (SHADES - 1)).astype(np.uint8)), io.BytesIO()
        steps = np.linspace(0, len(COLOURS) - 1, SHADES)
        palette = np.transpose([np.interp(steps, np.arange(len(COLOURS)), part) for part in COLOURS.T])
        picture.putpalette(palette.astype(np.uint8).tobytes())
        picture.save(file, "PNG")
        return file.getvalue()
