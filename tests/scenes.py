"""Scenes for the tests: the simulator's voices, placed by hand before a row of microphones in one of its rooms."""

from functools import cache

import numpy as np
from scipy import fft

from benchmarks.simulator.rigs import Rig, heading
from benchmarks.simulator.room import Room
from benchmarks.simulator.scene import LEVEL, draw
from benchmarks.simulator.sounds import from_all_around
from benchmarks.simulator.sounds import synthetic_voice as voice

DISTANCE_M = 0.6


def convolve(signal, response):
    """(frames,) through (taps, microphones), cut to the signal's length."""
    size = fft.next_fast_len(len(signal) + len(response), real=True)
    return fft.irfft(fft.rfft(signal, size)[:, None] * fft.rfft(response, size, axis=0), size, axis=0)[: len(signal)]


def diffuse(seed, frames, rate=16000, spacing=0.15, microphones=2):
    """White noise of unit power from all around."""
    rng = np.random.default_rng([seed, 2])
    return from_all_around(rng, rng.standard_normal(frames), rate, Rig.row(spacing, microphones))


def response(angle, rate=16000, t60=0.25, spacing=0.15, microphones=2, room=0, distance=DISTANCE_M):
    """(taps, microphones) for a still talker at `angle` degrees, positive toward microphone 1."""
    drawn, way = Room.draw(np.random.default_rng([room, 3]), t60), heading(float(angle))
    size = 2 * fft.next_fast_len(drawn.taps(rate) // 2 + 1, real=True)
    return distance * fft.irfft(drawn.spectrum(Rig.row(spacing, microphones), distance * way, -way, rate, size)).T


def image(seed, angle, seconds, rate=16000, spans=None, **room):
    """One voice at the microphones, (frames, microphones). It speaks during `spans`, in seconds, or always."""
    dry, path = voice(seed, seconds, rate), response(angle, rate, **room)
    time = np.arange(len(dry)) / rate
    gate = 1 if spans is None else sum((begin <= time) & (time < end) for begin, end in spans)
    return convolve(dry * gate, path) * LEVEL / convolve(dry, path).std()


def mix(images, snr_db=50):
    """The sum of the images, with the microphones' own hiss, as float32."""
    total = np.sum(images, axis=0)
    hiss = np.random.default_rng(0).standard_normal(total.shape) * LEVEL * 10 ** (-snr_db / 20)
    return (total + hiss).astype(np.float32)


def two_talkers(seconds, rate=16000, seed=0, **room):
    """The mixture, and the images (source, frames, microphone). Source 1 is on microphone 1's side."""
    images = np.array([image(2 * seed + k, angle, seconds, rate, **room) for k, angle in enumerate((40, -35))])
    return mix(images), images


@cache
def hosts(seconds=9, rate=16000):
    """Three, with a microphone each, who speak for a third of the time one after another."""
    turns = [[(k * seconds / 3, (k + 1) * seconds / 3)] for k in range(3)]
    return draw(0, "podcast", 3, turns, seconds=seconds, rate=rate, t60=0.3, liveliness=0, snr_db=45).mixture


def snr_db(image, output):
    """An output against an image, at the microphone that suits it best. Nothing is forgiven."""
    return 10 * np.log10(((image**2).sum(0) / (((image - output[:, None]) ** 2).sum(0) + 1e-30)).max())


def gain_db(images, outputs, rate=16000, begin=0, end=None):
    """How much cleaner output k holds source k than the best microphone does, as a mean over the sources."""
    span = slice(round(begin * rate), end and round(end * rate))
    microphones = np.sum(images, axis=0)[span].T
    return np.mean(
        [
            snr_db(image[span], output) - max(snr_db(image[span], microphone) for microphone in microphones)
            for image, output in zip(images, outputs[span].T)
        ]
    )
