"""In place of the CHiME table: word error rate before and after separation, for talkers who sway, in babble.

The reference is the recogniser's own transcript of each dry voice, so it is model-labelled.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import jiwer
import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.utils import logging

import rtsep
from benchmarks import scenes
from benchmarks.papers.page import panels, table
from benchmarks.scenes import RATE

MODEL = "openai/whisper-base"
SECONDS = 30  # the recogniser's window
MOST_TOKENS = 140  # more than that window holds; ends a transcript that repeats itself
GAIN = 3  # brings a talker to the level of an ordinary recording; one gain for all, so an idle output stays quiet
MARGIN_S = 0.15  # kept before and after each turn
SNRS_DB, LONE_SNRS_DB = (25, 15, 5), (25, 10)


class Recogniser:
    def __init__(self) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._processor = WhisperProcessor.from_pretrained(MODEL)
        self._model = WhisperForConditionalGeneration.from_pretrained(MODEL)

    def __call__(self, signals: Iterable[np.ndarray]) -> list[str]:
        """A normalised transcript of each."""
        features = self._processor([GAIN * s for s in signals], sampling_rate=RATE, return_tensors="pt").input_features
        with torch.inference_mode():
            tokens = self._model.generate(features, language="en", task="transcribe", max_new_tokens=MOST_TOKENS)
        return [self._processor.tokenizer.normalize(text) for text in self._processor.batch_decode(tokens, True)]


def versions(x: np.ndarray) -> dict[str, np.ndarray]:
    """What a user could hand to a recogniser, each (2, frames). Live separation starts from nothing."""
    found = {"Microphone": x.T}
    for suppress, suffix in ((False, ""), (True, ", with the mask")):
        found["Live" + suffix] = rtsep.Separator(RATE, suppress=suppress).process(x).T
        found["File" + suffix] = rtsep.separate(x, RATE, suppress=suppress).sources.T
    return found


def recordings(data: Path, seed: int, snrs: tuple, talkers: int = 2, turns: bool = False) -> Iterator[tuple]:
    """For each rig, the dry voices and their mixture at each SNR."""
    for rig in ("laptop", "table", "podcast"):
        voices = scenes.talkers(data, scenes.chance(f"recognition {rig}", seed), SECONDS, RATE, turns)[:talkers]
        options = {"talkers": talkers, "sounds": list(voices), "liveliness": 1}
        each_db = 10 * np.log10(talkers)  # the SNR is of all the talkers together
        mixtures = {
            snr: scenes.lively(data, rig, seed, SECONDS, snr_db=snr - each_db, **options).mixture for snr in snrs
        }
        yield np.array(list(map(scenes.levelled, voices))), mixtures


def error_table(title: str, pairs: dict[str, dict[str, list]]) -> dict[str, list[float]]:
    """From pairs of a reference and a transcript, by row and column."""
    rows = {name: [100 * jiwer.wer(*map(list, zip(*cell))) for cell in row.values()] for name, row in pairs.items()}
    words = [str(sum(len(reference.split()) for reference, _ in cell)) for cell in pairs["Microphone"].values()]
    table(f"{title}: word error rate (%)", list(pairs["Microphone"]), rows | {"Words in the reference": words})
    return rows


def conversations(data: Path, figures: Path, seed: int, hear: Recogniser) -> None:
    """Each signal is cut to its talker's own turns, as CHiME's are to its utterances."""
    pairs, kinds = (
        defaultdict(lambda: defaultdict(list)),
        {"In turn": (True, SNRS_DB), "At once": (False, SNRS_DB[1:2])},
    )
    for kind, (turns, snrs) in kinds.items():
        for voices, mixtures in recordings(data, seed, snrs, turns=turns):
            speaking = maximum_filter1d(voices != 0, round(2 * MARGIN_S * RATE), axis=1)
            references = hear([voice[span] for voice, span in zip(voices, speaking)])
            for snr, x in mixtures.items():
                signals = versions(x)
                heard = hear([signal[span] for y in signals.values() for signal, span in zip(y, speaking)])
                for name, texts in zip(signals, np.reshape(heard, (-1, 2)).tolist()):
                    pairs[name][f"{kind}, {snr} dB"] += zip(references, texts)
    rows = error_table("Two talkers", pairs)
    with panels(figures / "recognition.png", 1, 1) as (axes,):
        axes.plot(SNRS_DB, np.transpose(list(rows.values()))[: len(SNRS_DB)], ".-", label=list(rows))
        axes.set(xlabel="SNR against babble (dB)", ylabel="word error rate (%)", title="Two talkers in turn", ylim=0)


def monologues(data: Path, seed: int, hear: Recogniser) -> None:
    pairs, idle = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(list))
    for voices, mixtures in recordings(data, seed, LONE_SNRS_DB, talkers=1):
        (reference,) = hear(voices)
        for snr, x in mixtures.items():
            outputs = {name: y[np.argsort(-y.std(1))] for name, y in versions(x).items()}  # the louder one first
            masked = [name for name in outputs if "mask" in name]
            heard = hear(np.array([y[0] for y in outputs.values()] + [outputs[name][1] for name in masked]))
            for name, text in zip(outputs, heard):
                pairs[name][f"{snr} dB"].append((reference, text))
            for name, text in zip(masked, heard[len(outputs) :]):
                idle[name][snr].append(text)
    error_table("One talker", pairs)
    idle["Digital silence"] = dict.fromkeys(LONE_SNRS_DB, hear(np.zeros((1, SECONDS * RATE))))
    rows = {name: [", ".join(map(quoted, texts)) for texts in by_snr.values()] for name, by_snr in idle.items()}
    table("Heard in the idle output", list(pairs["Microphone"]), rows)


def quoted(text: str) -> str:
    return f"“{text.strip()}”" if len(text.split()) < 5 else f"{len(text.split())} words"


def run(data: Path, figures: Path, seed: int) -> None:
    hear = Recogniser()
    conversations(data, figures, seed, hear)
    monologues(data, seed, hear)
