"""Seeded scenes made from a data folder, with each source's image at the microphones kept as the truth.

The folder holds:

    speech/*, speech_fullband/*   one dry talker per file; the second is for rates above 16 kHz
    noise/babble_restaurant.flac  a crowd
    rooms/ROOM/PLACE.flac         a two-channel response per place, named az_m030 (−30°), az_p060, left_* or right_*
    seats/RIG.npy                 16 kHz responses on two lines of places 5 mm apart: (seat, place, tap, microphone)
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from zlib import crc32

import numpy as np
import soundfile
import soxr
from scipy import fft
from scipy.signal import oaconvolve

LEVEL = 0.03  # RMS of one talker at the microphones
SOUND_M_PER_S = 343
SEAT_RATE = 16000
SEAT_SPACING_M = {"laptop": 0.06, "table": 0.2, "podcast": 0.9}
SWAY_HZ = (0.05, 0.4)  # a seated person's head wanders over seconds
TURN_S, TURN_GAP_S = (2.5, 5.5), (-0.6, 0.3)  # a negative gap is an interruption


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    rate: int
    images: np.ndarray  # (source, frames, microphone)
    mixture: np.ndarray  # float32 (frames, microphone): the images and the noise


@cache
def load(path: Path, rate: int) -> np.ndarray:
    samples, native = soundfile.read(path)
    return soxr.resample(samples, native, rate) if native != rate else samples


def rooms(data: Path) -> list[str]:
    return sorted(folder.name for folder in (data / "rooms").iterdir())


def angle_deg(place: Path) -> float:
    """Which side is positive differs between rooms."""
    kind, _, where = place.stem.partition("_")
    return float(where.replace("m", "-").replace("p", "+")) if kind == "az" else 45.0 if kind == "right" else -45.0


def chance(name: str, seed: int) -> np.random.Generator:
    """A generator of its own for each scene, so that no scene depends on which others are made."""
    return np.random.default_rng([crc32(name.encode()), seed])


def excerpt(path: Path, rng: np.random.Generator, seconds: float, rate: int) -> np.ndarray:
    """From a random point of a recording, which repeats if it must."""
    sound = load(path, rate)
    return sound.take(rng.integers(len(sound)) + np.arange(round(seconds * rate)), mode="wrap")


def talkers(data: Path, rng: np.random.Generator, seconds: float, rate: int, turns: bool = False) -> np.ndarray:
    """Two different dry voices, (source, frames), which speak all the time or in turn."""
    files = sorted((data / ("speech" if rate <= 16000 else "speech_fullband")).iterdir())
    voices = np.array([excerpt(files[index], rng, seconds, rate) for index in rng.permutation(len(files))[:2]])
    if not turns:
        return voices
    speaking, now, talker = np.zeros_like(voices), 0.0, rng.integers(2)
    while now < seconds:
        end = now + rng.uniform(*TURN_S)
        speaking[talker, round(now * rate) : round(end * rate)] = 1
        now, talker = end + rng.uniform(*TURN_GAP_S), 1 - talker
    return voices * speaking


def through(dry: np.ndarray, response: np.ndarray) -> np.ndarray:
    """(frames,) through (taps, microphones), cut to the same length."""
    return oaconvolve(dry[:, None], response, axes=0)[: len(dry)]


def assemble(name: str, rate: int, images: np.ndarray | list, noise: np.ndarray | float = 0.0, snr_db=50.0) -> Scene:
    """Add up images that are already at their levels, any noise, and the microphones' own hiss."""
    images = np.array(images)
    hiss = chance(name, 0).standard_normal(images.shape[1:]) * LEVEL * 2**0.5 * 10 ** (-snr_db / 20)
    return Scene(name, rate, images, (images.sum(0) + noise + hiss).astype(np.float32))


def levelled(image: np.ndarray, gain_db: float = 0.0) -> np.ndarray:
    return image * (LEVEL * 10 ** (gain_db / 20) / image.std())


def babble(
    data: Path, rng: np.random.Generator, seconds: float, rate: int, spacing: float, snr_db: float
) -> np.ndarray:
    """A crowd all around two omnidirectional microphones, `snr_db` below two talkers together."""
    crowd = excerpt(data / "noise/babble_restaurant.flac", rng, 2 * seconds, rate)
    frames = round(seconds * rate)
    first, other = fft.rfft([crowd[:frames], crowd[-frames:][::-1]])
    coherence = np.sinc(2 * spacing / SOUND_M_PER_S * fft.rfftfreq(frames, 1 / rate))
    second = coherence * first + np.sqrt(1 - coherence**2) * other
    return levelled(fft.irfft([first, second], frames).T, 3 - snr_db)


def still(
    data: Path,
    room: str,
    seed: int = 0,
    seconds: float = 20,
    rate: int = 16000,
    *,
    turns: bool = False,
    places: tuple[str, str] | None = None,
    snr_db: float = 50,
) -> Scene:
    """Two talkers within 3 dB of each other who keep still, at `places` or else in two distinct directions."""
    rng, files = chance(room, seed), {path.stem: path for path in sorted((data / "rooms" / room).iterdir())}
    if places is None:
        side = {name: np.sin(np.radians(angle_deg(path))) for name, path in files.items()}
        pairs = [(a, b) for a, b in combinations(files, 2) if abs(side[a] - side[b]) > 0.45]
        places = pairs[rng.integers(len(pairs))]
    voices, gains = talkers(data, rng, seconds, rate, turns), (0, rng.uniform(-3, 3))
    images = [levelled(through(v, load(files[p], rate)), gain) for v, p, gain in zip(voices, places, gains)]
    return assemble(f"{room} {' '.join(places)}", rate, images, snr_db=snr_db)


def wandering(dry: np.ndarray, responses: np.ndarray, rng: np.random.Generator, reach: float = 1.0) -> np.ndarray:
    """The image of a talker who wanders over `reach` of a line of places, with responses (place, tap, microphone)."""
    time = np.arange(len(dry)) / SEAT_RATE
    path = np.cos(2 * np.pi * np.outer(time, rng.uniform(*SWAY_HZ, 3)) + rng.uniform(0, 2 * np.pi, 3)).sum(1)
    position = (len(responses) - 1) / 2 * (1 + reach * path / abs(path).max())
    nearness = (np.clip(1 - abs(position - place), 0, 1) for place in range(len(responses)))
    return sum(through(dry * near, response) for near, response in zip(nearness, responses) if near.any())


def swaying(
    data: Path,
    rig: str,
    seed: int = 0,
    seconds: float = 30,
    *,
    turns: bool = False,
    reach: float = 1.0,
    snr_db: float = 25,
) -> Scene:
    """Two seated talkers at 16 kHz who sway by 3 cm times `reach`, in babble. Source 1 is on microphone 1's side."""
    rng, seats = chance(f"{rig} {turns}", seed), np.load(data / "seats" / f"{rig}.npy")
    voices = talkers(data, rng, seconds, SEAT_RATE, turns)
    images = [levelled(wandering(voice, seat, rng, reach)) for voice, seat in zip(voices, seats)]
    crowd = babble(data, rng, seconds, SEAT_RATE, SEAT_SPACING_M[rig], snr_db)
    return assemble(f"{rig}, {'in turns' if turns else 'both at once'}", SEAT_RATE, images, crowd)
