"""The scenes that the benchmark scores, as folders of files that any other method can read too.

A scene's folder holds image1.wav, image2.wav and so on: each talker alone, at every microphone. Without a mixture.wav
beside them, the mixture is their sum.
"""

from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks import scenes
from benchmarks.scenes import Scene
from rtsep.errors import AudioError

SECONDS = 20
PAIRS = "laptop", "table", "xy", "wide"
KINDS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {  # the rigs that the seeds take in turn, and the talk
    "In turns": (PAIRS, {"talk": "turns"}),
    "At once": (PAIRS, {}),
    "In noise": (PAIRS, {"talk": "turns", "snr_db": 7}),
    "Still": (PAIRS, {"liveliness": 0, "snr_db": 45}),
    "Hosts": (("podcast",), {"talk": "turns", "talkers": 3, "snr_db": 45}),
    "Ring": (("ring4",), {"talk": "turns", "talkers": 3}),
}


def drawn(speech: Path, kind: str, seed: int, parent: Path) -> Path:
    """Its folder. It is drawn only once."""
    rigs, options = KINDS[kind]
    rig = rigs[seed % len(rigs)]
    folder = parent / f"{kind.lower().replace(' ', '-')}-{rig}-{seed}"
    if not (folder / "mixture.wav").exists():
        scene = scenes.lively(speech, rig, seed, SECONDS, **options)
        folder.mkdir(parents=True, exist_ok=True)
        for k, image in enumerate(scene.images, 1):
            write(folder / f"image{k}.wav", image, scene.rate)
        write(folder / "mixture.wav", scene.mixture, scene.rate)
    return folder


def recorded(parent: Path) -> list[Path]:
    """The scenes in a folder that have two talkers or more."""
    return [folder for folder in sorted(parent.glob("*/")) if len(list(folder.glob("image*"))) > 1]


def write(path: Path, sound: np.ndarray, rate: int) -> None:
    """A run that is stopped leaves no part of a file for the next to take as whole."""
    soundfile.write(draft := path.with_suffix(".partial"), sound, rate, "FLOAT", format="WAV")
    draft.replace(path)


def read(folder: Path) -> Scene:
    paths = [*sorted(folder.glob("image*")), *folder.glob("mixture.wav")]
    sounds, rates = zip(*(soundfile.read(path, dtype="float32", always_2d=True) for path in paths))
    if len({(sound.shape, rate) for sound, rate in zip(sounds, rates)}) > 1:
        raise AudioError(f"the files in {folder} differ in length, channels or rate")
    mixed = paths[-1].name == "mixture.wav"
    images = np.array(sounds[: len(sounds) - mixed])
    return Scene(folder.name, rates[0], images, sounds[-1] if mixed else images.sum(0))
