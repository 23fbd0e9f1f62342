"""`denoise` beside rtsep followed by DeepFilterNet3, on the benchmark's scenes in noise. Prints a table as Markdown."""

import argparse
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from pystoi import stoi
from threadpoolctl import threadpool_limits

import rtsep
from benchmarks import peers, quality, scenes, suite
from benchmarks.page import table
from benchmarks.scenes import RATE, Scene

SCRIPT = Path(__file__).with_name("deepfilternet.py")
PEER_DELAY_MS = 40  # DeepFilterNet3's window of 20 ms, and two hops of look-ahead


def intelligibility(scene: Scene, path: Path) -> float:
    """Extended STOI in points, as a mean over both talkers."""
    y = soundfile.read(path)[0].T
    pairs = [[max(stoi(at, each, RATE, extended=True) for at in image.T) for each in y] for image in scene.images]
    return 50 * max(np.trace(pairs), np.trace(pairs[::-1]))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.noise", description=__doc__)
    parser.add_argument("python", type=Path, help="a Python that has what benchmarks/deepfilternet.py lists")
    scenes.add_speech(parser)
    parser.add_argument("--seed", type=int, default=500, help="the first of four; default: %(default)s")
    args = parser.parse_args()

    def script(*paths: Path) -> float:
        return float(subprocess.check_output([args.python, "-I", SCRIPT, *paths]))

    plain_ms, careful_ms = (1000 * rtsep.Separator(RATE, denoise=each).latency / RATE for each in (False, True))
    systems = {  # each with its delay, and whether DeepFilterNet3 follows
        "Microphones": (lambda x, rate: x, 0, False),
        "Live": (peers.live(), plain_ms, False),
        "Live, denoise": (peers.live(denoise=True), careful_ms, False),
        "Live, then DeepFilterNet3": (peers.live(), plain_ms + PEER_DELAY_MS, True),
        "On files, denoise": (peers.whole_file(denoise=True), np.nan, False),
        "On files, then DeepFilterNet3": (peers.whole_file(), np.nan, True),
    }
    if peers.HAS_OOBSS:
        systems["oobss, then DeepFilterNet3"] = peers.online_auxiva(0.256), 256 + PEER_DELAY_MS, True
    rows = defaultdict(list)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        cases = [suite.read(suite.drawn(args.speech, "In noise", args.seed + k, Path(folder))) for k in range(4)]
        for name, (system, delay_ms, followed) in systems.items():
            system(cases[0].mixture, RATE)  # compiles or loads it
            for scene in cases:
                began, path = time.process_time(), Path(folder, "output.wav")
                outputs, seconds = system(scene.mixture, RATE), time.process_time() - began
                suite.write(path, outputs, RATE)
                cost = 100 * (seconds + (script(path, path) if followed else 0)) / suite.SECONDS
                gain_db, estoi = quality.gains(scene, path)[0], intelligibility(scene, path)
                rows[name].append([gain_db, estoi, script(path), delay_ms, cost])
    means = {name: np.mean(row, 0) for name, row in rows.items()}
    cells = {name: [gain, estoi, f"{mos:.2f}", *rest] for name, (gain, estoi, mos, *rest) in means.items()}
    table("In a crowd", ["Gain in SDR (dB)", "ESTOI (points)", "DNSMOS", "Delay (ms)", "Cost (%)"], cells)


if __name__ == "__main__":
    main()
