"""Imports point downward only, wherever in a module they stand."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import rtsep
from rtsep.methods import METHODS, load

PACKAGE = Path(rtsep.__file__).parent
LAYERS = [  # from the top; parts that share a line may not import each other
    "__main__",
    "cli",
    "__init__",
    "live",
    "files",
    "offline",
    "streaming",
    "postfilter",
    "tracking",
    "nlw_scng tabcd reverb",
    "methods metrics",
    "filters",
    "dsp",
    "options saving",
    "errors",
]
DEPTHS = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
RECORDS = ("rtsep.streaming.status.", "rtsep.streaming.events.", "rtsep.offline.findings.")  # what files/ writes down


def imports(source, package):
    """The full name of everything that is imported from rtsep."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.split(".")[0] == "rtsep"]


def imports_of(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        yield from imports(path.read_text("utf-8"), ".".join(path.relative_to(PACKAGE.parent).parent.parts))


def part_of(name):
    part = name.removeprefix("rtsep.").replace(":", ".").split(".")[0]
    return part if part in DEPTHS else "__init__"


def forbidden(part, names):
    return [name for name in names if part_of(name) != part and DEPTHS[part_of(name)] <= DEPTHS[part]]


def test_every_part_has_a_layer():
    assert {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")} <= DEPTHS.keys()


@pytest.mark.parametrize("part", DEPTHS)
def test_imports_point_downward(part):
    assert forbidden(part, imports_of(part)) == []


@pytest.mark.parametrize(
    "line",
    ["import rtsep.cli.main", "from rtsep import reverb", "from ..live import ring", "from rtsep import separate"],
)
def test_a_planted_import_is_found_inside_a_function(line):
    assert forbidden("tabcd", imports(f"def late():\n    {line}", "rtsep.tabcd"))


def test_files_run_no_engine_and_no_method():
    processing = range(DEPTHS["offline"], DEPTHS["nlw_scng"] + 1)
    assert [n for n in imports_of("files") if DEPTHS[part_of(n)] in processing and not n.startswith(RECORDS)] == []


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_entry_points_exist_at_or_below_the_engine_that_loads_them(method):
    for engine, entry_point in {"streaming": method.live, "offline": method.file, "reverb": method.dereverb}.items():
        if entry_point:
            assert load(entry_point) and not forbidden(engine, [entry_point])


def test_the_table_of_methods_loads_none_of_them():
    subprocess.run([sys.executable, "-c", "import sys, rtsep.methods; assert 'numpy' not in sys.modules"], check=True)
