"""Real-time blind source separation: microphones in, a talker on each output, 4 ms later."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rtsep.errors import RtsepError

if TYPE_CHECKING:
    from rtsep.filters import Filters
    from rtsep.live.api import Live
    from rtsep.live.blocks import Block
    from rtsep.offline import Separation, separate
    from rtsep.offline.bleed import debleed
    from rtsep.reverb import dereverb
    from rtsep.streaming.seat import Seat
    from rtsep.streaming.separator import Separator
    from rtsep.streaming.status import Status

__version__ = "0.1.0"
__all__ = [
    "Block",
    "Filters",
    "Live",
    "RtsepError",
    "Seat",
    "Separation",
    "Separator",
    "Status",
    "debleed",
    "dereverb",
    "separate",
]

# Loaded on first use, so that `rtsep --help` does not wait for numba.
_HOMES = {
    "Filters": "filters",
    "Live": "live.api",
    "Block": "live.blocks",
    "Seat": "streaming.seat",
    "Separator": "streaming.separator",
    "Status": "streaming.status",
    "Separation": "offline",
    "separate": "offline",
    "debleed": "offline.bleed",
    "dereverb": "reverb",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"rtsep.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"rtsep.{name}"):
        return import_module(f"rtsep.{name}")
    raise AttributeError(f"module 'rtsep' has no attribute {name!r}")
