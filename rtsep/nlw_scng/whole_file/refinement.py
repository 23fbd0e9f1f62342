"""Long filters improved under short-time weights.

A frame that is long enough to hold a room also holds several syllables, so the recurrence never sees the gaps between
them. Here each output's remaining crosstalk is fitted in those gaps, turned into one long filter, and taken out.
"""

import numpy as np

from rtsep.dsp.direction import SPEECH_HZ
from rtsep.dsp.projection import FLAT, as_responses, as_taps, both_images, first_image
from rtsep.dsp.spectrogram import power
from rtsep.filters import filtered
from rtsep.nlw_scng.whole_file.crosstalk import cancel, echo_prior, nearest_first, quiet_weights
from rtsep.nlw_scng.whole_file.short_stft import ShortStft

ROUNDS, SWEEPS = 3, 2
FLOOR = 0.003  # under the weights' power, of each bin's mean
PRIOR = 10.0  # strength of the prior on late taps
STEPS_PER_TAP = 10  # with fewer, the filters begin to fit the talker
SHORT_S = 8.0  # less sound than this would only spoil filters that are known already
EVENNESS = 0.4  # 0 would start from images, whose filters ring; 1 from filters of one gain, whose outputs do


def refine(x: np.ndarray, stft: ShortStft, matrices: np.ndarray, known: bool) -> np.ndarray:
    """Better matrices, on a frequency grid that is twice as fine. `known` ones come from other sound than x."""
    stft = ShortStft(stft.samplerate, min(SPEECH_HZ, stft.top_hz))
    size = 2 * matrices.shape[2] - 2
    length = 2 * size
    if known and len(x) < SHORT_S * stft.samplerate:
        return as_responses(as_taps(matrices, length, 0.99))
    reach = min(size // (2 * stft.hop), len(x) // (2 * STEPS_PER_TAP * stft.hop))
    lags = nearest_first(max(reach, 1))
    rows = both_images(first_image(matrices, 0))[(0, 1), (0, 1)]
    taps = as_taps(rows / (power(rows).sum(1, keepdims=True) + 1e-9) ** (EVENNESS / 2), length)
    for _ in range(ROUNDS):
        spectra, responses = stft.analyse(filtered(taps, x, stft.samplerate)), as_responses(taps)
        steady = np.ones((1, spectra.shape[2]), np.float32)
        for k in range(2):
            own, other = spectra[k], spectra[1 - k]
            bank = np.zeros((stft.bins, 1, len(lags)), np.complex64)
            prior = echo_prior(own, other, lags, PRIOR)
            cancel(own, other, quiet_weights(own, FLOOR), steady, lags, prior, bank, SWEEPS)
            responses[k] -= as_responses(stft.taps(bank[:, 0], lags, length)) * responses[1 - k]
        taps = as_taps(responses, length, FLAT)
    return as_responses(taps)
