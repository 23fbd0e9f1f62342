"""Seeded scenes for the tests: synthetic voices in synthetic rooms, with each voice's image kept."""

from functools import cache

import numpy as np
from scipy import fft

LEVEL = 0.03  # RMS of one voice at the microphones
SOUND_M_PER_S = 343


def convolve(signal, response):
    """(frames,) through (taps, microphones), cut to the signal's length."""
    size = fft.next_fast_len(len(signal) + len(response), real=True)
    return fft.irfft(fft.rfft(signal, size)[:, None] * fft.rfft(response, size, axis=0), size, axis=0)[: len(signal)]


@cache
def voice(seed, seconds, rate=16000):
    """Syllables of gliding pitch or of hiss, each with formants of its own, and short pauses between some."""
    rng = np.random.default_rng([seed, 1])
    pitch, parts, frames = rng.uniform(100, 220), [], round(seconds * rate)
    while sum(map(len, parts)) < frames:
        size = fft.next_fast_len(round(rng.uniform(0.1, 0.3) * rate), real=True)
        cycles = np.cumsum(pitch * np.linspace(*rng.uniform(0.8, 1.25, 2), size) / rate)
        pulses = np.diff(cycles // 1, prepend=0) * np.sqrt(rate / pitch)
        voiced = rng.random() < 0.8
        hz = fft.rfftfreq(size, 1 / rate)
        centres = rng.uniform([300, 900, 2200, 3300], [800, 2000, 3000, 6000])
        heights = [1, 0.4, 0.15, 0.05] if voiced else [0.02, 0.03, 0.08, 0.15]
        shape = sum(h / np.hypot(1, (hz - c) / (0.15 * c)) for h, c in zip(heights, centres)) * hz / (hz + 80)
        syllable = fft.irfft(
            fft.rfft(voiced * pulses + (0.2 if voiced else 1) * rng.standard_normal(size)) * shape, size
        )
        pause = rng.uniform(0.05, 0.4) if rng.random() < 0.3 else 0
        parts += [syllable * np.hanning(size) * rng.uniform(0.4, 1), np.zeros(round(pause * rate))]
    return np.concatenate(parts)[:frames]


def diffuse(seed, frames, rate=16000, spacing=0.15, microphones=2):
    """White noise of unit power from all around, at a row of microphones."""
    noise = fft.rfft(np.random.default_rng([seed, 2]).standard_normal((frames, microphones)), axis=0)
    distance = spacing * np.subtract.outer(*[np.arange(microphones)] * 2)
    coherence = np.sinc(2 * fft.rfftfreq(frames, 1 / rate)[:, None, None] * distance / SOUND_M_PER_S)
    root = np.linalg.cholesky(coherence + 1e-6 * np.eye(microphones))
    return fft.irfft(np.einsum("fij,fj->fi", root, noise), frames, axis=0)


def response(angle, rate=16000, t60=0.25, spacing=0.15, microphones=2):
    """(taps, microphones) for a source at `angle` degrees, positive toward microphone 1; echoes are 8 dB down."""
    taps = fft.next_fast_len(round((t60 + 0.02) * rate), real=True)
    delays = 0.004 + np.arange(microphones) * spacing * np.sin(np.radians(angle)) / SOUND_M_PER_S
    direct = fft.irfft(np.exp(-2j * np.pi * np.outer(fft.rfftfreq(taps, 1 / rate), delays)), taps, axis=0)
    if not t60:
        return direct
    time = np.arange(taps)[:, None] / rate
    echoes = diffuse(round(angle) % 360, taps, rate, spacing, microphones) * 1e-3 ** (time / t60) * (time > 0.008)
    return direct + 0.4 * echoes / np.sqrt((echoes**2).sum(0).mean())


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
