"""Windows, hops and pieces are whole numbers of units of about 8 ms, so that all of them line up."""

from scipy import fft

from rtsep.dsp.stft import Stft
from rtsep.dsp.windows import hann

UNIT_S = 0.008


def unit(samplerate: int) -> int:
    """In samples, rounded up to a size that FFTs are fast at."""
    return fft.next_fast_len(round(UNIT_S * samplerate), real=True)


def hann_stft(samplerate: int, frame_units: int, hop_units: int) -> Stft:
    return Stft(samplerate, hann(frame_units * unit(samplerate)), hop_units * unit(samplerate))
