"""MP3 has no timestamps, so the length of a damaged stretch is worked out from what is left."""

import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

TAGS = (b"ID3", b"TAG", b"APETAGEX")  # lie between files that were glued together, and are no loss
MOST_ERROR = 10  # the file's mean bit rate is at most so many times a stretch's


class Losses(NamedTuple):
    frames: list[int]  # for each stretch of packets that are no frames, in order
    exact: bool


def is_frame(packet: Any) -> bool:
    """FFmpeg hands on what lies between frames as the front of the next packet, which then has no header."""
    head = int.from_bytes(bytes(packet)[:3], "big")
    return head >> 13 == 0x7FF and head >> 4 & 0xF != 0xF  # the sync word, and a bit rate that exists


def sized(packets: Iterable[Any]) -> Iterator[Any]:
    return (packet for packet in packets if packet.size)


def find_losses(container: Any, stream: Any) -> Losses:
    """The bytes tell at a constant bit rate. Otherwise the encoder's count of frames does, for a single stretch."""
    sizes, damaged_bytes, duration = array("i"), [], 0
    for intact, group in groupby(sized(container.demux(stream)), is_frame):
        packets = iter(group)
        first = next(packets)
        lengths = chain([first.size], (packet.size for packet in packets))
        if intact:
            sizes.extend(lengths)
            duration = first.duration
        else:
            damaged_bytes.append(0 if bytes(first).startswith(TAGS) else sum(lengths))
    if len(sizes) < 2 or not duration or not any(damaged_bytes):
        return Losses([0] * len(damaged_bytes), exact=False)
    last = sizes.pop()  # it is short if the file was cut off, and the encoder's count is then of no use
    lost = by_bytes = sum(damaged_bytes) * len(sizes) / sum(sizes)
    exact = constant = max(sizes) - min(sizes) <= 1  # a byte of padding
    if stream.start_time and stream.duration and last >= min(sizes):  # only a header with a count states a start
        counted = math.ceil((stream.start_time + stream.duration) / duration) - len(sizes) - 1
        if counted > 0 and (constant or counted < MOST_ERROR * by_bytes):
            single = sum(map(bool, damaged_bytes)) == 1
            lost, exact = counted, counted == round(by_bytes) if constant else single
    return Losses([round(lost * size / sum(damaged_bytes)) for size in damaged_bytes], exact)
