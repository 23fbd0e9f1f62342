"""The work of `rtsep separate`: from microphones through an engine to tracks, events and a report."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import tee
from operator import itemgetter
from typing import Any

import numpy as np

from rtsep.cli.arguments import build_separator, engine_options
from rtsep.cli.batch import Job
from rtsep.cli.microphones import Microphones, open_microphones
from rtsep.errors import AudioError, OptionError
from rtsep.files.events import as_text
from rtsep.files.outputs import Outputs
from rtsep.files.tracks import Tracks, track_path
from rtsep.filters import Filters
from rtsep.methods import METHODS
from rtsep.offline import outputs_for, screened, separate_blocks
from rtsep.offline.clocks import Clock
from rtsep.offline.findings import Findings
from rtsep.offline.mono import MonoWatch
from rtsep.offline.pieces import Stretch, reworked, separated, streamed
from rtsep.offline.separation import Separation
from rtsep.streaming.status import Turn, partner_of
lazy from rtsep.files.report import Report
lazy from rtsep.reverb import dereverb_blocks

NO_ANGLES = "With two recorders lined up, directions are only known relative to each other"


@dataclass
class Separating:
    args: argparse.Namespace
    filters: Filters | None
    options: dict[str, Any]
    dereverb_options: dict[str, Any]
    turns: dict[str, list[Turn]] = field(default_factory=dict)  # by the stem of each finished job
    learned: Filters | None = None  # the latest that separate

    def run(self, job: Job) -> dict[str, Any]:
        args = self.args
        page = args.out / f"{job.stem}.report.html"
        with (
            Outputs(args.overwrite, args.files) as outputs,
            open_microphones(job.paths, args.channels, args.align) as microphones,
        ):
            if (
                not args.channels
                and len(job.paths) == 1
                and screened(args.method, len(microphones.clocks), self.filters)
            ):
                microphones = microphones.screened(job.watched)
            self._check(microphones)
            rate, count = microphones.samplerate, len(microphones.clocks)
            sources, counted = outputs_for(args.method, count, args.sources)
            spare = sources - 1 if counted else 0
            paths = [track_path(args.out, job.stem, args.keep or f"source{k + 1}", args.format) for k in range(sources)]
            for path in [*paths, *[page] * args.report]:
                outputs.draft(path)
            findings, engine = Findings(rate, sources), partial(self._engine, microphones, sources)
            partner = partner_of(count if METHODS[args.method].guided and not args.freeze else 2)
            report = Report(rate, sources, partner) if args.report else None
            with (
                Tracks(outputs, paths, rate, args.format, spare=spare) as tracks,
                job.bar(microphones.seconds) as advance,
                microphones.naming_errors(),
            ):
                mono = MonoWatch(rate)
                stretches = _overheard(job.watched(microphones.stretches()), mono, report)
                for piece in separated(stretches, engine, rate, sources):
                    tracks.write(piece.sources)
                    findings.add(piece)
                    if piece.filters.separating:
                        self.learned = piece.filters
                    if report:
                        report.add_sources(piece.sources)
                    advance(len(piece.sources) / rate)
                del findings.turns[len(tracks) :]
                kept = findings.kept(args.keep) if args.keep else None
                gain_db = tracks.finish(kept)
                warnings = microphones.warnings + mono.warnings + list(map(microphones.named, findings.warnings))
                if microphones.corrected and (args.spacing or args.positions):
                    warnings.append(f"{NO_ANGLES}, so there are no angles.")
                if report:
                    outputs.write_text(page, report.html(" + ".join(p.name for p in job.paths), findings, warnings))
        self.turns[job.stem] = [turn for turns in findings.turns for turn in turns]
        return {
            "outputs": list(map(str, outputs.paths)),
            "samplerate": rate,
            "frames": findings.frames,
            "gain_db": gain_db,
            "sources": [findings.summary(k) for k in range(len(tracks))],
            "kept": None if kept is None else kept + 1,
            "clocks": [clock and _summary(clock) for clock in microphones.clocks],
            "warnings": warnings,
        }

    def write_events(self) -> None:
        if (path := self.args.events) and self.turns:
            with Outputs(self.args.overwrite, self.args.files) as outputs:
                outputs.write_text(path, as_text(self.turns, rttm=path.suffix.lower() == ".rttm"))

    def _check(self, microphones: Microphones) -> None:
        count = len(microphones.clocks)
        if count == 1:
            raise AudioError("it is mono, and separation needs two microphones: record in stereo, or --join two files")
        if self.filters and count != (wanted := self.filters.taps.shape[1]):
            raise AudioError(f"it has {count} channels, and the filters are for {wanted}: pick them with --channels")
        if count > 2 and METHODS[self.args.method].pair_only and not self.args.freeze:
            raise AudioError(f"it has {count} channels: pick two, as in --channels 1,2, or use the default method")
        if count < (self.args.sources or 2) and not (self.args.freeze or METHODS[self.args.method].guided):
            raise AudioError(f"{self.args.sources} sources need as many microphones, and there are {count}")
        if self.args.keep == "front" and microphones.corrected:
            raise OptionError(f"{NO_ANGLES.lower()}: use --keep left, right or nearest")

    def _engine(self, microphones: Microphones, sources: int, blocks: Iterator[np.ndarray]) -> Iterator[Separation]:
        """Prediction is linear and shortens the room, so it helps separation. Subtraction would spoil it."""
        method, samplerate = self.args.dereverb, microphones.samplerate
        separate = partial(self._separate, microphones, sources)
        if not method:
            return separate(blocks)

        def dry(wet: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            return dereverb_blocks(wet, samplerate, method, **self.dereverb_options)

        def each_dry(wet: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            """Subtraction gives all channels one gain, but each source has echoes of its own."""
            copies = enumerate(tee(wet, sources))
            return map(np.hstack, zip(*[dry(map(itemgetter(np.s_[:, k : k + 1]), copy)) for k, copy in copies]))

        if method == "wpe":
            return separate(dry(blocks))
        return reworked(separate(blocks), each_dry)

    def _separate(self, microphones: Microphones, sources: int, blocks: Iterator[np.ndarray]) -> Iterator[Separation]:
        """Every piece has so many `sources`, found or not."""
        rate, options = microphones.samplerate, engine_options(self.args, self.filters)
        if microphones.corrected:
            options["spacing"] = options["positions"] = None
        if self.args.streaming:
            return streamed(blocks, build_separator(rate, len(microphones.clocks), **options))
        return (piece.widened(sources) for piece in separate_blocks(blocks, rate, **options, **self.options))


def _summary(clock: Clock) -> dict[str, Any]:
    slips = [{"at_s": slip.at_s, "shift_ms": 1000 * slip.shift_s} for slip in clock.slips]
    return {"offset_s": clock.offset_s, "drift_ppm": 1e6 * clock.drift, "slips": slips}


def _overheard(stretches: Iterable[Stretch], mono: MonoWatch, report: Report | None) -> Iterator[Stretch]:
    for together, block in stretches:
        if together and block.shape[1] == 2:
            mono.add(block)
        if report:
            report.add_mixture(block)
        yield together, block
