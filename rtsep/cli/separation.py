"""The work of `rtsep separate`: from microphones through an engine to tracks, events and a report."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import tee
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from rtsep.cli.arguments import build_separator
from rtsep.cli.batch import Job
from rtsep.cli.microphones import Microphones, open_microphones
from rtsep.errors import AudioError, OptionError
from rtsep.files.events import as_text
from rtsep.files.outputs import Outputs
from rtsep.files.tracks import Tracks, track_path
from rtsep.filters import Filters
from rtsep.methods import METHODS
from rtsep.offline import separate_blocks
from rtsep.offline.clocks import Clock
from rtsep.offline.findings import Findings
from rtsep.offline.mono import MonoWatch
from rtsep.offline.pieces import Stretch, reworked, separated, streamed
from rtsep.offline.separation import Separation
from rtsep.streaming.keep import choose
from rtsep.streaming.status import Turn

if TYPE_CHECKING:
    from rtsep.files.report import Report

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
        roles = [args.keep or f"source{k + 1}" for k in range(args.sources)]
        paths = [track_path(args.out, job.stem, role, args.format) for role in roles]
        page = args.out / f"{job.stem}.report.html"
        with (
            Outputs(args.overwrite, args.files) as outputs,
            open_microphones(job.paths, args.channels, args.align) as microphones,
        ):
            self._check(microphones)
            for path in [*paths, *[page] * args.report]:
                outputs.draft(path)
            rate = microphones.samplerate
            findings = Findings(rate, args.sources, None if microphones.corrected else args.spacing)
            report = _new_report(rate, args.sources) if args.report else None
            with Tracks(outputs, paths, rate, args.format) as tracks, job.bar(microphones.seconds) as advance:
                mono = MonoWatch(rate)
                stretches = _overheard(job.watched(microphones.stretches()), mono, report)
                for piece in _named(separated(stretches, partial(self._engine, rate), rate, args.sources), microphones):
                    tracks.write(piece.sources)
                    findings.add(piece)
                    if piece.filters.separating:
                        self.learned = piece.filters
                    if report:
                        report.add_sources(piece.sources)
                    advance(len(piece.sources) / rate)
                kept = self._kept(findings)
                gain_db = tracks.finish(kept)
                warnings = microphones.warnings + mono.warnings + findings.warnings
                if microphones.corrected and args.spacing:
                    warnings.append(f"{NO_ANGLES}, so there are no angles.")
                if report:
                    outputs.write_text(page, report.html(" + ".join(p.name for p in job.paths), findings, warnings))
        self.turns[job.stem] = [turn for turns in findings.turns for turn in turns]
        return {
            "outputs": list(map(str, outputs.paths)),
            "samplerate": rate,
            "frames": findings.frames,
            "gain_db": gain_db,
            "sources": [findings.summary(k) for k in range(args.sources)],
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
            raise AudioError(f"it has {count} channels: pick two, as in --channels 1,2, or use --method t-abcd")
        if count < self.args.sources and not self.args.freeze:
            raise AudioError(f"{self.args.sources} sources need as many microphones, and there are {count}")
        if self.args.keep == "front" and microphones.corrected:
            raise OptionError(f"{NO_ANGLES.lower()}: use --keep left, right or nearest")

    def _engine(self, samplerate: int, blocks: Iterator[np.ndarray]) -> Iterator[Separation]:
        """Prediction is linear and shortens the room, so it helps separation. Subtraction would spoil it."""
        method = self.args.dereverb
        if not method:
            return self._separate(samplerate, blocks)
        from rtsep.reverb import dereverb_blocks

        def dry(wet: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            return dereverb_blocks(wet, samplerate, method, **self.dereverb_options)

        def each_dry(wet: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            """Subtraction gives all channels one gain, but each source has echoes of its own."""
            copies = enumerate(tee(wet, self.args.sources))
            return map(np.hstack, zip(*[dry(map(itemgetter(np.s_[:, k : k + 1]), copy)) for k, copy in copies]))

        if method == "wpe":
            return self._separate(samplerate, dry(blocks))
        return reworked(self._separate(samplerate, blocks), each_dry)

    def _separate(self, samplerate: int, blocks: Iterator[np.ndarray]) -> Iterator[Separation]:
        args = self.args
        if args.streaming:
            return streamed(blocks, build_separator(args, samplerate, self.filters))
        common = {"suppress": args.suppress, "denoise": args.denoise, "filters": self.filters, "frozen": args.freeze}
        if not args.freeze:  # frozen filters have their own number, whatever the method could learn
            common["sources"] = args.sources
        return separate_blocks(blocks, samplerate, args.method, **common, **self.options)

    def _kept(self, findings: Findings) -> int | None:
        if not self.args.keep:
            return None
        outputs = range(self.args.sources)
        return choose(self.args.keep, [findings.delay_ms(k) for k in outputs], [findings.level_db(k) for k in outputs])


def _summary(clock: Clock) -> dict[str, Any]:
    slips = [{"at_s": slip.at_s, "shift_ms": 1000 * slip.shift_s} for slip in clock.slips]
    return {"offset_s": clock.offset_s, "drift_ppm": 1e6 * clock.drift, "slips": slips}


def _new_report(samplerate: int, sources: int) -> "Report":
    from rtsep.files.report import Report  # its encoders are slow to import

    return Report(samplerate, sources)


def _named(pieces: Iterable[Separation], microphones: Microphones) -> Iterator[Separation]:
    try:
        for piece in pieces:
            yield replace(piece, warnings=list(map(microphones.named, piece.warnings)))
    except AudioError as error:
        raise AudioError(microphones.named(str(error))) from error


def _overheard(stretches: Iterable[Stretch], mono: MonoWatch, report: "Report | None") -> Iterator[Stretch]:
    for together, block in stretches:
        if together and block.shape[1] == 2:
            mono.add(block)
        if report:
            report.add_mixture(block)
        yield together, block
