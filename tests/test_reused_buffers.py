"""Whatever takes blocks gives the same result when they all come in one buffer, as from `soundfile.blocks(out=…)`."""

import numpy as np
import pytest
from commands import RATE, talk

import rtsep
from rtsep.metrics import bss_eval_blocks, siri_blocks
from rtsep.offline import separate_blocks
from rtsep.reverb import dereverb_blocks

MIXING = rtsep.Filters(np.float32([[[1, 0], [0, -0.5]], [[0, -0.5], [1, 0]]]), RATE, 0)


def learned(blocks):
    separator = rtsep.Separator(RATE)
    for block in blocks:
        separator.learn(block)
    return [separator.filters.taps]


TAKERS = {  # the number of columns, and a list of results
    "separate_blocks": (2, lambda blocks: [piece.sources for piece in separate_blocks(blocks, RATE)]),
    "dereverb_blocks": (2, lambda blocks: list(dereverb_blocks(blocks, RATE))),
    "process": (2, lambda blocks: list(map(rtsep.Separator(RATE).process, blocks))),
    "learn": (2, learned),
    "bss_eval_blocks": (4, lambda blocks: [bss_eval_blocks(blocks, [1, 1], 2, RATE, None).sdr]),
    "bss_eval_blocks in windows": (4, lambda blocks: [bss_eval_blocks(blocks, [1, 1], 2, RATE, 1.0).sdr]),
    "siri_blocks": (4, lambda blocks: [[siri_blocks(blocks, MIXING)]]),
}


def reusing(blocks):
    buffer = np.empty_like(blocks[0])
    for block in blocks:
        buffer[: len(block)] = block
        yield buffer[: len(block)]
        buffer[:] = 0


@pytest.mark.parametrize("frames", [1000, 25_000])
@pytest.mark.parametrize("name", TAKERS)
def test_one_buffer_gives_what_fresh_blocks_give(name, frames):
    (columns, take), (mixture, images) = TAKERS[name], talk(4)
    x = np.hstack([mixture, images[0]]).astype(np.float32)[:, :columns].copy()
    blocks = np.split(x, range(frames, len(x), frames))
    assert np.array_equal(np.concatenate(take(reusing(blocks))), np.concatenate(take(blocks)))
