"""Yu and Xin's figures 3 and 7 to 9: the scaling variables, blow-ups, and 0.8 s of silence."""

from pathlib import Path

import numpy as np

from benchmarks import scenes
from benchmarks.page import panels, table
from benchmarks.papers.recurrences import PLACES, RATE, STEP, follow, guarded, scaled_gradient, unguarded
from benchmarks.papers.reverberation import T60_S
from rtsep import Filters
from rtsep.metrics import siri
from rtsep.nlw_scng.fullband.learner import descend

RECURRENCES = {"Scaled natural gradient": scaled_gradient, "Eqs. 2.8 to 2.10": unguarded, "With the guards": guarded}
LEVELS = (0.03, 1, 30)
LONG_RUN, TRACED_STEPS = 1200, 6000  # a pass over a clip is 400 steps
SILENCE_S, FRAMES_MS = (2.8, 3.6), (1000, 200)


def default_trace(x: np.ndarray) -> np.ndarray:
    descent, trace = descend(x, RATE, iterations=1), []
    state = descent.recurrence
    for _ in range(TRACED_STEPS):
        descent.step(x.T, descent.pick(len(x) - state.span), 0)
        trace.append([*state.sigmas, *state.controls])
    return np.transpose(trace)


def traces(data: Path, figures: Path, seed: int) -> None:
    x = scenes.still(data, "surrey_roomA", seed, 5, RATE, places=PLACES).mixture
    runs = {"-": ("", default_trace(x)), ":": (", raw frames", follow(guarded, x, steps=TRACED_STEPS)[1])}
    with panels(figures / "traces.png", 1, 3) as (sigmas, controls, baseline):
        for style, (kind, trace) in runs.items():
            for k in range(2):
                sigmas.semilogy(trace[k], f"C{k}{style}", label=f"σ{k + 1}{kind}")
                controls.plot(trace[2 + k], f"C{k}{style}", label=f"F{k + 1}{kind}")
        baseline.plot(follow(scaled_gradient, x)[1][0, 1:], label="d")
        controls.set_yscale("symlog")
        for axes, title in zip((sigmas, controls, baseline), ("NLW-SCNG", "NLW-SCNG", "Scaled natural gradient")):
            axes.set(xlabel="step", title=title)


def blow_ups(data: Path, seed: int) -> None:
    clips = [scenes.still(data, room, seed, 5, RATE, places=PLACES).mixture for room in T60_S]
    rows = {
        name: [str(sum(follow(step, x, level, LONG_RUN)[0] is None for x in clips)) for level in LEVELS]
        for name, step in list(RECURRENCES.items())[1:]
    }
    table(f"Rooms of {len(clips)} that blow up in {LONG_RUN} steps", [f"RMS {level}" for level in LEVELS], rows)


def silence(data: Path, figures: Path, seed: int) -> None:
    images = scenes.still(data, "surrey_anechoic", seed, 6.4, RATE, places=PLACES).images
    images[:, round(SILENCE_S[0] * RATE) : round(SILENCE_S[1] * RATE)] = 0
    x, rows = images.sum(0).astype(np.float32), {name: [] for name in RECURRENCES}
    with panels(figures / "silence.png", 1, len(FRAMES_MS), sharey=True) as row:
        for axes, frame_ms in zip(row, FRAMES_MS):
            for name, step in RECURRENCES.items():
                filters, trace = follow(step, x, frame_ms=frame_ms)
                ends = frame_ms / 1000 + np.arange(trace.shape[1]) * STEP / RATE
                rows[name].append(siri(images, filters) if filters else f"blows up at {ends[-1]:.1f} s")
                line = axes.plot(ends[1:], trace[0, 1:], label=f"{name}: {'d' if len(trace) == 1 else 'σ1'}")[0]
                if not filters:
                    axes.axvline(ends[-1], color=line.get_color(), linestyle=":")
            axes.axvspan(*SILENCE_S, color="0.9")
            axes.set(xlabel="end of the frame (s)", title=f"Frames of {frame_ms} ms", ylim=(0, 2.5))
    learned = (descend(x, RATE, frame_ms=frame_ms).filters for frame_ms in FRAMES_MS)
    rows["`nlw-scng`"] = [siri(images, Filters(taps, RATE, 0)) for taps in learned]
    table("SIRI after the silence (dB)", [f"Frames of {frame_ms} ms" for frame_ms in FRAMES_MS], rows)


def run(data: Path, figures: Path, seed: int) -> None:
    traces(data, figures, seed)
    blow_ups(data, seed)
    silence(data, figures, seed)
