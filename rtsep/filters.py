"""A bank of FIR filters: what every method ends in, and what users save."""

import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.samples import as_frames, cleaned
from rtsep.errors import FileError, OptionError, RtsepError
from rtsep.options import MOST_CHANNELS, check_samplerate, check_whole

FORMAT_VERSION = 1
LARGEST_FILE_BYTES = 2**28  # unpacked; two-second filters at 192 kHz take 19 MB


@dataclass(frozen=True, eq=False)
class Filters:
    """Output k at frame n is the sum over m and t of taps[k, m, t] · x[n + lookahead − t, m]."""

    taps: np.ndarray  # float32 (output, microphone, tap)
    samplerate: int
    lookahead: int  # frames
    demixing: Demixing | None = None  # lets a learner go on from here

    def __post_init__(self) -> None:
        shape = self.taps.shape
        if len(shape) != 3 or not self.taps.size or max(shape[:2]) > MOST_CHANNELS:
            raise OptionError(f"taps must have the shape (outputs, microphones, length), not {shape}")
        check_samplerate(self.samplerate)
        check_whole("lookahead", self.lookahead, 0, shape[2] - 1)
        learned = [self.demixing.matrices, self.demixing.covariance] if self.demixing else []
        if self.demixing:
            _check_shapes(self.demixing, shape[1])
        if not all(np.isfinite(array).all() for array in [self.taps, *learned]):
            raise OptionError("filters must be finite")

    def apply(self, x: ArrayLike) -> np.ndarray:
        """Filter (frames, microphones) at this sample rate into (frames, outputs), lined up with it and free of DC."""
        return self.convolve(cleaned(as_frames(x, self.taps.shape[1]), self.samplerate))

    def convolve(self, x: np.ndarray) -> np.ndarray:
        """`apply` for audio that is already clean. Overlap-add keeps the working memory small."""
        outputs, _, length = self.taps.shape
        size = fft.next_fast_len(min(max(4 * length, 2**14), len(x) + length), real=True)
        responses, step = fft.rfft(self.taps, size), size - length + 1
        y = np.zeros((len(x) + size, outputs), np.float32)
        for start in range(0, len(x), step):
            y[start : start + size] += fft.irfft((responses * fft.rfft(x[start : start + step].T, size)).sum(1), size).T
        return y[self.lookahead : self.lookahead + len(x)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NumPy .npz archive under exactly this name. An earlier file stays whole if writing fails."""
        learned = vars(self.demixing) if self.demixing else {}
        header = {"version": FORMAT_VERSION, "samplerate": self.samplerate, "lookahead": self.lookahead}
        partial = Path(f"{Path(path)}.partial")
        try:
            with partial.open("wb") as file:
                np.savez(file, allow_pickle=False, taps=self.taps, **header | learned)
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise FileError(f"cannot save filters to {path}: {error.strerror}") from error

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Filters":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE_BYTES:
                    raise FileError(f"{path} unpacks to more than {LARGEST_FILE_BYTES >> 20} MB: it is no filter file")
            with np.load(path, allow_pickle=False) as stored:
                if (version := int(stored["version"])) > FORMAT_VERSION:
                    raise FileError(f"{path} has format version {version}: upgrade rtsep to open it")
                taps, demixing = stored["taps"].astype(np.float32), None
                if "matrices" in stored:
                    matrices, covariance = (stored[name].astype(np.complex64) for name in ("matrices", "covariance"))
                    demixing = Demixing(matrices, covariance, tuple(map(bool, stored["present"])))
                return cls(taps, int(stored["samplerate"]), int(stored["lookahead"]), demixing)
        except FileError:
            raise
        except OSError as error:
            raise FileError(f"cannot open the filters {path}: {error.strerror}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, MemoryError) as error:
            cause = f" ({error})" if isinstance(error, RtsepError) else ""
            raise FileError(f"{path} is damaged or holds no rtsep filters{cause}: save them again") from error


def _check_shapes(demixing: Demixing, microphones: int) -> None:
    sources, shape = len(demixing.present), demixing.matrices.shape
    if len(shape) != 3 or shape[:2] != (sources, microphones) or not sources or shape[2] < 2:
        raise OptionError(f"the demixing matrices must have the shape ({sources}, {microphones}, bins), not {shape}")
    if demixing.covariance.shape != (wanted := (microphones, microphones, shape[2])):
        raise OptionError(f"the input's covariance must have the shape {wanted}, not {demixing.covariance.shape}")


def filtered(taps: np.ndarray, x: np.ndarray, samplerate: int) -> np.ndarray:
    """(frames, inputs) through (output, input, tap), lined up."""
    return Filters(taps, samplerate, taps.shape[-1] // 2).convolve(x)
