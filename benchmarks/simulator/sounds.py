"""Dry voices and noise: from any folder of recordings, or synthetic where there is none."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import fft

from benchmarks.simulator.rigs import Rig
from rtsep.dsp.geometry import SOUND_M_PER_S

SUFFIXES = (".flac", ".ogg", ".opus", ".wav")
PLANE_WAVES = 96  # that make up a diffuse field
PHASES_PER_FRAME = 8  # to which their delays are rounded


@cache
def recordings(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


@cache
def load(path: Path, rate: int) -> np.ndarray:
    samples, native = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, native, rate) if native != rate else samples


def excerpt(path: Path, rng: np.random.Generator, seconds: float, rate: int) -> np.ndarray:
    """(frames,) from a random point of a recording's first channel, which repeats if it must."""
    sound = load(path, rate)
    sound = sound.reshape(len(sound), -1)[:, 0]
    return sound.take(rng.integers(len(sound)) + np.arange(round(seconds * rate)), mode="wrap")


@cache
def synthetic_voice(seed: int, seconds: float, rate: int = 16000) -> np.ndarray:
    """Syllables of gliding pitch or of hiss, each with formants of its own, and short pauses between some."""
    rng = np.random.default_rng([seed, 1])
    pitch, frames = rng.uniform(100, 220), round(seconds * rate)
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < frames:
        size = fft.next_fast_len(round(rng.uniform(0.1, 0.3) * rate), real=True)
        cycles = np.cumsum(pitch * np.linspace(*rng.uniform(0.8, 1.25, 2), size) / rate)
        pulses = np.diff(cycles // 1, prepend=0) * np.sqrt(rate / pitch)
        voiced = rng.random() < 0.8
        hz = fft.rfftfreq(size, 1 / rate)
        centres = rng.uniform([300, 900, 2200, 3300], [800, 2000, 3000, 6000])
        heights = [1, 0.4, 0.15, 0.05] if voiced else [0.02, 0.03, 0.08, 0.15]
        shape = sum(h / np.hypot(1, (hz - c) / (0.15 * c)) for h, c in zip(heights, centres)) * hz / (hz + 80)
        excitation = voiced * pulses + (0.2 if voiced else 1) * rng.standard_normal(size)
        syllable = fft.irfft(fft.rfft(excitation) * shape, size)
        pause = rng.uniform(0.05, 0.4) if rng.random() < 0.3 else 0
        parts += [syllable * np.hanning(size) * rng.uniform(0.4, 1), np.zeros(round(pause * rate))]
    return np.concatenate(parts)[:frames]


def draw_voices(rng: np.random.Generator, files: list[Path], count: int, seconds: float, rate: int) -> list[np.ndarray]:
    """Different ones, from `files` if there are any."""
    if files:
        return [excerpt(files[index], rng, seconds, rate) for index in rng.choice(len(files), count, replace=False)]
    return [synthetic_voice(int(seed), seconds, rate) for seed in rng.integers(2**31, size=count)]


def draw_noise(rng: np.random.Generator, files: list[Path], seconds: float, rate: int) -> np.ndarray:
    """From one of `files` if there are any, and otherwise with the falling spectrum of a room's air and fans."""
    if files:
        return excerpt(files[rng.integers(len(files))], rng, seconds, rate)
    frames = round(seconds * rate)
    return fft.irfft(fft.rfft(rng.standard_normal(frames)) / np.sqrt(fft.rfftfreq(frames, 1 / rate) + 100), frames)


def crowd(rng: np.random.Generator, files: list[Path], seconds: float, rate: int) -> np.ndarray:
    return np.sum([voice / voice.std() for voice in draw_voices(rng, files, rng.integers(4, 12), seconds, rate)], 0)


def synthetic_music(rng: np.random.Generator, seconds: float, rate: int) -> np.ndarray:
    """A few instruments or sections that pluck or hold notes of one scale, and sometimes drums."""
    music, beat = np.zeros(round(seconds * rate), np.float32), round(rng.uniform(0.15, 0.5) * rate)
    for _ in range(rng.integers(2, 6)):
        lowest_hz, decay_s, length = 55 * 2 ** rng.uniform(0, 3.3), 10 ** rng.uniform(-1, 1), beat * rng.integers(1, 5)
        harmonics = np.arange(1, 40)
        times, period = np.arange(2 * length) / rate, np.zeros(513, complex)
        envelope = (
            np.minimum(times / rng.uniform(0.003, 0.1), 1)
            * np.exp(-times / decay_s)
            * np.linspace(2, 0, len(times)).clip(max=1)
        )
        timbre = rng.lognormal(0, 0.7, len(harmonics)) / harmonics ** rng.uniform(0.7, 1.8)
        players = rng.normal(0, 1, (2, rng.choice([1, 4]), 1))
        wavering = times * (1 + 0.004 * players[0]) + rng.uniform(0, 3e-4) * np.sin(
            2 * np.pi * (5.5 + players[1]) * times
        )
        for start in range(0, len(music), length):
            hz = lowest_hz * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) / 12)
            period[harmonics] = timbre * (harmonics * hz < rate / 2)
            note = np.interp(wavering * hz % 1 * 1024, np.arange(1024), fft.irfft(period, norm="forward")).mean(0)
            note += 0.05 * rng.standard_normal(len(note))  # the bow, the breath or the hammer
            music[start : start + len(note)] += (rng.uniform(0.3, 1) * envelope * note)[: len(music) - start]
    for _ in range(rng.choice([0, 0, 1, 3])):
        since_s = np.arange(len(music)) % (beat * rng.integers(1, 5)) / rate
        drum = coloured(rng, rng.standard_normal(len(music)), rate, 10) * np.exp(-since_s / rng.uniform(0.02, 0.15))
        music += drum * (rng.uniform(0.1, 0.6) * music.std() / drum.std())
    return music


def coloured(rng: np.random.Generator, sound: np.ndarray, rate: int, spread_db: float) -> np.ndarray:
    """(frames, ...) with a random smooth change of tone, of about so many decibels RMS, and mostly duller."""
    hz = np.geomspace(100, 8000, 8)
    gains_db = spread_db * (rng.standard_normal(len(hz)) + rng.normal(-0.5, 1) * np.linspace(-1, 2, len(hz)))
    gains = 10 ** (np.interp(fft.rfftfreq(len(sound), 1 / rate), hz, gains_db) / 20)
    return fft.irfft(fft.rfft(sound.T) * gains.astype(np.float32), len(sound)).T


def knock(rng: np.random.Generator, frames: int, rate: int) -> np.ndarray:
    """A burst that dies away, at a random moment: a hand on the stand, a breath, a cup put down beside it."""
    times = np.arange(rate // 2) / rate
    burst = draw_noise(rng, [], times[-1] + 1 / rate, rate) * np.exp(-times / rng.uniform(0.01, 0.1))
    burst *= 10 ** rng.uniform(-0.5, 1) / abs(burst).max()
    return np.roll(np.pad(burst, (0, frames - len(burst))), rng.integers(frames - len(burst)))


def clatter(rng: np.random.Generator, frames: int, rate: int) -> np.ndarray:
    """Of unit RMS: cups, keys and cutlery, each a few modes that ring, and the room after them."""
    sound, times = np.zeros(frames + rate // 2, np.float32), np.arange(rate // 2, dtype=np.float32) / rate
    lowest_hz, count = rng.uniform(300, 2500), round(frames / rate * rng.uniform(0.3, 4)) + 1
    for start in rng.integers(frames, size=count):
        hz, decay_s = rng.uniform([[lowest_hz], [0.004]], [[rate / 2], [0.1]], (2, 4)).astype(np.float32)[..., None]
        modes = rng.standard_normal(4) @ (np.sin(2 * np.pi * hz * times) * np.exp(-times / decay_s))
        burst = rng.standard_normal(len(times)) * (np.exp(-times / 0.004) + 0.2 * np.exp(-times / 0.06))
        sound[start : start + len(times)] += rng.lognormal(0, 0.9) * (modes + 2 * rng.random() * burst)
    return sound[:frames] / sound[:frames].std()


def rumble(rng: np.random.Generator, frames: int, rate: int) -> np.ndarray:
    """Of unit RMS, and under any voice: breath, traffic, or a building's air."""
    shape = 1 / (1 + (fft.rfftfreq(frames, 1 / rate) / rng.uniform(5, 45)) ** 3)
    sound = fft.irfft(fft.rfft(rng.standard_normal(frames, np.float32)) * shape.astype(np.float32), frames)
    return sound / sound.std()


def from_all_around(
    rng: np.random.Generator, sound: np.ndarray, rate: int, rig: Rig, waves: int = PLANE_WAVES
) -> np.ndarray:
    """(frames, microphone) of unit RMS: plane waves from random directions, each the sound from another moment on."""
    ways = rng.standard_normal((waves, 3))
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    pickup = 1 - np.linalg.norm(rig.axes, axis=1) + ways @ rig.axes.T
    leads = np.round(PHASES_PER_FRAME * rate * (ways @ rig.places.T) / SOUND_M_PER_S).astype(int)
    starts = rng.integers(PHASES_PER_FRAME * len(sound), size=(waves, 1)) + leads
    pulses = np.zeros((len(rig.places), PHASES_PER_FRAME * len(sound)), np.float32)
    np.add.at(pulses, (np.arange(len(rig.places)), -starts % pulses.shape[1]), pickup)
    spectrum = fft.rfft(sound)
    field = fft.irfft(fft.rfft(pulses)[:, : len(spectrum)] * spectrum, len(sound)).T
    return field / field.std()
