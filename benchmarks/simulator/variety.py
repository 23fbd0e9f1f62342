"""Scenes of every kind that microphones meet, for fitting and training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from benchmarks.simulator.people import STEP_S, meander
from benchmarks.simulator.room import LOWEST_HZ
from benchmarks.simulator.scene import LEVEL, Scene, draw
from benchmarks.simulator.sounds import (
    PLANE_WAVES,
    clatter,
    coloured,
    crowd,
    draw_noise,
    draw_voices,
    rumble,
    synthetic_music,
)
from benchmarks.simulator.talk import gate

RATE = 16000
# Each with its chance:
RIGS = {"laptop": 0.19, "table": 0.25, "xy": 0.16, "wide": 0.16, "head": 0.13, "podcast": 0.11}
GATHERINGS = {"podcast": 0.35, "ring4": 0.17, "ring6": 0.07, "ring8": 0.03, "row3": 0.09, "row4": 0.09}
GATHERINGS |= dict.fromkeys(("laptop", "table", "xy", "wide"), 0.05)
TALKS = {"at once": 0.42, "turns": 0.29, "interview": 0.29}
MANNERS = {"still": 0.2, "seated": 0.39, "walks": 0.15, "stands": 0.26}
FLUTTER = {"laptop": 0.12, "table": 0.4, "wide": 0.4, "head": 0.3}  # nepers RMS, at most
CALLS = 0.1  # of the conversations have each side on a channel of its own
SIDE_BY_SIDE = 0.2  # of those who keep their seats
LONE, THIRD = 0.2, 0.06  # of the scenes have one talker, and three
OTHER_SOURCES = 0.17  # have music, a crowd or a noise in a talker's place
PAUSES = 0.15  # have seconds in which nobody speaks
CAFES, CLATTER = 0.27, 0.4  # are that noisy, and have things knocked about
RUMBLE = 0.12  # have it with each voice, and as many all the while
SNR_DB, CAFE_SNR_DB = (8, 48), (0, 14)


def _pick(rng: np.random.Generator, chances: dict[str, float]) -> str:
    return str(rng.choice(list(chances), p=list(chances.values())))


def _other_source(rng: np.random.Generator, seconds: float, voices: list[Path], noises: list[Path]) -> np.ndarray:
    if (kind := rng.random()) > 0.7:
        return crowd(rng, voices, seconds, RATE) if kind < 0.88 else draw_noise(rng, noises, seconds, RATE)
    music, singer = synthetic_music(rng, seconds, RATE), draw_voices(rng, voices, 1, seconds, RATE)[0]
    return music / music.std() + (kind < 0.2) * singer / singer.std()


def draw_any(
    seed: Sequence[int], seconds: float, voices: list[Path], noises: list[Path], gathering: bool = False
) -> Scene:
    """Two microphones and mostly two talkers, or for a `gathering` more of either."""
    rng = np.random.default_rng([*seed, 1])
    rig, talk, manner = (_pick(rng, chances) for chances in (GATHERINGS if gathering else RIGS, TALKS, MANNERS))
    talkers = 1 if rng.random() < LONE else 2 + (rig != "podcast" and rng.random() < THIRD)
    if gathering and rig in RIGS:
        talkers, talk = int(rng.choice([3, 3, 4])), talk if rig == "podcast" else "turns"
    elif gathering:
        talkers = int(rng.choice([1, 2, 2, 2, 3, 3, 3, 4][: 7 if rig == "row3" else 8]))
    manner = "seated" if talkers > 2 and manner != "still" else manner
    sounds, manner = draw_voices(rng, voices, talkers, seconds, RATE), "seated" if rig == "podcast" else manner
    if talkers > 1 and rng.random() < OTHER_SOURCES:
        for k in range(1 + (rng.random() < 0.5)):
            sounds[k] = _other_source(rng, seconds, voices, noises)
        talk, manner = "at once", "still"
        rng.shuffle(sounds)
    if call := talkers == 2 and not gathering and rng.random() < CALLS:
        rig, talk, manner = "table", "turns", "still"
    start = rng.uniform(0.2, 0.6) * seconds
    if rng.random() < PAUSES:
        talking = gate([(0, start), (start + rng.uniform(0.1, 0.3) * seconds, seconds)], len(sounds[0]), RATE)
        sounds = [sound * talking for sound in sounds]
    if rng.random() < RUMBLE:
        sounds = [each + each.std() * 10 ** rng.uniform(-1, 0.3) * rumble(rng, len(each), RATE) for each in sounds]
    cafe = not call and rng.random() < CAFES * (0.3 if rig == "podcast" else 1)
    snr_db = (
        rng.uniform(*CAFE_SNR_DB) if cafe else max(rng.uniform(*SNR_DB, 1 + (manner == "still" or rng.random() < 0.4)))
    )
    huddled = rig != "podcast" and not gathering and manner in ("still", "seated") and rng.random() < SIDE_BY_SIDE
    in_a_hall = manner == "still" and rig != "podcast" and not call and rng.random() < 0.25
    t60 = rng.uniform(0.7, 1.2) if in_a_hall else rng.uniform(0.1, 0.8)
    scene = draw(
        seed,
        rig,
        talkers,
        talk,
        seconds=seconds,
        liveliness=0 if manner == "still" else rng.uniform(0.3, 3.2),
        walk=(start, start + rng.uniform(1.2, 3 if talkers > 1 else 8)) if manner == "walks" else None,
        pacing=rng.uniform(0.04, 0.3) * (manner == "stands"),
        distance=3 if in_a_hall else rng.uniform(1.2, 1.8) if manner == "stands" else rng.uniform(0.8, 1.4),
        spread=rng.uniform(0.15, 0.4) if huddled else 1,
        t60=t60 * rng.choice([0, 0, 0.5]) if call else t60,
        snr_db=snr_db,
        waves=round(min((6 if cafe else 2) * 200 ** rng.random(), PLANE_WAVES)),
        knocks=rng.integers(6) * (rng.random() < 0.3),
        gains_db=list(rng.normal(0, 3, talkers)),
        sounds=[coloured(rng, sound, RATE, rng.uniform(0, 5)) for sound in sounds],
        noise=crowd(rng, voices, seconds, RATE) if rng.random() < 0.35 else draw_noise(rng, noises, seconds, RATE),
    )
    flutter = FLUTTER.get(rig, 0) * rng.random() ** 1.5 * (manner != "still")
    scene = cluttered(rng, scene, snr_db) if rng.random() < CLATTER else scene
    scene = as_recorded(rng, fluttering(rng, scene, flutter), call)
    return rumbling(rng, scene) if talkers > 1 and not (call or cafe) and rng.random() < RUMBLE else scene


def cluttered(rng: np.random.Generator, scene: Scene, snr_db: float) -> Scene:
    """With clatter near each microphone, which the others hear more faintly, and later."""
    frames, microphones = scene.mixture.shape
    near = np.array([clatter(rng, frames, RATE) for _ in range(microphones)]).T
    heard = near + rng.uniform(0, 0.8) * np.roll(near, (rng.integers(8), 1), (0, 1))
    mixture = scene.mixture + heard * np.float32(LEVEL * 10 ** (-(snr_db + rng.uniform(0, 12)) / 20))
    return Scene(scene.name, scene.rate, scene.images, mixture)


def rumbling(rng: np.random.Generator, scene: Scene) -> Scene:
    """Each source brings a steady rumble, as a loudspeaker may. Gains that follow the talk would make it flutter."""
    level = scene.mixture.std(0) * np.float32(10 ** rng.uniform(-1, -0.3))
    rumbles = np.array([rumble(rng, len(scene.mixture), RATE)[:, None] * level for _ in scene.images])
    return Scene(scene.name, scene.rate, scene.images + rumbles, scene.mixture + rumbles.sum(0))


def fluttering(rng: np.random.Generator, scene: Scene, nepers: float) -> Scene:
    """As people move among real furniture, their level between spaced microphones swings more than in a shoebox."""
    times = np.arange(len(scene.mixture)) / scene.rate
    swings = meander(rng, round(times[-1] / STEP_S) + 2, rng.uniform(0.1, 0.5)).T[: len(scene.images)]
    levels = np.array([np.interp(times / STEP_S, np.arange(len(swing)), swing) for swing in swings], np.float32)
    images = scene.images * np.exp(
        levels[..., None] * np.linspace(0.5, -0.5, scene.images.shape[2], dtype=np.float32) * np.float32(nepers)
    )
    return Scene(scene.name, scene.rate, images, (scene.mixture + (images - scene.images).sum(0)).astype(np.float32))


def noise_gate(x: np.ndarray, threshold: float, hold_s: float) -> np.ndarray:
    """Each channel's gain. It opens where the power passes the `threshold`, as a share of the channel's mean."""
    loud = uniform_filter1d(x**2, RATE // 100, axis=0) > threshold * x.var(0)
    held = maximum_filter1d(loud, round(hold_s * RATE), axis=0, origin=round(0.4 * hold_s * RATE))
    return uniform_filter1d(held.astype(np.int32) * 1000, RATE // 200, axis=0).astype(np.float32) / 1000


def as_recorded(rng: np.random.Generator, scene: Scene, call: bool) -> Scene:
    """Through devices with a tone, a gain and a lowest frequency of their own, and at times a narrow band or gates."""
    parts = np.array([*scene.images, scene.mixture - scene.images.sum(0)], np.float32).transpose(1, 0, 2)
    hz = fft.rfftfreq(len(parts), 1 / RATE)[:, None, None]
    deeper = (hz - 1j * LOWEST_HZ) / (hz - 1j * 100 ** rng.random())
    parts[:, :-1] = fft.irfft(fft.rfft(parts[:, :-1], axis=0) * deeper.astype(np.complex64), len(parts), axis=0)
    if call:
        parts *= np.array([[1, 0], [0, 1], [1, 1]], np.float32) + np.float32(10 ** rng.uniform(-7, -2))
        parts[:, 2] *= rng.choice([0, 0, 0.03, 0.3])
        if rng.random() < 0.45:  # one side comes back from the other's loudspeaker
            parts[:, 0, 1] += rng.uniform(0.03, 0.3) * np.roll(parts[:, 0, 0], round(rng.uniform(0.03, 0.2) * RATE))
    parts = np.stack(
        [coloured(rng, parts[..., m], RATE, 0.7) * 10 ** rng.normal(0, 0.15) for m in range(parts.shape[2])], -1
    )
    if rng.random() < 0.12:
        spectra = fft.rfft(parts, axis=0)
        spectra[round(len(spectra) * rng.uniform(0.45, 0.9)) :] *= 1e-4
        parts = fft.irfft(spectra, len(parts), axis=0)
    parts = parts.transpose(1, 0, 2)
    if rng.random() < (0.4 if scene.name.startswith("podcast") else 0.03):
        parts = parts * noise_gate(parts.sum(0), rng.uniform(0.03, 0.3), rng.uniform(0.1, 0.4))
    return Scene(scene.name, scene.rate, parts[:-1], parts.sum(0).astype(np.float32))
