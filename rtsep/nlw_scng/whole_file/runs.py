"""A second look at the order of the outputs across frequency, in the short STFT.

The alignment on long frames lets each bin follow its neighbours, so a run of bins in the wrong order can hold itself
in place. The short STFT shows who leads in far more detail, and here every possible run is tried the other way round.
"""

import numpy as np

from rtsep.dsp.spectrogram import pooled
from rtsep.nlw_scng.bandwise.alignment import unit

GROUP = 2  # bins of the STFT that turn together
KIN_HZ, KIN_SHARE = 300.0, 0.25  # bands this far apart, plus this share of their frequency, tend to sound together
DISTANT = 0.05  # weight of all bands, however far apart
OPPOSITION = 0.1  # summed correlation that a turn must gain
MOST_TURNS = 20
FLOOR = 0.01  # points under this share of their bin's mean power say little about who leads


def turned_runs(powers: np.ndarray, bin_hz: float) -> np.ndarray:
    """Which bins of the outputs' powers (2, bin, step) are in the wrong order."""
    bins, total = powers.shape[1], powers[0] + powers[1]
    lead = (powers[0] - powers[1]) / (total + (FLOOR * total.mean(1, keepdims=True) + 1e-12))
    lead = pooled(lead, GROUP).compress(total.any(0), 1)
    lead = unit(lead - lead.mean(1, keepdims=True))
    hz = np.arange(len(lead)) * GROUP * bin_hz
    kinship = np.exp(-abs(hz - hz[:, None]) / (KIN_HZ + KIN_SHARE * np.minimum(hz, hz[:, None]))) + DISTANT
    ties, signs = lead @ lead.T * kinship, np.ones(len(lead))
    for _ in range(MOST_TURNS):
        sums = np.pad((ties * signs * signs[:, None]).cumsum(0).cumsum(1), (1, 0))
        inside = sums.diagonal() + sums.diagonal()[:, None] - 2 * sums
        across = np.triu(sums[-1] - sums[-1, :, None] - inside)  # the ties of the run (begin, end) to all else
        begin, end = np.unravel_index(across.argmin(), across.shape)
        if across[begin, end] > -OPPOSITION:
            break
        signs[begin:end] *= -1
    return (signs * np.sign(signs.sum() + 0.5) < 0)[np.minimum(np.arange(bins) // GROUP, len(signs) - 1)]
