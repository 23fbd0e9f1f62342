"""Whole scenes, with the truth kept."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.simulator.people import moving
from benchmarks.simulator.rigs import draw_angles, draw_rig
from benchmarks.simulator.room import Room
from benchmarks.simulator.sounds import PLANE_WAVES, draw_noise, draw_voices, from_all_around, knock
from benchmarks.simulator.talk import Spans, draw_spans, gate

LEVEL = 0.03  # RMS of a talker at their best microphone, while they speak
T60_S = (0.2, 0.65)
LEVEL_SPREAD_DB, MISMATCH_DB = 3.0, 2.0  # either way, between talkers and between microphones
HISS_DB = 50.0  # of the microphones, under LEVEL


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    rate: int
    images: np.ndarray  # (source, frames, microphone)
    mixture: np.ndarray  # float32 (frames, microphone): the images and the noise


def draw(
    seed: int | Sequence[int],
    rig: str = "table",
    talkers: int = 2,
    talk: str | list[Spans] = "at once",
    *,
    seconds: float = 20,
    rate: int = 16000,
    liveliness: float = 2.0,
    walk: tuple[float, float] | None = None,
    pacing: float = 0.0,
    distance: float = 1.0,
    spread: float = 1.0,
    t60: float | None = None,
    snr_db: float = 30,
    waves: int = PLANE_WAVES,
    knocks: int = 0,
    gains_db: Sequence[float] | None = None,
    sounds: Sequence[np.ndarray] | None = None,
    noise: np.ndarray | None = None,
) -> Scene:
    """People around one of `rigs.RIGS`, from left to right, who `talk` as one of `talk.TALKS` or in given spans.

    One of them goes to a free seat during the span `walk`. `snr_db` is one talker over the noise, which comes from all
    around as so many `waves`. `distance` scales how far the seats are from the table, and `spread` the angles between
    them. `people.moving` explains `liveliness` and `pacing`. Each of the `knocks` hits one microphone. Without the
    talkers' dry `sounds` or a `noise`, they are synthetic.
    """
    rng, frames = np.random.default_rng(seed), round(seconds * rate)
    room = Room.draw(rng, rng.uniform(*T60_S) if t60 is None else t60)
    hosts = max(talkers, 2)  # a podcast has a second microphone even if nobody speaks into it
    angles = draw_angles(rng, rig, (hosts if rig == "podcast" else talkers) + bool(walk))
    angles -= (1 - spread) * (angles - angles.mean())
    walker = rng.choice([0, talkers - 1])
    if walk:  # the free seat is the walker's neighbour, and comes last
        free = walker + rng.integers(2)
        angles = np.append(np.delete(angles, free), angles[free])
    microphones, seats = draw_rig(rng, rig, angles, hosts, distance)
    spans = draw_spans(rng, talk, talkers, seconds) if isinstance(talk, str) else talk
    levels = LEVEL * 10 ** (np.array(gains_db or rng.uniform(-1, 1, talkers) * LEVEL_SPREAD_DB) / 20)
    images = []
    for k, voice in enumerate(sounds or draw_voices(rng, [], talkers, seconds, rate)):
        route = [(walk[0], seats[k]), (walk[1], seats[-1])] if walk and k == walker else [(0.0, seats[k])]
        speaking = gate(spans[k], frames, rate)
        image = room.image(voice * speaking, rate, microphones, moving(rng, seconds, route, liveliness, pacing))
        images.append(image * (levels[k] * np.sqrt(speaking.mean()) / (image.std(0).max() + 1e-20)))
    noise = draw_noise(rng, [], seconds, rate) if noise is None else noise
    noise = from_all_around(rng, noise, rate, microphones, waves)
    noise = LEVEL * (noise * 10 ** (-snr_db / 20) + rng.standard_normal(noise.shape) * 10 ** (-HISS_DB / 20))
    for _ in range(knocks):
        noise[:, rng.integers(noise.shape[1])] += LEVEL * knock(rng, frames, rate)
    sensitivities = 10 ** (rng.uniform(-1, 1, noise.shape[1]) * MISMATCH_DB / 20)
    heard = np.array(images) * sensitivities
    name = f"{rig}, {talk if isinstance(talk, str) else 'scripted'}{', walk' * bool(walk)}, {room.t60:.2f} s"
    return Scene(name, rate, heard, (heard.sum(0) + noise * sensitivities).astype(np.float32))
