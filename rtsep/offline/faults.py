"""Recordings from which no method can take two sources."""

from dataclasses import dataclass

import numpy as np

from rtsep.errors import AudioError
from rtsep.streaming.faults import COPY_DB, DEAD_DB

SHORTEST_S = 0.5  # of sound: about two syllables from each talker
BLOCK_S = 0.05


@dataclass(frozen=True)
class Fault:
    finding: str
    remedy: str
    rank: int  # of all the faults in a long file, the highest describes its best part

    def error(self) -> AudioError:
        return AudioError(f"{self.finding}: {self.remedy}")


def find_fault(x: np.ndarray, samplerate: int) -> Fault | None:
    """What is wrong with clean (frames, microphones), if anything."""
    if len(x) < SHORTEST_S * samplerate:
        return Fault(f"{len(x) / samplerate:.2f} s of audio is too short", f"give at least {SHORTEST_S} s", 0)
    block = round(BLOCK_S * samplerate)
    blocks = x[: len(x) // block * block].reshape(-1, block, x.shape[1]) / (abs(x).max() + np.float32(1e-37))
    products = (blocks.transpose(0, 2, 1) @ blocks).astype(float)
    powers = np.trace(products, axis1=1, axis2=2)
    if not powers.any():
        return Fault("the audio is silent", "check the microphones and the recorder's input", 1)
    # The louder blocks count alike, so that neither a click in one channel nor the rounding of faint ones decides.
    loud = np.quantile(powers[powers > 0], 0.9)
    covariance = (products / np.maximum(powers, loud)[:, None, None]).sum(0)
    levels = covariance.diagonal()
    alive = levels > levels.max() * 10 ** (-DEAD_DB / 10)
    if alive.sum() < 2:
        return Fault(f"channel {alive.argmin() + 1} is silent", "separation needs two working microphones", 2)
    correlation = (covariance / np.sqrt(np.outer(levels, levels) + 1e-300))[alive][:, alive]
    if np.linalg.eigvalsh(correlation)[-2] < 10 ** (-COPY_DB / 10):
        return Fault("the channels hold the same signal (mono)", "separation needs two real microphones", 3)
    return None
