"""Real-time blind source separation: microphones in, a talker on each output, 4 ms later."""

# Lazy, so that `rtsep --help` does not wait for numba.
from rtsep.errors import RtsepError
lazy from rtsep import metrics
lazy from rtsep.filters import Filters
lazy from rtsep.live.api import Live
lazy from rtsep.live.blocks import Block
lazy from rtsep.offline import Separation, separate
lazy from rtsep.offline.bleed import debleed
lazy from rtsep.reverb import dereverb
lazy from rtsep.streaming.seat import Seat
lazy from rtsep.streaming.separator import Separator
lazy from rtsep.streaming.status import Status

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
    "metrics",
    "separate",
]
