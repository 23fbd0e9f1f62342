"""The table of methods: what each can do, where its code is, and its own options.

Code is named as an entry point, "module:attribute", and is imported on first use. So the methods can read their
settings here, and the command line can list them without waiting for NumPy or numba.
"""

from collections.abc import Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

from rtsep.errors import AudioError, OptionError
from rtsep.options import MOST_CHANNELS, MOST_MICROPHONES, MOST_TALKERS, check_choice, check_range, check_whole


class Setting(NamedTuple):
    default: Any  # None where the recording decides
    limits: tuple  # the names to choose from, or the lowest and highest number; whole numbers if those are int
    meaning: str

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(self.limits[0], str):
            return check_choice(name, value, self.limits)
        return (check_whole if isinstance(self.limits[0], int) else check_range)(name, value, *self.limits)


class Method(NamedTuple):
    settings: Mapping[str, Setting]
    live: str = ""  # a class of `Learner`
    file: str = ""  # a function like those in `offline.adapters`
    dereverb: str = ""  # a module with `apply`, PIECE_UNITS and HISTORY_UNITS
    pair_only: bool = False  # it takes two microphones to two sources
    guided: bool = False  # on files, by the tracker, and followed by the post-filter


DEFAULT_METHOD = "nlw-scng-bandwise"
METHODS = {
    DEFAULT_METHOD: Method(
        live="rtsep.nlw_scng.bandwise.learner:BandwiseLearner",
        file="rtsep.offline.adapters:bandwise",
        guided=True,
        settings={},
    ),
    "nlw-scng": Method(
        live="rtsep.nlw_scng.fullband:FullbandLearner",
        file="rtsep.offline.adapters:fullband",
        pair_only=True,
        settings={
            # Printed in the paper, whose lengths are in samples at 10 kHz.
            "filter_ms": Setting(100.0, (2.0, 500.0), "length of the demixing filters, L"),
            "frame_ms": Setting(1000.0, (50.0, 4000.0), "length of a frame, N"),
            "step_ms": Setting(10.0, (1.0, 1000.0), "distance between frames"),
            "hat_width": Setting(5, (1, 99), "base of the kernel M in samples, both ends included"),
            "hat_height": Setting(0.03, (1e-4, 1.0), "peak of the kernel M"),
            "sigma1": Setting(1.2, (1e-4, 100.0), "σ1 at the start"),
            "sigma2": Setting(0.24, (1e-4, 100.0), "σ2 at the start"),
            "nu": Setting(0.00125, (0.0, 0.1), "ν, the pace of σ1 and σ2"),
            "c1": Setting(1.0, (0.01, 100.0), "the constraint in F1"),
            "c2": Setting(3.0, (0.01, 100.0), "the constraint in F2"),
            "e": Setting(0.04, (1e-3, 100.0), "E, the cost of σ2 in F2"),
            # Left open by the paper, or changed.
            "level": Setting(100.0, (0.01, 1e4), "RMS of the learner's input"),
            "levelling_ms": Setting(200.0, (20.0, 1e4), "time over which that level is measured"),
            "whitening_ms": Setting(20.0, (0.0, 100.0), "length of the whitening filter; 0 for none, as in the paper"),
            "first_tap_ms": Setting(3.0, (0.0, 250.0), "where the initial filter's one tap lies; 0 in the paper"),
            "order": Setting("scattered", ("scattered", "sequential"), "of the frames; sequential in the paper"),
            "iterations": Setting(600, (1, 100_000), "steps of the recurrence on a file"),
        },
    ),
    "t-abcd": Method(
        file="rtsep.offline.adapters:tabcd",
        settings={
            "lags": Setting(None, (1, 120), "L, in samples at 16 kHz or less; 20, or fewer with over six microphones"),
            "weighting": Setting("block-toeplitz", ("block-toeplitz", "original", "binary"), "of the components"),
            "alpha": Setting(None, (0.0, 1000.0), "α; 0.1 for block-Toeplitz weights and 1 for the original ones"),
            "tau": Setting(0.4, (0.0, 1.0), "τ, the membership that puts a component in a cluster"),
            "similarity": Setting("coherence", ("coherence", "projection"), "between components"),
            "segment_s": Setting(10.0, (0.5, 60.0), "seconds of sound to learn on"),
        },
    ),
    "wpe": Method(
        dereverb="rtsep.reverb.wpe",
        settings={
            "length_ms": Setting(
                None, (8.0, 1600.0), "of the prediction filter; chosen from the recording if not given"
            ),
            "delay_ms": Setting(64.0, (16.0, 200.0), "of the first frame that predicts; earlier echoes are kept"),
            "iterations": Setting(3, (1, 20), "estimates of the filter"),
        },
    ),
    "subtraction": Method(
        dereverb="rtsep.reverb.subtraction",
        settings={
            "gamma": Setting(0.35, (0.0, 10.0), "γ, the strength of the late echoes; the paper takes 0.8 to 1.2"),
        },
    ),
}
LIVE_METHODS = tuple(name for name, method in METHODS.items() if method.live)
FILE_METHODS = tuple(name for name, method in METHODS.items() if method.file)
DEREVERB_METHODS = tuple(name for name, method in METHODS.items() if method.dereverb)


def load(entry_point: str) -> Any:
    module, _, attribute = entry_point.partition(":")
    return getattr(import_module(module), attribute) if attribute else import_module(module)


def check_shape(method: str, microphones: int, sources: int) -> tuple[int, int]:
    """Refuse more of either than the method takes."""
    microphones = check_whole("the number of microphones", microphones, 2, MOST_CHANNELS)
    sources = check_whole("sources", sources, 2, MOST_CHANNELS)
    if METHODS[method].pair_only and (microphones, sources) != (2, 2):
        raise OptionError(f"{method} separates two sources from two microphones: use the default method for more")
    if METHODS[method].guided and microphones > MOST_MICROPHONES:
        raise AudioError(f"there are {microphones} channels: pick at most {MOST_MICROPHONES}, as with --channels")
    if METHODS[method].guided and sources > MOST_TALKERS:
        raise OptionError(f"{method} separates at most {MOST_TALKERS} sources, not {sources}")
    return microphones, sources


def settle(method: str, given: Mapping[str, Any]) -> SimpleNamespace:
    """All of a method's options: those given, checked, and the defaults of the rest."""
    known = METHODS[method].settings
    if unknown := sorted(given.keys() - known.keys()):
        remedy = f"choose from {', '.join(known)}" if known else "it sets everything from the recording"
        raise OptionError(f"{method} has no option {unknown[0]!r}: {remedy}")
    chosen = {name: known[name].checked(name, value) for name, value in given.items() if value is not None}
    return SimpleNamespace(**{name: setting.default for name, setting in known.items()} | chosen)
