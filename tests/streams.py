"""Runs the live engine over a whole scene."""

import numpy as np

import rtsep


def stream(x, rate=16000, separator=None, **options):
    """The output lined up with x, and the status after each quarter of a second."""
    separator = separator or rtsep.Separator(rate, **options)
    padded, step, blocks, statuses = np.pad(x, ((0, separator.latency), (0, 0)), "edge"), rate // 4, [], []
    for start in range(0, len(padded), step):
        blocks.append(separator.process(padded[start : start + step]))
        statuses.append(separator.status)
    return np.concatenate(blocks)[separator.latency :], statuses[: len(x) // step]


def power_db(signal):
    return 10 * np.log10(np.mean(np.square(signal, dtype=float)) + 1e-30)
