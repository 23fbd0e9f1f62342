"""Save the real dashboard as docs/dashboard.svg, while a private JACK server plays it the demo's scene."""

import argparse
import atexit
import io
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import soxr
from rich.console import Console

from rtsep import Live
from rtsep.cli.dashboard import Display
from rtsep.cli.demo import scene

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from jack_rig import rig

PICTURE = Path(__file__).parent.parent / "docs" / "dashboard.svg"
COLUMNS, MOMENT_S = 80, 14
RATE = 48000
SPACING_M = 0.16  # as in the scene
# rich's own template fetches a font from the web.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period", type=int, default=128, help="JACK's block; a busy machine needs a larger one")
    period = parser.parse_args().period
    mixture, _, rate = scene()
    console = Console(file=io.StringIO(), width=COLUMNS, record=True)
    lasting = ExitStack()
    atexit.register(lasting.close)  # the server must outlive PortAudio
    folder = Path(lasting.enter_context(tempfile.TemporaryDirectory()))
    jack = lasting.enter_context(rig(folder, soxr.resample(mixture, rate, RATE), rate=RATE, period=period))
    os.environ |= jack.environment
    with Live("mics", "phones", record=folder, spacing=SPACING_M, keep="left") as live:
        display = Display(live.session)
        for block in live:
            display.measure(block)
            if block.start > MOMENT_S * RATE:
                break
        console.print(display.screen(COLUMNS, []))
    console.save_svg(str(PICTURE), title="rtsep live", code_format=TEMPLATE, unique_id="rtsep")


if __name__ == "__main__":
    main()
