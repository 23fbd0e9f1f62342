"""`rtsep live` at 48 kHz on a private JACK server: time to first sound, processor and memory. Linux only.

The callback's own times come from `rtsep latency`. With --background, this times `Separator.process` instead.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import soxr

from rtsep import Separator
from rtsep.cli.demo import scene
from rtsep.live.devices import JACK, Device, Route
from rtsep.live.session import TICK_S, Session
from rtsep.streaming.worker import Worker

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from jack_rig import rig, rtsep, wait_for

RATE, PERIOD = 48000, 128
STARTS = 5
STEADY_S = 20
BLOCK_S, TIMED_S = 0.01, 60


def usage(pid: int) -> tuple[float, float]:
    """Processor seconds so far, and resident megabytes without the JACK server's shared memory."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    kilobytes = re.findall(r"Rss(?:Anon|File):\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), sum(map(int, kilobytes)) / 1024


def run(mixture: np.ndarray, cache: str, seconds: float) -> tuple[float, float, float, float]:
    """Clock and processor time until the first sound, the share of a core over `seconds`, and the memory then."""
    with tempfile.TemporaryDirectory() as folder, rig(Path(folder), mixture, rate=RATE, period=PERIOD) as jack:
        command = "live", "--input", "mics", "--output", "phones", "--record", folder
        began = time.monotonic()
        with rtsep(jack.environment | {"NUMBA_CACHE_DIR": cache}, *command) as live:
            wait_for(jack.heard[: RATE // 10].any, live)
            sounding, (before, _) = time.monotonic(), usage(live.pid)
            time.sleep(seconds)
            after, megabytes = usage(live.pid)
            return sounding - began, before, (after - before) / (time.monotonic() - sounding), megabytes


def memory_over(mixture: np.ndarray, minutes: int) -> list[float]:
    """Megabytes after each minute, with the callback, the updater and the session's watch driven at full speed."""
    device = Device(-1, "no device", JACK, 2, 2, RATE)
    session, size = Session(Separator(RATE, keep="left"), Route(RATE, device, device)), round(TICK_S * RATE)
    blocks, megabytes = mixture[: len(mixture) // size * size].reshape(-1, size, 2), []
    for tick in range(1, round(60 * minutes / TICK_S) + 1):
        session.engine.call(blocks[tick % len(blocks)])
        session.engine.updater.step()
        session.tick()
        session.backlog.take()
        if tick % round(60 / TICK_S) == 0:
            megabytes.append(usage(os.getpid())[1])
    return megabytes


def process_times(mixture: np.ndarray, background: bool, busy: bool) -> np.ndarray:
    """Milliseconds for each block, in real time. If `busy`, another thread wants the interpreter lock all along."""
    blocks = np.resize(mixture, (round(TIMED_S / BLOCK_S), round(BLOCK_S * RATE), 2))
    hog = Worker(lambda: sum(n for n in range(100_000)), 0) if busy else nullcontext()
    with Separator(RATE, keep="front", background=background) as separator:
        separator.warm_up()
        times, start_s = [], time.perf_counter()
        with hog:
            for number, block in enumerate(blocks):
                time.sleep(max(start_s + number * BLOCK_S - time.perf_counter(), 0))
                began_s = time.perf_counter()
                separator.process(block)
                times.append(time.perf_counter() - began_s)
    return 1000 * np.array(times)


def print_process_times(mixture: np.ndarray) -> None:
    print("| `background` | Python | Median (ms) | 99% | 99.9% | Worst |\n|---|---|--:|--:|--:|--:|")
    for background, busy in (False, False), (True, False), (True, True):
        figures = np.percentile(process_times(mixture, background, busy), [50, 99, 99.9, 100], method="higher")
        print(f"| {background} | {'busy' if busy else 'idle'} |", *(f"{ms:.2f} |" for ms in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="of simulated sound, for the growth of memory")
    parser.add_argument("--background", action="store_true", help=f"time blocks of {1000 * BLOCK_S:g} ms in Python")
    args = parser.parse_args()
    mixture, _, rate = scene()
    mixture = soxr.resample(mixture, rate, RATE)
    if args.background:
        return print_process_times(mixture)
    with tempfile.TemporaryDirectory() as cache:
        compiling_s, compiling_cpu_s, _, compiling_mb = run(mixture, cache, 0)
        start_s, start_cpu_s, _, _ = np.median([run(mixture, cache, 0) for _ in range(STARTS)], 0)
        _, _, share, megabytes = run(mixture, cache, STEADY_S)
    print("| Figure | Measured |\n|---|--:|")
    print(f"| First sound, with everything to compile | {compiling_s:.1f} s ({compiling_cpu_s:.1f} s of processor) |")
    print(f"| First sound afterwards, median of {STARTS} | {start_s:.2f} s ({start_cpu_s:.2f} s of processor) |")
    print(f"| Processor, all threads, playing and recording | {share:.1%} of a core |")
    print(f"| Memory, playing and recording | {megabytes:.0f} MB |")
    print(f"| Memory in the run that compiles | {compiling_mb:.0f} MB |", flush=True)
    grown = memory_over(mixture, args.minutes)
    print(f"| Growth of memory from minute 1 to minute {args.minutes}, simulated | {max(grown) - grown[0]:.1f} MB |")


if __name__ == "__main__":
    main()
