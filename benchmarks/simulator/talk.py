"""Who speaks when."""

import numpy as np

Spans = list[tuple[float, float]]  # from and to, in seconds

TALKS = ("at once", "turns", "interview")
TURN_S, ANSWER_S, QUESTION_S = (1.8, 5.5), (5.0, 13.0), (1.2, 4.0)
GAP_S = (-0.7, 0.6)  # a negative one is an interruption
REMARK_S, REMARK_CHANCE = (0.3, 1.0), 0.4  # "I see", from a listener, in each turn
FADE_S = 0.015


def draw_spans(rng: np.random.Generator, talk: str, talkers: int, seconds: float) -> list[Spans]:
    """For each talker. All have a turn before anyone has a second, and in an interview one of them answers."""
    if talk == "at once" or talkers == 1:
        return [[(0, seconds)] for _ in range(talkers)]
    spans: list[Spans] = [[] for _ in range(talkers)]
    guest, waiting, now = rng.integers(talkers), rng.permutation(talkers).tolist(), 0.0
    while now < seconds:
        talker = waiting.pop()
        length = rng.uniform(*(TURN_S if talk == "turns" else ANSWER_S if talker == guest else QUESTION_S))
        spans[talker].append((now, now + length))
        remarker, following = (talker + rng.integers(1, talkers, 2)) % talkers
        if rng.random() < REMARK_CHANCE:
            start = now + rng.uniform(0.3, 0.8) * length
            spans[remarker].append((start, start + rng.uniform(*REMARK_S)))
        waiting = waiting or [following]
        now += length + rng.uniform(*GAP_S)
    return spans


def gate(spans: Spans, frames: int, rate: int) -> np.ndarray:
    """1 within the spans and 0 outside, without clicks."""
    times, opening = np.arange(frames) / rate, np.zeros(frames)
    for begin, end in spans:
        np.maximum(opening, np.minimum(np.minimum(times - begin, end - times) / FADE_S, 1), out=opening)
    return opening
