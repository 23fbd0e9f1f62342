"""Spectral subtraction of late echoes: eqs. 4.1 to 4.3 of Yu and Xin (2010).

All channels get one gain, from their summed power, since separate gains would disturb the relation between them that
separation needs.
"""

from types import SimpleNamespace

import numpy as np

from rtsep.reverb.units import hann_stft

FRAME_UNITS, HOP_UNITS = 4, 1
SPREAD, DELAY, FLOOR = 5, 7, 0.001  # a and ρ in hops, and ε
REACH = 4 * SPREAD  # ω is negligible beyond this
PIECE_UNITS, HISTORY_UNITS = 500, DELAY - SPREAD + REACH + FRAME_UNITS


def apply(x: np.ndarray, samplerate: int, settings: SimpleNamespace) -> np.ndarray:
    stft = hann_stft(samplerate, FRAME_UNITS, HOP_UNITS)
    spectra = stft.analyse(x)
    power = (spectra.real**2 + spectra.imag**2).sum(0)
    age = np.subtract.outer(*[np.arange(power.shape[1], dtype=np.float32)] * 2) - (DELAY - SPREAD)
    age[(age < 0) | (age > REACH)] = 0
    late = power @ (settings.gamma * (age / SPREAD**2 * np.exp(-(age**2) / (2 * SPREAD**2)))).T  # eqs. 4.1 and 4.2
    spectra *= np.sqrt(np.maximum(1 - late / (power + np.float32(1e-30)), FLOOR))  # eq. 4.3
    return stft.synthesise(spectra, len(x))
