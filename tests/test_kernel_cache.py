import os
import subprocess
import sys
from pathlib import Path

import rtsep

KERNEL = "from rtsep.dsp.jit import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
REPORT = "from chain.outer import outer; print(outer(), len(outer.stats.cache_hits))"


def test_a_cached_kernel_notices_a_change_two_files_away(tmp_path):
    def write(name, imports, value):
        (tmp_path / "chain" / f"{name}.py").write_text(KERNEL.format(name=name, imports=imports, value=value))

    def result_and_cache_hits():
        environment = os.environ | {"PYTHONPATH": str(Path(rtsep.__file__).parent.parent)}
        return subprocess.check_output([sys.executable, "-B", "-c", REPORT], cwd=tmp_path, env=environment).split()

    (tmp_path / "chain").mkdir()
    write("inner", "", "1")
    write("middle", "from chain import inner", "inner.inner()")
    write("outer", "from chain.middle import middle", "middle()")
    assert result_and_cache_hits() == [b"1", b"0"]
    assert result_and_cache_hits() == [b"1", b"1"]
    write("inner", "", "2")
    assert result_and_cache_hits() == [b"2", b"0"]
