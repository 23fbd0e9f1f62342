"""rtsep beside its peers, in one run on one thread: print tables as Markdown, and draw the live figures.

Quality is the mean gain in SDR over the better microphone, in dB. Cost is processor time, in per cent of the audio's.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import rtsep
from benchmarks import peers, scenes
from benchmarks.papers.page import panels, scored, table
from benchmarks.scenes import Scene
lazy from benchmarks.papers.dereverberation import one_talker

ROOMS = ("surrey_roomA", "surrey_roomD", "air_stairway_1m", "polimi_09cm", "simulated_laptop")
SECONDS, SHORT_S, SETTLED_S, TIMED_S = 20, 5, 10, 20
STILL, SHORT, LIVELY, TURNS = "Still", f"Still, {SHORT_S} s", "Lively", "Lively, in turns"
FRAMES_S = (0.256, 0.512, 1.024)
BEST_FRAME_S = {STILL: 1.024, SHORT: 0.512, LIVELY: 0.512, TURNS: 0.512}  # for pyroomacoustics; --sweep tries all
WINDOW_EDGES_S = (0, 1, 2, 3, 5, 7, 10, 15, 20)
LOOKAHEADS_MS = (1, 4, 16)


def scene_sets(args: argparse.Namespace) -> dict[str, list[Scene]]:
    seeds, rigs = range(args.seed, args.seed + args.draws), scenes.LIVELY_RIGS
    return {
        STILL: [scenes.still(args.data, room, seed, SECONDS) for room in ROOMS for seed in seeds],
        SHORT: [scenes.still(args.data, room, seed, SHORT_S) for room in ROOMS for seed in seeds],
        LIVELY: [scenes.lively(args.data, rig, seed, SECONDS) for rig in rigs for seed in seeds],
        TURNS: [scenes.lively(args.data, rig, seed, SECONDS, talk="turns") for rig in rigs for seed in seeds],
    }


def gain_db(scene: Scene, outputs: np.ndarray, begin_s: float = 0, end_s: float | None = None) -> float:
    span = slice(round(begin_s * scene.rate), end_s and round(end_s * scene.rate))
    part = Scene(scene.name, scene.rate, scene.images[:, span], scene.mixture[span])
    return float(scored(part, outputs[span]).sdr_gain.mean())


def timed(system: peers.System, cases: list[Scene]) -> tuple[list[np.ndarray], float]:
    """Each scene's outputs, and the cost."""
    began = time.process_time()
    outputs = [system(scene.mixture, scene.rate) for scene in cases]
    return outputs, 100 * (time.process_time() - began) / sum(len(scene.mixture) / scene.rate for scene in cases)


def mean_gain(cases: list[Scene], outputs: list[np.ndarray], *span_s: float) -> float:
    return float(np.mean([gain_db(scene, y, *span_s) for scene, y in zip(cases, outputs)]))


def files(args: argparse.Namespace) -> None:
    sets, rows = scene_sets(args), {}
    for name in ("rtsep", *peers.PYROOMACOUSTICS, "Automatic mixer"):
        gains, costs = [], []
        for kind, cases in sets.items():
            systems = [peers.whole_file if name == "rtsep" else peers.automatic_mixer]
            if name in peers.PYROOMACOUSTICS:
                frames_s = FRAMES_S if args.sweep else [BEST_FRAME_S[kind]]
                systems = [peers.on_spectra(peers.PYROOMACOUSTICS[name], frame_s) for frame_s in frames_s]
            runs = (timed(system, cases) for system in systems)
            gain, cost = max((mean_gain(cases, outputs), cost) for outputs, cost in runs)
            gains.append(gain)
            costs.append(cost)
        rows[name] = [*gains, np.mean(costs)]
    table("Whole files", [*sets, "Cost (%)"], rows)


def live_systems() -> list[tuple[str, float, peers.System]]:
    """Each with its delay in milliseconds."""
    ours = [("rtsep", ms, peers.live(lookahead_ms=ms)) for ms in LOOKAHEADS_MS]
    strict = ("rtsep, suppress", rtsep.Separator(16000, suppress=True).latency / 16, peers.live(suppress=True))
    theirs = [("oobss", 1000 * s, peers.online_auxiva(s)) for s in peers.OOBSS_FORGETTING if peers.HAS_OOBSS]
    return [*ours, strict, *theirs, ("Automatic mixer", 0, peers.automatic_mixer)]


def live(args: argparse.Namespace) -> None:
    sets = {kind: cases for kind, cases in scene_sets(args).items() if kind != SHORT}
    rows, by_delay, over_time = {}, {}, {}
    for name, delay_ms, system in live_systems():
        label, runs = f"{name}, {delay_ms:g} ms", {kind: timed(system, cases) for kind, cases in sets.items()}
        settled = [mean_gain(sets[kind], outputs, SETTLED_S) for kind, (outputs, _) in runs.items()]
        early = [mean_gain(sets[STILL], runs[STILL][0], *span) for span in ((2, 5), (5, SETTLED_S))]
        rows[label] = [*early, *settled, np.mean([cost for _, cost in runs.values()])]
        by_delay.setdefault(name, []).append([delay_ms, *settled])
        if label in ("rtsep, 4 ms", "oobss, 16 ms", "oobss, 256 ms"):
            windows = list(pairwise(WINDOW_EDGES_S))
            over_time[label] = [[mean_gain(sets[k], runs[k][0], *span) for span in windows] for k in (STILL, LIVELY)]
    columns = [f"{STILL}, 2–5 s", f"{STILL}, 5–{SETTLED_S} s", *(f"{k}, {SETTLED_S}–{SECONDS} s" for k in sets)]
    table("Live, from a cold start", [*columns, "Cost (%)"], rows)

    with panels(args.figures / "gain-against-delay.png", 1, len(sets), sharey=True) as axes:
        for column, (panel, kind) in enumerate(zip(axes, sets), 1):
            for name, points in by_delay.items():
                panel.plot(*np.array(points)[:, [0, column]].T, "o-", label=name if column == 1 else None)
            panel.set_xscale("symlog", linthresh=1, linscale=0.5)
            panel.set_xticks(ticks := [0, 1, 4, 16, 64, 256], list(map(str, ticks)))
            panel.set(title=kind, xlabel="Delay (ms)", xlim=(-0.3, 400))
        axes[0].set_ylabel("Gain in SDR (dB)")
    with panels(args.figures / "gain-over-time.png", 1, 2, sharey=True) as axes:
        for column, (panel, kind) in enumerate(zip(axes, (STILL, LIVELY))):
            for label, gains in over_time.items():
                panel.plot(np.mean(windows, 1), gains[column], "o-", label=None if column else label)
            panel.set(title=kind, xlabel="Time from a cold start (s)")
        axes[0].set_ylabel("Gain in SDR (dB)")


def speed(args: argparse.Namespace) -> None:
    races = {
        "Whole file": (peers.whole_file, "ILRMA, 1 s frames", peers.on_spectra(peers.PYROOMACOUSTICS["ILRMA"], 1.024))
    }
    if peers.HAS_OOBSS:
        races["Live"] = (peers.live(), "oobss, 256 ms frames", peers.online_auxiva(0.256))
    rows = {}
    for name, (ours, peer, theirs) in races.items():
        for rate in (16000, 48000):
            cases = [scenes.still(args.data, "simulated_table", args.seed, TIMED_S, rate)]
            cost, peer_cost = (timed(system, cases)[1] for system in (ours, theirs))
            rows[f"{name}, {rate // 1000} kHz"] = [f"{cost:.2f}", peer, f"{peer_cost:.2f}", peer_cost / cost]
    table("Speed", ["rtsep's cost (%)", "Peer", "Its cost (%)", "Times its speed"], rows)


def gatherings(args: argparse.Namespace) -> None:
    """Three talkers: at a microphone each, around a ring of four, and before a pair."""
    kinds = {"Hosts": ("podcast", "turns", 45), "Hosts at once": ("podcast", "at once", 45)}
    kinds |= {"Ring": ("ring4", "turns", 25), "Ring at once": ("ring4", "at once", 25), "Pair": ("table", "turns", 25)}
    drawn = partial(scenes.lively, args.data, seed=args.seed, seconds=SECONDS, talkers=3)
    cases = [drawn(rig, talk=talk, snr_db=snr_db) for rig, talk, snr_db in kinds.values()]
    systems = {"rtsep, live": peers.live(sources=3)} | (
        {"oobss, 256 ms": peers.online_auxiva(0.256)} if peers.HAS_OOBSS else {}
    )
    streamed = list(systems)
    systems["rtsep, whole files"] = lambda x, rate: rtsep.separate(x, rate, sources=3).sources
    systems["FastMNMF2, 512 ms"], rows = peers.fastmnmf2(3, 0.512), {}
    for name, system in systems.items():
        system(cases[3].mixture[: 4 * cases[3].rate], cases[3].rate)  # compiles or loads it
        runs = [timed(system, [case]) for case in cases[: -1 if name in streamed else None]]
        gains = [mean_gain([case], y, SETTLED_S * (name in streamed)) for case, (y, _) in zip(cases, runs)]
        fast = timed(system, [drawn("ring4", rate=48000)])[1] if name != "FastMNMF2, 512 ms" else np.nan
        rows[name] = [*gains, *[np.nan] * (len(cases) - len(gains)), runs[3][1], fast]
    table("Three talkers", [*kinds, "Cost of the ring (%)", "At 48 kHz (%)"], rows)


def dereverberation(args: argparse.Namespace) -> None:
    one_talker(args.data, args.seed)


SECTIONS: dict[str, Callable[[argparse.Namespace], None]] = {
    section.__name__: section for section in (live, files, speed, gatherings, dereverberation)
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder as described in benchmarks/scenes.py")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="just these sections")
    parser.add_argument("--figures", type=Path, default=Path("docs"), help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=100, help="draws the talkers and their places")
    parser.add_argument("--draws", type=int, default=1, help="scenes per room; default: %(default)s")
    parser.add_argument("--sweep", action="store_true", help="give pyroomacoustics its best of three frame lengths")
    args = parser.parse_args()
    if not peers.HAS_OOBSS:
        print("oobss is not installed, so it is left out.")
    args.figures.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        rehearsal = scenes.lively(args.data, "table", args.seed, 12)  # compiles every kernel before any is timed
        for system in (peers.whole_file, peers.live(), peers.live(suppress=True)):
            system(rehearsal.mixture, rehearsal.rate)
        for name in args.only:
            SECTIONS[name](args)


if __name__ == "__main__":
    main()
