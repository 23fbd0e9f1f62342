"""rtsep and its peers behind one interface: microphones and a sample rate in, outputs lined up with the input out.

oobss has a non-commercial licence. It is used if it is installed, through its public interface alone.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import fft, signal
lazy from nara_wpe import utils, wpe
lazy from oobss import OnlineAuxIVA
lazy from pyroomacoustics import bss

import rtsep

System = Callable[[np.ndarray, int], np.ndarray]

BLOCK_S = 0.008
MIXER_S = 0.02  # the automatic mixer's time constant
HAS_OOBSS = find_spec("oobss") is not None
OOBSS_FORGETTING = 0.99


def on_spectra(separate: Callable[[np.ndarray], np.ndarray], frame_s: float) -> System:
    """A method that takes and returns (frame, bin, channel), on Hann frames a quarter of their length apart."""

    def run(x: np.ndarray, rate: int) -> np.ndarray:
        size = 4 * fft.next_fast_len(round(frame_s * rate / 4), real=True)
        shape, level = {"nperseg": size, "noverlap": size - size // 4}, x.std() * 2 / size
        spectra = np.ascontiguousarray(signal.stft(x.T, **shape)[2].T / level)  # as of input with an RMS of 1
        np.random.seed(0)  # pyroomacoustics starts from the global generator
        return signal.istft(separate(spectra).T * level, **shape)[1].T[: len(x)]

    return run


def auxiva(frame_s: float, sources: int) -> System:
    return on_spectra(lambda spectra: bss.auxiva(spectra, n_src=sources, n_iter=50, model="gauss"), frame_s)


def ilrma(frame_s: float) -> System:
    return on_spectra(lambda spectra: bss.ilrma(spectra, n_iter=50), frame_s)


def fastmnmf2(frame_s: float, sources: int) -> System:
    return on_spectra(lambda spectra: bss.fastmnmf2(spectra, n_src=sources, n_iter=50), frame_s)


def online_auxiva(frame_s: float) -> System:
    """oobss. Its delay is one frame. It gets all its frames transformed at once, which saves it time."""

    def separate(spectra: np.ndarray) -> np.ndarray:
        model = OnlineAuxIVA(*spectra.shape[:0:-1], forget=OOBSS_FORGETTING, inner_iter=1, cov_scale=1e-2)
        return np.array([model.process_frame(frame) for frame in spectra])

    return on_spectra(separate, frame_s)


def nara_wpe(x: np.ndarray, taps: int, delay: int) -> np.ndarray:
    """For 16 kHz."""
    spectra = utils.stft(x.T, 512, 128).transpose(2, 0, 1)
    return utils.istft(wpe.wpe_v8(spectra, taps, delay, iterations=3).transpose(1, 2, 0), 512, 128).T[: len(x)]


def automatic_mixer(x: np.ndarray, rate: int) -> np.ndarray:
    """Gain sharing, as in conference mixers: each microphone is scaled by its share of the power."""
    pace = 1 / (MIXER_S * rate)
    powers = signal.lfilter([pace], [1, pace - 1], x**2, axis=0) + 1e-20
    return x * powers / powers.sum(1, keepdims=True)


def live(**options: Any) -> System:
    """`rtsep.Separator`, fed in blocks of 8 ms."""

    def run(x: np.ndarray, rate: int) -> np.ndarray:
        separator, block = rtsep.Separator(rate, microphones=x.shape[1], **options), round(BLOCK_S * rate)
        padded = np.pad(x, ((0, separator.latency), (0, 0)))
        blocks = [separator.process(padded[start : start + block]) for start in range(0, len(padded), block)]
        return np.concatenate(blocks)[separator.latency :]

    return run


def whole_file(**options: Any) -> System:
    return lambda x, rate: rtsep.separate(x, rate, **options).sources
