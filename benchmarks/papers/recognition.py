"""In place of the CHiME table: word error rate before and after separation, for talkers who sway, in babble.

The reference is the recogniser's own transcript of each dry voice, so it is model-labelled.
"""

from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import count, product
from multiprocessing import get_context
from pathlib import Path

import jiwer
import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.utils import logging

import rtsep
from benchmarks import scenes
from benchmarks.page import table
from benchmarks.scenes import RATE

MODEL = "openai/whisper-base"
SECONDS = 30  # the recogniser's window
TOKENS_PER_S = 5  # more than anyone says; ends a transcript that repeats itself
GAIN = 3  # brings a talker to the level of an ordinary recording
MARGIN_S = 0.15  # kept before and after each turn
FEWEST_WORDS = 1000  # in a cell
RIGS = "laptop", "table", "podcast"
KINDS = {
    "In turn": (2, True, (25, 15, 5)),
    "At once": (2, False, (15,)),
    "Alone": (1, False, (25, 10)),
}  # talkers, turns, SNRs
ROWS = "Microphone", "Live", "File", "Live, denoise", "File, denoise"


@cache
def recogniser() -> tuple[WhisperProcessor, WhisperForConditionalGeneration]:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(1)
    model = WhisperForConditionalGeneration.from_pretrained(MODEL)
    return WhisperProcessor.from_pretrained(MODEL), model


def transcripts(signals: Iterable[np.ndarray]) -> list[str]:
    """Normalised."""
    (processor, model), sounds = recogniser(), [GAIN * signal for signal in signals]
    features = processor(sounds, sampling_rate=RATE, return_tensors="pt").input_features
    most = round(TOKENS_PER_S * max(map(len, sounds)) / RATE)
    with torch.inference_mode():
        tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=most)
    return [processor.tokenizer.normalize(text) for text in processor.batch_decode(tokens, True)]


def versions(scene: scenes.Scene) -> list[np.ndarray]:
    """For each of ROWS, (talker, frames). Live separation starts from nothing."""
    x, talkers = scene.mixture, len(scene.images)
    found = [x]
    for denoise in False, True:
        separator = rtsep.Separator(RATE, denoise=denoise)
        found += [
            np.roll(separator.process(x), -separator.latency, 0),
            rtsep.separate(x, RATE, denoise=denoise).sources,
        ]
    matches = (np.square(np.einsum("knm,nj->kmj", scene.images, y)).sum(1) for y in found)
    return [y.T[:: 1 if m.trace() >= m[:, ::-1].trace() else -1][:talkers] for y, m in zip(found, matches)]


def errors_in(data: Path, seed: int, kind: str) -> tuple[int, np.ndarray]:
    """The words in all the references, and the errors (scene, SNR, row). Signals are cut to their talker's turns."""
    (talkers, turns, snrs), words, errors = KINDS[kind], 0, []
    for number in count(100 * seed):
        rig = RIGS[number % len(RIGS)]
        voices = scenes.talkers(data / "speech", scenes.chance(f"recognition {kind}", number), SECONDS, RATE, turns)[
            :talkers
        ]
        speaking = maximum_filter1d(voices != 0, round(2 * MARGIN_S * RATE), axis=1)
        crowd = scenes.excerpt(data / "noise/babble_restaurant.flac", scenes.chance("crowd", number), SECONDS, RATE)
        options = {"talkers": talkers, "sounds": list(voices), "liveliness": 1, "noise": crowd}
        each_db = 10 * np.log10(talkers)  # the SNR is of all the talkers together
        drawn = (scenes.lively(data / "speech", rig, number, SECONDS, snr_db=snr - each_db, **options) for snr in snrs)
        groups = [map(scenes.levelled, voices), *(y for scene in drawn for y in versions(scene))]
        texts = transcripts(signal[span] for group in groups for signal, span in zip(group, speaking))
        references, *heard = np.reshape(texts, (-1, talkers)).tolist()
        said = sum(len(text.split()) for text in references)
        errors.append([said * jiwer.wer(references, each) for each in heard])
        if (words := words + said) >= FEWEST_WORDS:
            break
    return words, np.reshape(errors, (-1, len(snrs), len(ROWS)))


def run(data: Path, figures: Path, seed: int) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = dict(zip(KINDS, pool.map(partial(errors_in, data, seed), KINDS)))
    rows: dict[str, list] = {name: [] for name in (*ROWS, "Words in the reference")}
    for words, errors in results.values():
        for cell, (index, name) in product(100 * errors.transpose(1, 2, 0) / words, enumerate(ROWS)):
            chance = 2 * np.std(cell[index] - cell[0], ddof=1) * np.sqrt(len(errors))
            rows[name].append(f"{cell[index].sum():.1f}" + f" ± {chance:.1f}" * bool(index))
        rows["Words in the reference"] += [str(words)] * errors.shape[1]
    table("Word error rate (%)", [f"{kind}, {snr} dB" for kind, (*_, snrs) in KINDS.items() for snr in snrs], rows)
