"""A bank of FIR filters: what every method ends in, and what users save."""

import io
import struct
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.samples import as_frames, high_passed
from rtsep.errors import FileError, OptionError, RtsepError
from rtsep.options import MOST_CHANNELS, check_samplerate, check_whole
from rtsep.saving import saving

FORMAT_VERSION = 1
LARGEST_FILE_BYTES = 2**28  # two-second filters at 192 kHz take 19 MB
LARGEST_UNPACKED_BYTES = 2**25  # of a file that someone compressed
LONGEST_S = 20  # of the taps, and of the frame that the matrices are for
END_OF_DIRECTORY = b"PK\5\6"  # this record of a zip archive has the number of entries at byte 10
DC_DECAY_PER_S = 6.0  # in `apply`: part of what saved filters sound like, so it never changes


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

    @property
    def separating(self) -> bool:
        """Whether they were learned from two sources or more. From one, or from noise, they separate nothing."""
        return self.demixing is not None and sum(self.demixing.present) > 1

    def ordered(self, order: Sequence[int]) -> Filters:
        """Output k of the result is output order[k] of these."""
        return replace(self, taps=self.taps[list(order)], demixing=self.demixing and self.demixing.ordered(order))

    def apply(self, x: ArrayLike) -> np.ndarray:
        """Filter (frames, microphones) at this sample rate into (frames, outputs), lined up with it and free of DC."""
        return self.convolve(high_passed(as_frames(x, self.taps.shape[1]), DC_DECAY_PER_S / self.samplerate))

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
        _check_length(self, path)
        learned = vars(self.demixing) if self.demixing else {}
        header = {"version": FORMAT_VERSION, "samplerate": self.samplerate, "lookahead": self.lookahead}
        with saving("filters", path) as file:
            np.savez(file, allow_pickle=False, taps=self.taps, **header | learned)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Filters:
        try:
            stored = _members(Path(path))
            if (version := int(stored["version"])) > FORMAT_VERSION:
                raise FileError(f"{path} has format version {version}: upgrade rtsep to open it")
            taps, demixing = stored["taps"].astype(np.float32, casting="same_kind", copy=False), None
            if stored.keys() & {"matrices", "covariance", "present"}:
                matrices, covariance = (stored[k].astype(np.complex64, copy=False) for k in ("matrices", "covariance"))
                demixing = Demixing(matrices, covariance, tuple(map(bool, stored["present"].reshape(len(matrices)))))
            filters = cls(taps, int(stored["samplerate"]), int(stored["lookahead"]), demixing)
        except FileError:
            raise
        except OSError as error:
            raise FileError(f"cannot open the filters {path}: {error.strerror}") from error
        except Exception as error:  # zipfile and NumPy meet damage with errors of a dozen kinds
            cause = f" ({error})" if isinstance(error, RtsepError) else ""
            raise FileError(f"{path} is damaged or holds no rtsep filters{cause}: save them again") from error
        _check_length(filters, path)
        return filters


def _check_length(filters: Filters, path: str | PathLike[str]) -> None:
    frame = 2 * (filters.demixing.matrices.shape[2] - 1) if filters.demixing else 0
    if (seconds := max(filters.taps.shape[2], frame) / filters.samplerate) > LONGEST_S:
        raise FileError(f"the filters for {path} are {seconds:.1f} s long, and a file may hold at most {LONGEST_S} s")


def _members(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz archive. `np.load` would skip the checksums, and unpack any amount."""
    if (size := path.stat().st_size) > LARGEST_FILE_BYTES:
        raise FileError(f"{path} is larger than {LARGEST_FILE_BYTES >> 20} MB: it is no filter file")
    with path.open("rb") as file:
        data = file.read(size)  # a device has no end
    archive, arrays = zipfile.ZipFile(io.BytesIO(data)), {}
    members = archive.infolist()
    if sum(member.file_size for member in members) > max(size, LARGEST_UNPACKED_BYTES):
        raise FileError(f"{path} unpacks to more than {LARGEST_UNPACKED_BYTES >> 20} MB: it is no filter file")
    # A wrong length in the directory hides the entries after it, and zipfile does not count them.
    if struct.unpack_from("<H", data, data.rindex(END_OF_DIRECTORY) + 10) != (len(members),):
        raise zipfile.BadZipFile("entries are missing")
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bounds
            raise zipfile.BadZipFile("not NumPy's compression")
        with archive.open(member) as file:
            array = np.lib.format.read_array(io.BytesIO(file.read(member.file_size)), allow_pickle=False)
        if not np.can_cast(array.dtype, np.clongdouble):
            raise TypeError("not numbers")
        arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _check_shapes(demixing: Demixing, microphones: int) -> None:
    sources, shape = len(demixing.present), demixing.matrices.shape
    if len(shape) != 3 or shape[:2] != (sources, microphones) or not sources or shape[2] < 2:
        raise OptionError(f"the demixing matrices must have the shape ({sources}, {microphones}, bins), not {shape}")
    if demixing.covariance.shape != (wanted := (microphones, microphones, shape[2])):
        raise OptionError(f"the input's covariance must have the shape {wanted}, not {demixing.covariance.shape}")


def filtered(taps: np.ndarray, x: np.ndarray, samplerate: int) -> np.ndarray:
    """(frames, inputs) through (output, input, tap), lined up."""
    return Filters(taps, samplerate, taps.shape[-1] // 2).convolve(x)
