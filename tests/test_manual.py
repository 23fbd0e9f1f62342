"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import soundfile

from rtsep.cli.demo import scene
from rtsep.cli.main import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_python_examples_run_and_separate(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixture, _, rate = scene()
    soundfile.write("demo.mixture.wav", mixture[: 8 * rate], rate)
    names = {}
    exec("\n".join(blocks(ROOT / name, "python")), names)
    assert names["separator"].status.state == "separating"
    assert names["result"].sources.shape == (8 * rate, 2)


def test_every_command_line_is_understood():
    text = "\n".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = re.findall(r"(?:^|\| |&& |^ +)rtsep ([^|&#\n]+)", text, re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        assert callable(build_parser().parse_args(shlex.split(command)).run)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
