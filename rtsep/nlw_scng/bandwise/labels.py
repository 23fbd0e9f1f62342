"""What the tracker says about the learner's long frames, and what follows from it."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.guidance import BIN_HZ, BINS, Guidance
from rtsep.dsp.jit import kernel
from rtsep.dsp.matrices import unit_matrices
from rtsep.dsp.windows import tukey
from rtsep.nlw_scng.bandwise.frames import as_demixing
from rtsep.nlw_scng.bandwise.recurrence import descend

SPEAKING = 1 / 3  # the share of a frame's onsets from which a talker counts as fully in it
NEAR = 1.8  # reaches from a talker's present place, at which a frame of theirs counts a sixteenth
LEAST = 0.002  # that any frame counts
TEMPLATE_STEPS = 6


class Labels(NamedTuple):
    onsets: np.ndarray  # (frame, output, band)
    places: np.ndarray  # (frame, output, axis)


@kernel
def label(onsets: np.ndarray, places: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One frame's labels, from the guidance of its steps and the power of its window in each."""
    summed, place = np.zeros(onsets[0].shape, np.float32), np.zeros(places[0].shape)
    for k in range(len(summed)):
        total = 1e-9
        for step in range(len(weights)):
            heard = 0.0
            for band in range(onsets.shape[2]):
                summed[k, band] += weights[step] * onsets[step, k, band]
                heard += weights[step] * onsets[step, k, band]
            total += heard
            for axis in range(places.shape[2]):
                place[k, axis] += heard / total * (places[step, k, axis] - place[k, axis])
    return summed, place


def step_weights(steps: int) -> np.ndarray:
    return tukey(2 * steps)[1::2] ** 2


def frame_onsets(clip: Guidance, middles: np.ndarray, steps: int) -> np.ndarray:
    """(frame, output, band), for frames of so many `steps` around the steps in `middles`."""
    padded = np.pad(clip.onsets, ((steps // 2, steps), (0, 0), (0, 0)))
    return sliding_window_view(padded, steps, axis=0)[middles] @ step_weights(steps)


@kernel
def relevance(labels: Labels, places: np.ndarray, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much each frame counts for talkers at these `places`, and how many frames' worth each talker has.

    So nothing is forgotten when someone moves. The frames from the old place only stop counting, until they return.
    """
    frames, outputs, _ = labels.onsets.shape
    weights, speaking, worth = np.ones(frames, np.float32), np.empty(outputs), np.zeros(outputs)
    for t in range(frames):
        for k in range(outputs):
            speaking[k] = labels.onsets[t, k].sum()
        total = speaking.sum() + 1e-9
        for k in range(outputs):
            speaking[k], away = min(speaking[k] / total / SPEAKING, 1), 0.0
            for axis in range(len(reaches)):
                away += ((labels.places[t, k, axis] - places[k, axis]) / (NEAR * reaches[axis])) ** 2
            weights[t] *= 1 - speaking[k] * (1 - 1 / (1 + away) ** 4)
        for k in range(outputs):
            worth[k] += weights[t] * speaking[k]
        weights[t] += LEAST
    return weights, worth


def covariances(guidance: Guidance, bins: int, bin_hz: float) -> np.ndarray:
    """Each talker's template on other bins, with a trace of 1: (output, bin, term). Above it, the delay goes on."""
    nearest = (np.arange(bins) * (bin_hz / BIN_HZ) + 0.5).astype(int)
    terms = np.ascontiguousarray(guidance.templates.mT)
    terms = (terms / (terms[..., :1] + terms[..., 1:2]))[:, np.minimum(nearest, BINS - 1)]
    beyond_khz = (np.arange(bins) * bin_hz - np.minimum(nearest, BINS - 1) * BIN_HZ) / 1000
    radians = np.outer(2 * np.pi * guidance.places[:, 0], beyond_khz).astype(np.float32)
    terms.view(np.complex64)[..., 1] *= np.cos(radians) + 1j * np.sin(radians)
    return terms


def first_matrices(talkers: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The generalised eigenvectors of the talkers' covariances: each row is as deaf as it can be to the other."""
    matrices = unit_matrices(2, len(covariance))
    # Each row starts as the main eigenvector of its talker's excess, so that the steps cannot end in the wrong order.
    # Where the talkers are alike, that is the output's own microphone.
    for k, own in enumerate(np.multiply.outer([1, -1], talkers[0] - talkers[1] + [1e-3, -1e-3, 0, 0])):
        radius = np.linalg.norm(own[:, 1:], axis=1) + 1e-9
        cross = own[:, 2] + 1j * own[:, 3]
        upper = own[:, 0] > own[:, 1]
        matrices[k, 0] = np.where(upper, radius + own[:, 0], cross.conj())
        matrices[k, 1] = np.where(upper, cross, radius + own[:, 1])
    descend(matrices, np.hstack([talkers[1], talkers[0]]), covariance, 1.0, TEMPLATE_STEPS)
    return matrices


def rough_demixing(guidance: Guidance, size: int, samplerate: int) -> Demixing:
    """From the tracker alone, for frames of `size`. Beside a lone talker, the room stands in for the other."""
    talkers = covariances(guidance, size // 2, samplerate / size)
    covariance = talkers.sum(0)
    return as_demixing(first_matrices(talkers, covariance), covariance, size, tuple(guidance.present.tolist()))
