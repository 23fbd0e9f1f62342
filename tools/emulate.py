"""Run the demo and the portable tests on Windows Python under Wine, or on Arm Linux Python under qemu.

This needs x86-64 Linux, micromamba, and Debian's wine, wine64 and pulseaudio for Windows, or qemu-user,
libc6-arm64-cross, libstdc++6-arm64-cross and libgcc-s1-arm64-cross for Arm. All else is installed into build/.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.15"
ARM_CPU, ARM_LIBRARIES = "cortex-a72", "/usr/aarch64-linux-gnu"  # a Raspberry Pi 4's, and where Debian puts them
ARM_WHEELS = [f"manylinux_2_{glibc}_aarch64" for glibc in range(17, 35)] + ["manylinux2014_aarch64"]
# Emulated, the whole suite would take hours. These hold the kernels, the atomics and the threads to account.
ARM_TESTS = "ring", "convolver", "bandwise_kernels", "callback", "background", "filters"
LAZY_TESTS = "imports_nothing_heavy or loads_none_of_them"
SINKS = {  # for tests/test_wasapi.py. Their channels are in Windows' order, or the server would mix them
    "room": "front-left,front-right",
    "array": "front-left,front-right,rear-left,rear-right",
    "surround": "front-left,front-right,front-center,lfe,rear-left,rear-right",
}

Python = tuple[list[str], dict[str, str]]  # the command, and its environment


def install(home: Path, version: str, platform: str, wheels: list[str], site: str) -> None:
    """Python, and what rtsep and its tests need. rtsep itself is run from a copy of this tree."""
    if not (home / site).exists():
        create = "create", "--yes", "--quiet", "--prefix", home, "--platform", platform, "--channel", "conda-forge"
        subprocess.run(["micromamba", *create, f"python={version}"], check=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # pip picks dependencies for the system that it runs on, so it would leave out pytest's colorama.
    needed = [*project["dependencies"], *project["optional-dependencies"]["plot"], "pytest", "hatchling", "colorama"]
    if not (stamp := home / "installed.txt").exists() or stamp.read_text() != str(needed):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile", "--target", home / site]
        tags = [f"--platform={tag}" for tag in wheels]
        subprocess.run([*pip, "--only-binary=:all:", f"--python-version={version}", *tags, *needed], check=True)
        subprocess.run([*pip, "--no-deps", "fast_bss_eval"], check=True)  # pure Python, but it has no wheel
        stamp.write_text(str(needed))


@contextmanager
def sound_server() -> Iterator[str]:
    """The address of a private PulseAudio, whose null sinks Wine offers as WASAPI devices."""
    with tempfile.TemporaryDirectory() as folder:
        sinks = [
            f"module-null-sink sink_name={name} sink_properties=device.description={name} channel_map={channels}"
            f" channels={channels.count(',') + 1} rate=48000 format=float32le norewinds=1"
            for name, channels in SINKS.items()
        ]
        modules = [f"--load={module}" for module in (*sinks, "module-native-protocol-unix")]
        private = os.environ | dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "PULSE_RUNTIME_PATH"), folder)
        command, socket = ["pulseaudio", "-n", "--exit-idle-time=-1", *modules], Path(folder, "native")
        with subprocess.Popen(command, env=private, stderr=subprocess.DEVNULL) as server:
            try:
                while not socket.exists():
                    if server.poll() is not None:
                        sys.exit("PulseAudio did not start")
                    time.sleep(0.1)
                yield f"unix:{socket}"
            finally:
                server.terminate()


@contextmanager
def windows(home: Path, version: str, tree: Path) -> Iterator[Python]:
    install(home, version, "win-64", ["win_amd64"], "Lib/site-packages")
    (home / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # Wine cannot answer its queries, and Python does without
    with sound_server() as address:
        environment = os.environ | {
            "WINEPREFIX": str(home / "wine"),
            "PYTHONPATH": f"Z:{tree}",  # for the programs that tests start
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",  # Microsoft's C library, and no offer to fetch .NET
            "WINEPATH": f"Z:{home};Z:{home / 'Library/bin'}",
            "OPENBLAS_CORETYPE": "Sandybridge",  # under Wine, its newer kernels crash NumPy's least squares
            "PULSE_SERVER": address,
            "RTSEP_NULL_SINKS": "1",
        }
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=environment, check=True)
        yield ["wine", str(home / "python.exe")], environment


@contextmanager
def arm(home: Path, version: str, tree: Path) -> Iterator[Python]:
    install(home, version, "linux-aarch64", ARM_WHEELS, f"lib/python{version}/site-packages")
    # Python takes this script for itself, so that the programs that tests start are emulated too.
    script, python = home / "bin/emulated-python", home / f"bin/python{version}"
    qemu = [str(shutil.which("qemu-aarch64")), "-cpu", ARM_CPU, "-L", ARM_LIBRARIES, "-0", str(script), str(python)]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(qemu)} "$@"\n')
    script.chmod(0o755)
    yield [str(script)], os.environ | {"NUMBA_CPU_NAME": ARM_CPU, "PYTHONPATH": str(tree)}


def copy_tree(tree: Path, version: str) -> None:
    """conda-forge's builds for other platforms come later than Linux's, and before 3.15 imports can only be eager."""
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    for name in tracked:
        content = (ROOT / name).read_bytes()
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        eager = re.sub(rb"(?m)^lazy ", b"", content).replace(b"node.is_lazy", b"False")
        (tree / name).write_bytes(content if version == PYTHON or not name.endswith(".py") else eager)


def run(command: list[str], tree: Path, environment: dict[str, str]) -> int:
    """Through pipes, since Python under Wine does not start with a file as a standard stream."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tree, env=environment, bufsize=0, **pipes) as job:
        while said := job.stdout.read(4096):
            os.write(sys.stdout.fileno(), said)
    return job.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", choices=(PYTHON, "3.14"), default=PYTHON, help="default: %(default)s")
    parser.add_argument("platform", choices=("windows", "arm"))
    parser.add_argument("tests", nargs=argparse.REMAINDER, help="pytest's arguments, to run only those")
    args = parser.parse_args()
    home = ROOT / "build" / f"{args.platform}-{args.python}"
    tree = home.with_name(f"{home.name}-tree")
    copy_tree(tree, args.python)
    platform, tests = (windows, []) if args.platform == "windows" else (arm, [f"tests/test_{n}.py" for n in ARM_TESTS])
    with platform(home, args.python, tree) as (python, environment):
        demo = ["rtsep", "demo", "--overwrite"]
        jobs = [["pytest", *args.tests]] if args.tests else [demo, ["pytest", *tests]]
        if args.python != PYTHON:
            environment["PYTEST_ADDOPTS"] = f'-k "not ({LAZY_TESTS})"'
        environment.pop("CI", None)  # a test whose program is missing there is skipped
        return max(run([*python, "-m", *job], tree, environment) for job in jobs)


if __name__ == "__main__":
    sys.exit(main())
