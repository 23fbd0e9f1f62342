import os
import subprocess
import sys
from pathlib import Path

import pytest

import rtsep

KERNEL = "from rtsep.dsp.jit import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
REPORT = "from chain.outer import outer; print(outer(), len(outer.stats.cache_hits))"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "chain").mkdir()
    write(tmp_path, "inner", "", "1")
    write(tmp_path, "middle", "from chain import inner", "inner.inner()")
    write(tmp_path, "outer", "from chain.middle import middle", "middle()")
    return tmp_path


def write(folder, name, imports, value):
    (folder / "chain" / f"{name}.py").write_text(KERNEL.format(name=name, imports=imports, value=value))


def result_and_cache_hits(folder, first=""):
    places = {"PYTHONPATH": str(Path(rtsep.__file__).parent.parent), "NUMBA_CACHE_DIR": str(folder / "cache")}
    said = subprocess.check_output([sys.executable, "-B", "-c", first + REPORT], cwd=folder, env=os.environ | places)
    return tuple(map(int, said.split()))


def test_a_cached_kernel_notices_a_change_two_files_away(folder):
    assert result_and_cache_hits(folder) == (1, 0)
    assert result_and_cache_hits(folder) == (1, 1)
    write(folder, "inner", "", "2")
    assert result_and_cache_hits(folder) == (2, 0)


def test_a_cached_kernel_notices_another_release_of_rocket_fft(folder):
    result_and_cache_hits(folder)
    (release := folder / "rocket_fft-99.dist-info").mkdir()
    (release / "METADATA").write_text("Name: rocket-fft\nVersion: 99\n")
    assert result_and_cache_hits(folder) == (1, 0)


def test_a_damaged_cache_is_compiled_again_and_mended(folder):
    result_and_cache_hits(folder)
    inner, middle, outer = sorted(folder.rglob("*.nbc"))
    flipped = bytearray(outer.read_bytes())
    flipped[len(flipped) // 4] ^= 1
    outer.write_bytes(flipped)
    middle.write_bytes(middle.read_bytes()[:-100])
    inner.write_bytes(b"")
    assert result_and_cache_hits(folder) == (1, 0)
    assert result_and_cache_hits(folder) == (1, 1)


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_neither_fails_the_job_nor_revives_old_code(folder):
    result_and_cache_hits(folder)
    write(folder, "inner", "", "2")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert result_and_cache_hits(folder, full) == (2, 0)
    assert result_and_cache_hits(folder) == (2, 0)
