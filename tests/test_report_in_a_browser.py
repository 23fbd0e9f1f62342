import base64
import io
import os
import re

import numpy as np
import pytest
import soundfile as sf
import soxr
from commands import RATE, interview, rtsep, talk, tracks, wav
from needs import need
from PIL import Image

from rtsep.files.report import Report
from rtsep.offline.findings import Findings
from rtsep.offline.separation import Separation

NAME = '<img src=x onerror=alert(1)> $title & "é" \'.wav' if os.name == "posix" else "$title &amp; é '.wav"
PLAYERS = "[...document.querySelectorAll('audio')]"


@pytest.fixture(scope="module")
def browser():
    chromium = need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens a page, which must ask for no other file and raise no error."""
    page, troubles = browser.new_page(), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda trouble: troubles.append(trouble))
    page.on("request", lambda r: r.is_navigation_request() or r.url.startswith("data:") or troubles.append(r.url))

    def visit(path):
        page.goto(path.as_uri())
        until(page, f"{PLAYERS}.every(player => player.readyState > 2)")
        return page

    yield visit
    page.close()
    assert not troubles


def until(page, condition):
    for _ in range(500):
        if page.evaluate(condition):
            return
        page.wait_for_timeout(20)
    pytest.fail(f"never true: {condition}")


def embedded(html, kind):
    return [io.BytesIO(base64.b64decode(data)) for data in re.findall(f'"data:{kind};base64,(.*?)"', html)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, mixture = tmp_path_factory.mktemp("report"), interview()[0]
    late = np.stack([mixture[:, 0], np.roll(mixture[:, 1], RATE // 10)], 1)  # so that there is something to warn of
    rtsep("separate", wav(folder / NAME, late), "-o", folder, "--report")
    return next(folder.glob("*.report.html"))


def test_names_stay_text_and_findings_are_in_words(visit, report):
    page = visit(report)
    assert page.title() == page.inner_text("h1") == NAME
    assert "channel 2 started 0.100 s before channel 1" in page.inner_text("#warnings")
    assert "sooner at microphone 1" in page.inner_text("tr:has(.t1)")
    first, second = (page.evaluate(f"document.querySelector('.t{k} .lane path').getBBox().x") for k in (1, 2))
    assert first < 50 and 450 < second < 550
    assert page.evaluate("[...document.images].map(image => image.naturalHeight)") == [128] * 3


def test_players_switch_at_the_same_position(visit, report):
    page = visit(report)
    page.locator(".t0 img").click()  # in the middle
    until(page, f"{PLAYERS}[0].currentTime > 6.1")
    page.get_by_role("button", name="Source 2").click()
    assert page.evaluate(f"{PLAYERS}.map(player => player.paused)") == [True, True, False]
    until(page, f"{PLAYERS}[2].currentTime > {PLAYERS}[0].currentTime + 0.1")
    page.keyboard.press("Space")
    page.keyboard.press("1")
    _, first, second = page.evaluate(f"{PLAYERS}.map(player => player.currentTime)")
    assert 6.2 < second < 12 and first == pytest.approx(second, abs=0.02)
    assert page.evaluate(f"{PLAYERS}.every(player => player.paused)")
    assert page.evaluate(f"{PLAYERS}.map(player => player.duration)") == pytest.approx([12] * 3, abs=0.005)


def test_the_page_holds_the_sources_that_were_written(report):
    html = report.read_text("utf-8")
    for sound, picture, source in zip(
        embedded(html, "audio/mpeg")[1:], embedded(html, "image/png")[1:], tracks(report.parent).T, strict=True
    ):
        assert np.corrcoef(soxr.resample(*sf.read(sound), RATE), source)[0, 1] > 0.95
        brighter_first = np.diff([half.mean() for half in np.array_split(np.array(Image.open(picture)), 2, 1)]) < 0
        assert brighter_first == (source[: 6 * RATE].std() > source[6 * RATE :].std())


def test_an_hour_makes_a_small_page_with_excerpts_from_all_over(visit, tmp_path):
    minute = np.tile(talk()[0][::2], (10, 1))
    report, findings = Report(8000, 2), Findings(8000, 2)
    for _ in range(60):
        report.add_mixture(minute)
        report.add_sources(minute)
        findings.add(
            Separation(minute, None, None, 8000, [[(t, t + 0.4) for t in range(60)]] * 2, [0.2, -0.2], [], [27, -27])
        )
    (path := tmp_path / "hour.html").write_text(report.html("hour", findings, []), "utf-8")
    assert path.stat().st_size < 4e6
    page = visit(path)
    page.locator("#position").fill("3000")
    assert page.inner_text("#time") == "00:48:00.0" and page.evaluate(f"{PLAYERS}[0].currentTime") == 90
    assert "27° to that side" in page.inner_text("table")
