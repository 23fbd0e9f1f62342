"""Run the demo, the tests or the benchmark on a machine that has only Python. Everything is installed into .venv."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
JOBS = {  # the extras that a job needs, and the module that it runs
    "demo": ("", ["rtsep", "demo"]),
    "test": ("[test]", ["pytest", "--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]),
    "benchmark": ("[benchmarks]", ["benchmarks"]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to the job")
    args = parser.parse_args()
    extras, command = JOBS[args.job]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    print("Installing into .venv", file=sys.stderr)
    # The newest numba and av have no wheels for some Macs, and building them needs LLVM and FFmpeg.
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--prefer-binary", "--editable", f".{extras}"]
    return subprocess.call(install, cwd=ROOT) or subprocess.call([PYTHON, "-m", *command, *args.options], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
