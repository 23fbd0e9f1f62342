import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def test_the_wheel_runs_the_demo_with_nowhere_to_write_and_no_portaudio(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "rtsep/py.typed").exists() and (site / "rtsep/files/report/page.html").exists()
    assert sum(path.stat().st_size for path in (site / "rtsep/cli/demo_scene").iterdir()) < 1e6

    # Permissions do not bind root, but nobody can make a folder where a file is.
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    nowhere = str(site / "rtsep" / "py.typed")
    (site / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = kept | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"), nowhere) | {"PYTHONPATH": str(site)}
    program = "import rtsep.cli.separation, rtsep.cli.main as m; print(m.__file__); m.main(['demo', '--json'])"
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    origin, summary = said.splitlines()
    assert Path(origin).is_relative_to(site) and json.loads(summary)["gains"][-1]["sdr_gain_db"] > 9
    assert not list(site.rglob("*.nbc"))
