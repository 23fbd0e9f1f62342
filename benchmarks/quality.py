"""Each system's outputs for a scene, as files, and their gain in SDR. So any other method's files score alike."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks import peers, suite
from benchmarks.page import scored
from benchmarks.scenes import Scene
from rtsep.errors import AudioError

FRAMES_S, OOBSS_FRAMES_S = (0.256, 0.512, 1.024), (0.128, 0.256, 0.512)
WORST_DB = -20.0  # what a talker counts who is silenced, or has no output


class Entry(NamedTuple):
    name: str
    frame_s: float  # of a peer that is tried at several lengths, and otherwise 0
    system: peers.System

    @property
    def folder(self) -> str:
        return self.name.replace(", ", "-").replace(" ", "-") + f"-{1000 * self.frame_s:.0f}ms" * bool(self.frame_s)


class Result(NamedTuple):
    system: str
    frame_s: float
    scene: str
    gain_db: float  # the mean over the talkers
    worst_db: float


def entries(talkers: int, with_peers: bool) -> Iterator[Entry]:
    yield Entry("rtsep live", 0, peers.live(sources=talkers))
    yield Entry("rtsep live, denoise", 0, peers.live(sources=talkers, denoise=True))
    if with_peers:
        yield from (Entry("oobss", s, peers.online_auxiva(s)) for s in OOBSS_FRAMES_S if peers.HAS_OOBSS)
        yield Entry("Automatic mixer", 0, peers.automatic_mixer)
    yield Entry("rtsep on files", 0, peers.whole_file(sources=talkers))
    yield Entry("rtsep on files, denoise", 0, peers.whole_file(sources=talkers, denoise=True))
    if with_peers:
        yield from (Entry("AuxIVA", s, peers.auxiva(s, talkers)) for s in FRAMES_S)
        yield from (Entry("ILRMA", s, peers.ilrma(s)) for s in FRAMES_S)
        yield from (Entry("FastMNMF2", s, peers.fastmnmf2(s, talkers)) for s in FRAMES_S)


def gains(scene: Scene, path: Path) -> tuple[float, float]:
    """Over the whole scene: the mean talker's, and the worst one's."""
    if not path.exists():
        raise AudioError(f"{path} is missing: each scene needs a file of its name, with a channel for each talker")
    outputs, rate = soundfile.read(path, dtype="float32", always_2d=True)
    if (rate, len(outputs)) != (scene.rate, len(scene.mixture)):
        raise AudioError(f"{path} must have the scene's {len(scene.mixture)} frames at {scene.rate} Hz")
    each = np.fmax(scored(scene, np.nan_to_num(outputs, posinf=0, neginf=0)).sdr_gain, WORST_DB)
    return float(each.mean()), float(each.min())


def results(folder: Path, outputs: Path, others: list[Path], with_peers: bool) -> list[Result]:
    """Of the scene in `folder`. The peers' files in `outputs` are kept from run to run, since they are slow."""
    scene, found = suite.read(folder), []
    with threadpool_limits(1):
        for entry in entries(len(scene.images), with_peers):
            path = outputs / entry.folder / f"{scene.name}.wav"
            if not (entry.frame_s and path.exists()):
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    suite.write(path, entry.system(scene.mixture, scene.rate), scene.rate)
                except np.linalg.LinAlgError:  # a peer that fails gains nothing
                    suite.write(path, scene.mixture, scene.rate)
            found.append(Result(entry.name, entry.frame_s, scene.name, *gains(scene, path)))
        return found + [Result(each.name, 0, scene.name, *gains(scene, each / f"{scene.name}.wav")) for each in others]
