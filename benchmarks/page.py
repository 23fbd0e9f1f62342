"""Tables and figures, and the score that most of them show."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.scenes import Scene
from rtsep import metrics

LEAD_S = 0.004  # of BSS Eval's filter looks ahead, or what leaks through two-sided filters would not count as leaking


def table(title: str, columns: Sequence[str], rows: Mapping[str, Sequence]) -> None:
    """Numbers get one decimal, and NaN leaves its cell empty."""
    print(f"\n| {title} | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for name, row in rows.items():
        cells = (cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.1f}" for cell in row)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


@contextmanager
def panels(path: Path, rows: int, columns: int, **shared: bool) -> Iterator[np.ndarray]:
    """A flat array of axes. Those with labelled lines get a legend."""
    figure = Figure((9, 0.8 + 2.6 * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    yield axes
    for panel in axes:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
        if panel.get_legend_handles_labels()[1]:
            panel.legend(fontsize="small", frameon=False)
    figure.savefig(path, dpi=90)


def scored(scene: Scene, outputs: np.ndarray) -> metrics.Scores:
    lead = round(LEAD_S * scene.rate)
    return metrics.bss_eval(scene.images[:, lead:], outputs[:-lead], scene.rate, mixture=scene.mixture[:-lead])
