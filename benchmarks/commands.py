"""Time and peak memory of every command that works on files or pipes, on a short input and on a long one.

Each runs as its own process, so the figures include starting Python and loading the compiled kernels. Needs Unix.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from rtsep.cli.demo import scene

SHORT_S = 3
COMMANDS = {
    "separate": "separate mixture.wav -o out",
    "separate --suppress": "separate mixture.wav -o out --suppress",
    "separate --report": "separate mixture.wav -o out --report",
    "separate --format flac": "separate mixture.wav -o out --format flac",
    "separate --join, 100 ppm apart": "separate first.wav second.wav --join -o out",
    "separate --dereverb": "separate mixture.wav -o out --dereverb",
    "separate --streaming": "separate mixture.wav -o out --streaming",
    "separate --method t-abcd": "separate mixture.wav -o out --method t-abcd",
    "separate --method nlw-scng": "separate mixture.wav -o out --method nlw-scng",
    "dereverb": "dereverb mixture.wav -o out",
    "dereverb --method subtraction": "dereverb mixture.wav -o out --method subtraction",
    "stream": "stream --samplerate {rate}",
    "stream --suppress": "stream --samplerate {rate} --suppress",
    "stream --method nlw-scng": "stream --samplerate {rate} --method nlw-scng",
    "score": "score mixture.wav --references image1.wav image2.wav",
}
# A child inherits its parent's peak memory, so a small process starts each command and reports on it.
METER = """
import os, subprocess, sys, time
began, child = time.perf_counter(), subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(bool(status))
"""
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the units of ru_maxrss


def write_inputs(folder: Path, seconds: float, rate: int) -> Path:
    """The demo's scene, repeated, with hiss up to the top of the band."""
    mixture, images, native = scene()
    mixture, *images = (soxr.resample(signal, native, rate) for signal in (mixture, *images))
    mixture += 1e-4 * np.random.default_rng(0).standard_normal(mixture.shape, np.float32)
    second = soxr.resample(mixture[:, 1], rate, rate * 1.0001)
    signals = {
        "mixture.wav": mixture,
        "mixture.raw": mixture,
        "first.wav": mixture[:, :1],
        "second.wav": second[:, None],
    }
    folder.mkdir()
    for name, signal in (signals | {"image1.wav": images[0], "image2.wav": images[1]}).items():
        with soundfile.SoundFile(folder / name, "w", rate, signal.shape[1], "PCM_16") as file:
            for left in range(round(seconds * rate), 0, -len(signal)):
                file.write(signal[:left])
    return folder


def measure(command: str, folder: Path) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time, and peak megabytes."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    program = [sys.executable, "-c", METER, sys.executable, "-m", "rtsep", *command.split()]
    with (folder / "mixture.raw").open() as raw:
        done = subprocess.run(program, cwd=folder, stdin=raw, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"rtsep {command} failed:\n{done.stderr}")
    clock, processor, peak = map(float, done.stdout.split())
    return clock, processor, peak / MEGABYTE


def table(names: list[str], root: Path, rate: int, minutes: float) -> None:
    short, long = write_inputs(root / "short", SHORT_S, rate), write_inputs(root / "long", 60 * minutes, rate)
    print(f"\n| At {rate / 1000:g} kHz | {SHORT_S} s: time (s) | Peak (MB) | {minutes:g} min: time (s) | Processor (s) "
          "| Times real time | Peak (MB) |\n|---|---|---|---|---|---|---|")  # fmt: skip
    for name in names:
        command = COMMANDS[name].format(rate=rate)
        quick, _, small = min(measure(command, short) for _ in range(2))  # the first may have to compile
        clock, processor, peak = measure(command, long)
        cells = f"{quick:.2f} | {small:.0f} | {clock:.1f} | {processor:.1f} | {60 * minutes / clock:.0f} | {peak:.0f}"
        print(f"| `{name}` | {cells} |", flush=True)
    shutil.rmtree(short), shutil.rmtree(long)


def start_and_batch(folder: Path) -> None:
    print(f"`rtsep --help`: {np.median([measure('--help', folder)[0] for _ in range(9)]):.3f} s (median of 9).\n")
    cores = os.cpu_count()
    copies = " ".join(shutil.copy(folder / "mixture.wav", folder / f"{k}.wav").name for k in range(4 * cores))
    measure("separate 0.wav -o out", folder)
    one, every = (measure(f"separate {copies} -o out --jobs {jobs}", folder)[0] for jobs in (1, cores))
    print(f"{4 * cores} files of a minute at 48 kHz: {one:.1f} s on one core, {every:.1f} s on {cores}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2, help="of the long input; 30 at 96 kHz needs 6 GB of disk")
    parser.add_argument("--rates", type=int, nargs="+", default=[22050, 96000])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, metavar="ROW", help="just these rows")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        if not args.only:
            start_and_batch(write_inputs(Path(root) / "batch", 60, 48000))
        for rate in args.rates:
            table(args.only or list(COMMANDS), Path(root), rate, args.minutes)


if __name__ == "__main__":
    main()
