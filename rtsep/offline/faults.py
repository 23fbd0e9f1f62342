"""Recordings from which no method can take two sources."""

from dataclasses import dataclass

import numpy as np

from rtsep.dsp.faults import MESSAGES, Fault, classify, working
from rtsep.errors import AudioError

SHORTEST_S = 0.5  # of sound: about two syllables from each talker
BLOCK_S = 0.05


@dataclass(frozen=True)
class Diagnosis:
    finding: str
    remedy: str
    rank: int  # of all the faults in a long file, the highest describes its best part

    def error(self) -> AudioError:
        return AudioError(f"{self.finding}: {self.remedy}")


def find_fault(x: np.ndarray, samplerate: int) -> Diagnosis | None:
    """What is wrong with clean (frames, microphones), if anything."""
    if len(x) < SHORTEST_S * samplerate:
        return Diagnosis(f"{len(x) / samplerate:.2f} s of audio is too short", f"give at least {SHORTEST_S} s", 0)
    block = round(BLOCK_S * samplerate)
    blocks = x[: len(x) // block * block].reshape(-1, block, x.shape[1]) / (abs(x).max() + np.float32(1e-37))
    products = (blocks.transpose(0, 2, 1) @ blocks).astype(float)
    powers = np.trace(products, axis1=1, axis2=2)
    if not powers.any():
        return _diagnosis("silent")
    # The louder blocks count alike, so that neither a click in one channel nor the rounding of faint ones decides.
    loud = np.quantile(powers[powers > 0], 0.9)
    covariance = (products / np.maximum(powers, loud)[:, None, None]).sum(0)
    fault, alive = classify(covariance.tolist()), working(covariance.diagonal().tolist())
    return fault and _diagnosis(fault, min(set(range(x.shape[1] + 1)) - set(alive)) + 1)


def fault_of_both(latest: Diagnosis | None, earlier: Diagnosis | None) -> Diagnosis | None:
    """Of two parts of a recording together: none, if either is sound."""
    return latest and earlier and max(latest, earlier, key=lambda each: each.rank)


def _diagnosis(fault: Fault, channel: int = 1) -> Diagnosis:
    finding, remedy, _ = MESSAGES[fault]
    return Diagnosis(finding.format(channel=f"channel {channel}"), remedy, 1 + list(MESSAGES).index(fault))
