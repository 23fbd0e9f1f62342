"""What `rtsep live` shows, and what its keys do."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.console import Group
from rich.text import Text

from rtsep.cli.progress import printable
from rtsep.live.blocks import Block
from rtsep.live.session import Session
from rtsep.options import DENOISE_DB
from rtsep.streaming.separator import Separator
from rtsep.streaming.status import SourceStatus, partner_of

LISTENING_KEYS = {"b": "both", "r": "raw", "k": "kept"}
HEARING = {"both": "both sources", "raw": "the microphones", "kept": "the kept voice"}
KEYS = (
    {"{numbers}": "source", "b": "{both}", "r": "raw", "k": "kept", "c": "keep another", "q": "quit"},
    {"s": "swap", "f": "freeze", "x": "reset", "m": "suppress", "n": "denoise"},
)
KEEPING_KEYS = "k", "c"  # only with --keep
SWITCHES = {"f": "frozen", "m": "suppress", "n": "denoise"}
COLOURS = ("cyan", "magenta", "yellow", "blue", "red", "white")  # of the sources
STATE_STYLES = {"separating": "bold green", "struggling": "bold yellow"}

FLOOR_DB = -60.0
FALL_DB_PER_S = 30.0  # of a meter
CLIPPING, CLIP_HOLD_S = 0.99, 2.0
LOAD_S = 1.0  # over which the processor's load is averaged
NARROWEST_SCALE_MS = 0.5  # without --spacing, the scale of directions spans this delay, or the largest one seen
LABEL, READING, WIDEST = 15, 16, 120  # columns


class Display:
    def __init__(self, session: Session, file: Path | None = None) -> None:
        self._session, route = session, session.engine.route
        self.title = printable(" → ".join(end.name for end in (file, route.input, route.output) if end))
        self._microphones, self._sources = session.engine.separator.microphones, session.engine.separator.sources
        self._partner = partner_of(self._microphones)
        self._kept_label = "To the call" if session.virtual else "Kept"
        self._numbers = [str(k + 1) for k in range(self._sources)]
        self._levels_db, self._clipped_s = np.full((2, self._microphones + self._sources), -np.inf)
        self._load, self._load_since = 0.0, (time.monotonic(), time.process_time())
        self._scale_ms, self._denoise_db = NARROWEST_SCALE_MS, session.engine.separator.denoise or DENOISE_DB

    def press(self, key: str) -> None:
        separator = self._session.engine.separator
        if key in KEEPING_KEYS and not separator.keep:
            return
        if key in (*LISTENING_KEYS, *self._numbers):
            self._session.listen(LISTENING_KEYS.get(key, key))
        elif key == "c":
            _keep_another(separator)
        elif key == "s":
            separator.swap()
        elif key == "x":
            separator.reset()
        elif switch := SWITCHES.get(key):
            setattr(separator, switch, not getattr(separator, switch) and (self._denoise_db if key == "n" else True))

    def measure(self, block: Block) -> None:
        peaks, (then_s, used_s) = abs(np.hstack([block.microphones, block.sources])).max(0), self._load_since
        fall_db = FALL_DB_PER_S * len(block.sources) / self._session.engine.route.samplerate
        self._levels_db = np.maximum(20 * np.log10(np.clip(peaks, 1e-9, 10)), self._levels_db - fall_db)
        self._clipped_s[peaks >= CLIPPING] = self._session.time_s
        if (now_s := time.monotonic()) > then_s + LOAD_S:
            self._load = (time.process_time() - used_s) / (now_s - then_s)
            self._load_since = now_s, time.process_time()

    @property
    def kept(self) -> str:
        """Who is in the kept voice, and who is muted. Empty without --keep."""
        if not self._session.engine.separator.keep:
            return ""
        sources = self._session.status.sources
        talkers = [(k, source.kept) for k, source in enumerate(sources, 1) if source.delay_ms is not None]
        if not talkers:
            return "everything, until a talker is known"
        passed, muted = (" and ".join(str(k) for k, kept in talkers if kept == wanted) for wanted in (True, False))
        if "and" in passed:
            return f"sources {passed}, since either may be you"
        return (f"source {passed}" if passed else "nobody") + (f"; muted: source {muted}" if muted else "")

    @property
    def state(self) -> str:
        status = self._session.status
        return status.state + (f" ({status.fault})" if status.fault else "")

    def line(self) -> str:
        """For where there is no terminal."""
        places = [f"source {k}: {self._place(source)}" for k, source in enumerate(self._session.status.sources, 1)]
        figures = ", ".join(f"{name.lower()} {value}" for name, value in self._figures().items())
        kept = [f"{self._kept_label.lower()}: {self.kept}"] if self.kept else []
        parts = [self.state + self._separation(), *places, *kept]
        return f"{_clock(self._session.time_s)}  {'; '.join(parts)}; {figures}"

    def screen(self, columns: int, messages: Sequence[str]) -> Group:
        session, status, separator = self._session, self._session.status, self._session.engine.separator
        width = min(columns, WIDEST) - 1
        bar = max(width - LABEL - READING, 9)
        pace = f"{separator.samplerate / 1000:g} kHz, blocks of {session.engine.blocksize}"
        title = Text.assemble((" rtsep  ", "bold"), self.title)
        title.truncate(max(width - len(pace) - 2, 8), overflow="ellipsis", pad=True)
        figures = [Text.assemble((f"{name} ", "dim"), value) for name, value in self._figures().items()]
        chosen = ["suppressing"] * separator.suppress + ["denoising"] * bool(separator.denoise)
        switches = ", ".join([*chosen, f"filters {'frozen' if separator.frozen else 'learning'}"])
        words = {"numbers": " ".join(self._numbers), "both": "both" if self._sources == 2 else "all"}
        keys = [
            [
                Text.assemble((key.format(**words), "bold"), " ", (what.format(**words), "dim"))
                for key, what in row.items()
                if key not in KEEPING_KEYS or separator.keep
            ]
            for row in KEYS
        ]
        rows = [
            title + Text(f"  {pace}", "dim"),
            Text(),
            *(_row(f"Microphone {k + 1}", self._meter(k, bar, "green")) for k in range(self._microphones)),
            Text(),
            *(
                _row(f"Source {k + 1}", self._meter(self._microphones + k, bar, COLOURS[k], each.active))
                for k, each in enumerate(status.sources)
            ),
            Text(),
            _row("Direction", self._compass(status.sources, bar)),
            *(
                _row("", Text.assemble((f"source {k + 1}: {self._place(each)}", COLOURS[k]), self._mark(each)))
                for k, each in enumerate(status.sources)
            ),
            Text(),
            _row("State", Text.assemble((self.state, STATE_STYLES.get(status.state, "bold")), self._separation())),
            *[_row(self._kept_label, Text(self.kept, "bold"))] * bool(self.kept),
            _row("Hearing", Text.assemble(self._hearing(), "; ", switches)),
            Text(),
            Text(" ") + Text("    ").join(figures),
            Text(),
            *(Text(" ") + Text("  ").join(row) for row in keys),
            Text(),
        ]
        for row in rows:
            row.truncate(columns)
        return Group(*rows, *(Text(f" {message}", "yellow") for message in messages))

    def _meter(self, index: int, width: int, colour: str, active: bool = False) -> Text:
        level_db = max(self._levels_db[index], FLOOR_DB)
        lit = min(round(width * (1 - level_db / FLOOR_DB)), width)
        clipped = self._session.time_s < self._clipped_s[index] + CLIP_HOLD_S
        return Text.assemble(
            ("━" * lit, f"bold {colour}"),
            ("·" * (width - lit), "dim"),
            f" {level_db:4.0f} dB " if level_db > FLOOR_DB else " " * 9,
            (" CLIP ", "bold white on red") if clipped else (" active" if active else "", colour),
        )

    def _compass(self, sources: Sequence[SourceStatus], width: int) -> Text:
        half = max((width - 13) // 2, 2)
        cells = [Text("┼" if cell == 0 else "─", "dim") for cell in range(-half, half + 1)]
        self._scale_ms = max(self._scale_ms, *(abs(source.delay_ms or 0) for source in sources))
        around = self._microphones > 2 and any(source.angle_deg is not None for source in sources)
        for k, source in enumerate(sources):
            if source.delay_ms is not None:
                left = (
                    source.delay_ms / self._scale_ms
                    if source.angle_deg is None
                    else source.angle_deg / (180 if around else 90)
                )
                style = f"bold {COLOURS[k]}" + (" reverse" if source.active else "")
                cells[half - round(left * half)] = Text(str(k + 1), style)
        return Text.assemble(
            ("left  " if around else "mic 1 ", "dim"), *cells, (" right" if around else f" mic {self._partner}", "dim")
        )

    def _separation(self) -> str:
        gain_db = self._session.status.separation_db
        return "" if gain_db is None else f", about {gain_db:.0f} dB cleaner than the microphones"

    def _hearing(self) -> str | tuple[str, str]:
        session = self._session
        if session.guard.confirmed:
            return "muted by feedback (b unmutes)", "bold red"
        if not session.engine.route.output:
            return "nothing, playback is off"
        hearing = HEARING.get(session.listening, f"source {session.listening}")
        return hearing if self._sources == 2 else hearing.replace("both", "all")

    def _mark(self, source: SourceStatus) -> str | tuple[str, str]:
        if not self.kept or source.delay_ms is None:
            return ""
        return (f"  {self._kept_label.lower()}", "bold green") if source.kept else ("  muted", "bold red")

    def _place(self, source: SourceStatus) -> str:
        if source.delay_ms is None:
            return "nobody yet"
        side = f"microphone {1 if source.delay_ms > 0 else self._partner}"
        if source.angle_deg is None:
            return f"{abs(source.delay_ms):.2f} ms sooner at {side}"
        side = side if self._microphones == 2 else "the left" if source.angle_deg > 0 else "the right"
        return f"{abs(source.angle_deg):.0f}° toward {side}"

    def _figures(self) -> dict[str, str]:
        session, recorder = self._session, self._session.recorder
        recorded = _clock(recorder.frames / session.engine.route.samplerate) if recorder else "off"
        offset_ms = abs(session.status.offset_ms)
        return {
            "Delay": f"{session.delay_ms:.1f} ms" + (f" + {offset_ms:.1f} ms of offset" if offset_ms else ""),
            "Processor": f"{self._load:.0%}",
            "Dropouts": str(session.engine.dropouts),
            "Recording": "FAILED" if recorder and recorder.error else recorded,
        }


def _keep_another(separator: Separator) -> None:
    """The talker after the one who is kept, or the first. After a lone talker comes whoever speaks next."""
    sources = separator.status.sources
    talkers = [k for k, source in enumerate(sources) if source.delay_ms is not None]
    kept = [k for k in talkers if sources[k].kept]
    if len(kept) == 1:
        turn = talkers if len(talkers) > 1 else list(range(len(sources)))
        separator.pick(turn[(turn.index(kept[0]) + 1) % len(turn)])
    elif talkers:
        separator.pick((kept or talkers)[0])


def _row(label: str, content: Text) -> Text:
    return Text(f" {label:{LABEL - 1}}") + content


def _clock(seconds: float) -> str:
    minutes, second = divmod(math.floor(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
