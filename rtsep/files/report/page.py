"""Filling in the page. Whatever comes from the user goes through `escape`."""

from base64 import b64encode
from html import escape
from pathlib import Path
from string import Template

import numpy as np

from rtsep.files.report.digest import CHUNK_S, Digest, height
from rtsep.offline.findings import Findings
from rtsep.streaming.status import Turn

PLAYBACK_PEAK = 0.5  # the loudest excerpt is brought to this, and all the others by the same gain
WIDTH = 1000  # of the drawings, in their own units; finer detail is merged
AHEAD_MS = 0.02  # a smaller delay has no side
TICKS_S = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600)
MOST_TICKS = 10
SIDES = "to the left", "to the right"
MARKED_HZ = (250, 1000, 3000)


class Report:
    """Hears the mixture and the sources as they pass."""

    def __init__(self, samplerate: int, sources: int, partner: int = 2) -> None:
        """Delays are between microphone 1 and its `partner`."""
        self._partner = partner
        self._tracks = [Digest(samplerate) for _ in range(1 + sources)]

    def add_mixture(self, block: np.ndarray) -> None:
        self._tracks[0].add(block[:, :2])

    def add_sources(self, block: np.ndarray) -> None:
        for k, track in enumerate(self._tracks[1:]):
            track.add(block[:, k : k + 1])

    def html(self, title: str, findings: Findings, warnings: list[str]) -> str:
        del self._tracks[1 + len(findings.turns) :]
        for track in self._tracks:
            track.finish()
        seconds, starts = findings.frames / findings.samplerate, list(self._tracks[0].excerpts)
        whole = len(starts) * CHUNK_S >= seconds
        heard = [(0.0, seconds)] if whole else [(float(start), min(start + CHUNK_S, seconds)) for start in starts]
        gain = PLAYBACK_PEAK / (max(track.peak for track in self._tracks) + 1e-20)
        names = ["Mixture", *(f"Source {k}" for k in range(1, len(self._tracks)))]
        note = (
            f"To stay small, this page holds {len(starts)} excerpts of {CHUNK_S} s, which are marked on the time axis."
        )
        return Template(Path(__file__).with_name("page.html").read_text("utf-8")).substitute(
            title=escape(title),
            facts=f"{_clock(seconds)} at {findings.samplerate / 1000:g} kHz",
            warnings="".join(f"<li>{escape(warning)}</li>" for warning in warnings),
            seconds=seconds,
            excerpts=[list(span) for span in heard],
            buttons="".join(f'<button class="t{k}" data-track="{k}">{name}</button>' for k, name in enumerate(names)),
            note="" if whole else note,
            tracks="".join(self._track(k, name, findings, gain) for k, name in enumerate(names)),
            axis=_lane([] if whole else heard, seconds) + _ticks(seconds),
            directions=_directions(findings, self._partner),
            sources="".join(_row(findings, k, self._partner) for k in range(len(findings.turns))),
        )

    def _track(self, k: int, name: str, findings: Findings, gain: float) -> str:
        track, seconds = self._tracks[k], findings.frames / findings.samplerate
        picture, sound = (b64encode(data).decode() for data in (track.png(self._tracks[0].brightest), track.mp3(gain)))
        marks = "".join(
            f'<small style="bottom:{height(hz, findings.samplerate):.0%}">{hz / 1000:g} kHz</small>' for hz in MARKED_HZ
        )
        lane = _lane([(turn.start_s, turn.end_s) for turn in findings.turns[k - 1]], seconds) if k else ""
        return (
            f'<section class="track t{k}" data-track="{k}"><h3>{name}</h3>'
            f'<figure><img alt="Spectrogram of {name.lower()}" src="data:image/png;base64,{picture}">{marks}</figure>'
            f'{lane}<audio preload="auto" src="data:audio/mpeg;base64,{sound}"></audio></section>'
        )


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def _lane(spans: list[tuple[float, float]], seconds: float) -> str:
    """Bars along the time axis."""
    filled = np.zeros(WIDTH, bool)
    for start, end in spans:
        filled[(left := round(WIDTH * start / seconds)) : max(round(WIDTH * end / seconds), left + 1)] = True
    edges = np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2)
    bars = "".join(f"M{left} 0H{right}V1H{left}Z" for left, right in edges)
    return f'<svg class="lane" viewBox="0 0 {WIDTH} 1" preserveAspectRatio="none"><path d="{bars}"/></svg>'


def _ticks(seconds: float) -> str:
    step = next((step for step in TICKS_S if seconds / step <= MOST_TICKS), seconds)
    label = _clock if step >= 1 else "{:.1f} s".format
    times = np.arange(0, 0.96 * seconds, step)
    return (
        '<div class="ticks">'
        + "".join(f'<small style="left:{t / seconds:.2%}">{label(t)}</small>' for t in times)
        + "</div>"
    )


def _directions(findings: Findings, partner: int) -> str:
    """Each turn as a dash, at the height of its angle, or of its delay where there are no angles."""
    seconds = findings.frames / findings.samplerate
    angles = [abs(turn.angle_deg) for turns in findings.turns for turn in turns if turn.angle_deg is not None]

    def place(turn: Turn) -> float:
        return (turn.angle_deg if angles else turn.delay_ms) or 0.0

    placed = [[turn for turn in turns if turn.delay_ms is not None] for turns in findings.turns]
    top = (
        (90 if max(angles) <= 90 else 180)
        if angles
        else round(max([0.1, *(abs(place(t)) for turns in placed for t in turns)]) + 0.05, 1)
    )
    paths = ""
    for k, turns in enumerate(placed, 1):
        spans = [
            (WIDTH * turn.start_s / seconds, -40 * place(turn) / top, WIDTH * turn.end_s / seconds) for turn in turns
        ]
        dashes = {f"M{left:.0f} {y:.0f}H{right + 1:.0f}" for left, y, right in spans}
        paths += f'<path class="t{k}" d="{"".join(sorted(dashes))}"/>'
    labels = [f"{top:g} ms sooner at microphone {m}" for m in (1, partner)]
    if angles:
        labels = [
            f"{top:g}° {side}" for side in (SIDES if partner > 2 else ("toward microphone 1", "toward microphone 2"))
        ]
    return (
        f'<svg viewBox="0 -50 {WIDTH} 100" preserveAspectRatio="none" role="img" aria-label="Directions over time">'
        f'<path class="grid" d="M0 -40H{WIDTH}M0 0H{WIDTH}M0 40H{WIDTH}"/>{paths}</svg>'
        f'<small style="bottom:90%">{labels[0]}</small>'
        '<small style="bottom:50%">straight ahead</small>'
        f'<small style="bottom:10%">{labels[1]}</small>'
    )


def _row(findings: Findings, k: int, partner: int) -> str:
    active_s, (delay, angle) = findings.active_s(k), findings.place(k)
    if delay is None:
        where = "nobody was found"
    elif angle is not None and partner > 2:
        where = f"{abs(angle):.0f}° {SIDES[angle < 0]}"
    elif abs(delay) < AHEAD_MS:
        where = f"equally far from {'both microphones' if partner == 2 else f'microphones 1 and {partner}'}"
    else:
        where = f"{abs(delay):.2f} ms sooner at microphone {1 if delay > 0 else partner}"
        where += "" if angle is None else f", {abs(angle):.0f}° to that side"
    share = active_s * findings.samplerate / findings.frames
    cells = (f"{_clock(active_s)} ({share:.0%})", f"{findings.level_db(k):.0f} dBFS" if active_s else "", where)
    return f'<tr><th class="t{k + 1}">Source {k + 1}</th>' + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"
