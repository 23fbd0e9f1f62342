"""Scenes of every kind that two microphones meet, for fitting and training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import fft

from benchmarks.simulator.scene import Scene, draw
from benchmarks.simulator.sounds import coloured, crowd, draw_noise, draw_voices, synthetic_music

RATE = 16000
# Each with its chance:
RIGS = {"laptop": 0.19, "table": 0.25, "xy": 0.16, "wide": 0.16, "head": 0.13, "podcast": 0.11}
TALKS = {"at once": 0.42, "turns": 0.29, "interview": 0.29}
MANNERS = {"still": 0.18, "seated": 0.38, "walks": 0.16, "stands": 0.28}


def _pick(rng: np.random.Generator, chances: dict[str, float]) -> str:
    return str(rng.choice(list(chances), p=list(chances.values())))


def draw_any(
    seed: Sequence[int],
    seconds: float,
    voices: list[Path],
    noises: list[Path],
    snr_db: tuple[float, float],
    *,
    lone: float = 0.22,
    third: float = 0.0,
    other_sources: float = 0.0,
) -> Scene:
    """The last three are the chances of one talker, of three, and of music, a crowd or a noise in a talker's place."""
    rng = np.random.default_rng([*seed, 1])
    rig, talk, manner = (_pick(rng, chances) for chances in (RIGS, TALKS, MANNERS))
    talkers = 1 if rng.random() < lone else 2 + (rig != "podcast" and rng.random() < third)
    sounds, manner = draw_voices(rng, voices, talkers, seconds, RATE), "seated" if rig == "podcast" else manner

    def other_source() -> np.ndarray:
        if (kind := rng.random()) < 0.5:
            return synthetic_music(rng, seconds, RATE)
        return crowd(rng, voices, seconds, RATE) if kind < 0.8 else draw_noise(rng, noises, seconds, RATE)

    if rng.random() < other_sources:
        sounds = [other_source() if k == 0 or rng.random() < 0.35 else each for k, each in enumerate(sounds)]
        talk, manner = "at once", "still"
        rng.shuffle(sounds)
    start = rng.uniform(0.2, 0.6) * seconds
    return draw(
        seed,
        rig,
        talkers,
        talk,
        seconds=seconds,
        liveliness=0 if manner == "still" else rng.uniform(0.3, 3.2),
        walk=(start, start + rng.uniform(1.2, 3 if talkers > 1 else 8)) if manner == "walks" else None,
        pacing=rng.uniform(0.04, 0.3) * (manner == "stands"),
        distance=rng.uniform(1.2, 1.8) if manner == "stands" else rng.uniform(0.8, 1.4),
        t60=rng.uniform(0.1, 0.8),
        snr_db=rng.uniform(*snr_db),
        knocks=rng.integers(6) * (rng.random() < 0.3),
        gains_db=list(rng.normal(0, 3, talkers)),
        sounds=[coloured(rng, sound, RATE, rng.uniform(0, 5)) for sound in sounds],
        noise=crowd(rng, voices, seconds, RATE) if rng.random() < 0.35 else draw_noise(rng, noises, seconds, RATE),
    )


def as_recorded(rng: np.random.Generator, scene: Scene) -> Scene:
    """Through devices with a tone and a gain of their own, and now and then a narrow band or no crosstalk at all."""
    parts = np.array([*scene.images, scene.mixture - scene.images.sum(0)], np.float32).transpose(1, 0, 2)
    if len(scene.images) == 2 and rng.random() < 0.04:  # the two sides of a call
        parts *= np.array([[1, 0], [0, 1], [1, 1]], np.float32) + np.float32(10 ** rng.uniform(-4, -1.5))
        parts[:, 2] *= rng.choice([0, 0.03, 0.3])
    parts = np.stack([coloured(rng, parts[..., m], RATE, 0.7) * 10 ** rng.normal(0, 0.15) for m in range(2)], -1)
    if rng.random() < 0.12:
        spectra = fft.rfft(parts, axis=0)
        spectra[round(len(spectra) * rng.uniform(0.45, 0.9)) :] *= 1e-4
        parts = fft.irfft(spectra, len(parts), axis=0)
    parts = parts.transpose(1, 0, 2)
    return Scene(scene.name, scene.rate, parts[:-1], parts.sum(0).astype(np.float32))
