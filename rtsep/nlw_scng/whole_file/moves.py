"""The moment at which a talker changed seats.

Filters that were fitted across a move suit one side of it at best. On the other, the direct sound leaks, so the outputs
are coherent over wide bands. Sway does that some thirty times less, and never steadily on one side of a moment.
"""

import numpy as np

from rtsep.dsp.spectrogram import blur, pooled, power
from rtsep.nlw_scng.whole_file.short_stft import ShortStft

TOP_HZ, LOWEST_BIN = 3100.0, 8
BAND, BLOCK = 16, 8  # bins and steps of the STFT: 250 Hz by a quarter of a second
EDGE = 12  # blocks that must lie on either side of a move
FAINT = 0.03  # of a bin's mean power: fainter points count less
MOVED = 6e-4  # squared change of the coherence. Moves of 30° give 1e-3 to 1e-2, and sway up to 2e-4


def find_move(first: np.ndarray, x: np.ndarray, samplerate: int) -> int | None:
    """The frame of the clearest move, if any, from source 1's image by fixed filters, and the recording."""
    stft = ShortStft(samplerate, TOP_HZ)
    if (blocks := len(x) // (BLOCK * stft.hop)) <= 2 * EDGE:
        return None
    spectra = stft.analyse(np.hstack([first, x - first]))[:, LOWEST_BIN:, : blocks * BLOCK]
    total = power(spectra).sum(0)
    weights = 1 / (blur(total, 1, 1) + FAINT * total.mean(1, keepdims=True) + 1e-20)
    cross = pooled(spectra[:2] * spectra[2:].conj() * weights, BAND).reshape(-1, blocks, BLOCK).sum(2)
    sound = pooled(total * weights, BAND).mean(0).reshape(blocks, BLOCK).sum(1)
    distant = abs(np.subtract.outer(*[np.arange(blocks)] * 2)) > 1  # neighbours agree by chance

    def sides(products: np.ndarray) -> np.ndarray:
        """For each moment, the sums over pairs of blocks: both before, both after, and one on either side."""
        sums = (products * distant).astype(float).cumsum(0).cumsum(1)
        before, either = sums.diagonal(), sums[-1] - sums.diagonal()
        return np.array([before, sums[-1, -1] - before - 2 * either, either])

    before, after, either = sides((cross.conj().T @ cross).real / len(cross)) / (sides(np.outer(sound, sound)) + 1e-9)
    heard = sound.cumsum() / (sound.sum() + 1e-20)
    change = ((before + after - 2 * either) * 4 * heard * (1 - heard))[EDGE - 1 : -EDGE]
    return int(change.argmax() + EDGE) * BLOCK * stft.hop if change.max() > MOVED else None
