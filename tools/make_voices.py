# /// script
# requires-python = ">=3.14"  # Piper needs onnxruntime, which has no build for 3.15
# dependencies = ["piper-tts", "huggingface_hub", "soundfile", "soxr"]
# ///
"""Make the synthetic voices of the benchmarks. Piper speaks a little differently each time."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice

FOLDER = Path(__file__).resolve().parent.parent / "benchmarks" / "voices"
RATE, PAUSE_S = 24000, 0.3
# Each voice also reads a text at another speed, which moves its pitch and formants to those of another person.
READINGS = {
    ("en_US-ljspeech-medium", 1.0): (
        "To bake a plain loaf, stir flour, water, salt and a little yeast in a large bowl. Leave the dough under a "
        "damp cloth until morning, when it should be full of bubbles. Fold it twice, shape it into a ball, and let it "
        "rest while the oven warms. Bake it for forty minutes, until the crust is dark and sounds hollow when you "
        "knock on it. Then comes the hardest part, which is waiting for it to cool before you cut the first slice."
    ),
    ("en_US-john-medium", 1.0): (
        "The night train leaves the harbour station at a quarter past nine, and climbs slowly into the mountains. "
        "Around midnight it crosses a long iron bridge, high above the river. Most passengers are asleep by then, "
        "but those who stay awake can see the lights of small villages far below. Breakfast is served at six, just as "
        "the sun comes up over the lake, and an hour later the journey ends in the old capital."
    ),
    ("en_GB-cori-high", 1.0): (
        "We planted the orchard on the slope behind the school, because the frost rolls off it. Did we choose the "
        "right trees? Not all of them. The pears sulked for three summers, and the plums were eaten by wasps. But the "
        "apples did so well that we had to borrow a press. Every October the children turn the handle, and nobody "
        "goes home without a bottle of juice and a pair of very sticky shoes."
    ),
    ("en_US-ljspeech-medium", 0.86): (
        "A bicycle that squeaks is usually asking for oil. Turn it upside down, wipe the chain with an old shirt, and "
        "put one drop on each link. While you are there, spin both wheels and watch whether they wobble. Squeeze the "
        "brakes, check the pressure in the tyres, and tighten whatever rattles. Ten minutes of this each month will "
        "save you a long walk in the rain."
    ),
    ("en_US-john-medium", 1.13): (
        "The museum keeps its oldest map in a dark drawer, and shows it only on request. It has an island that does "
        "not exist, drawn with great care, with two bays and a volcano. Sailors searched for that island for a "
        "century. Why did nobody doubt it? Well, each new map was copied from the last one, and so the evidence "
        "seemed to grow every year. It was finally rubbed out by a clerk who had never been to sea."
    ),
    ("en_GB-cori-high", 1.1): (
        "Tomorrow will begin with fog in the valleys, which should lift by eleven. After that, expect bright spells "
        "and a fresh breeze from the west. Showers will reach the coast in the late afternoon, and a few of them may "
        "bring thunder. The weekend looks calmer, though much colder at night, so cover any young plants, and leave "
        "a little extra time to scrape the ice off your windscreen."
    ),
}


@cache
def load(name: str) -> PiperVoice:
    locale, speaker, quality = name.split("-")
    stem = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", stem + end) for end in (".onnx", ".onnx.json")))


def speak(name: str, speed: float, text: str) -> np.ndarray:
    voice = load(name)
    rate = voice.config.sample_rate
    sentences = [np.pad(each.audio_float_array, (0, round(PAUSE_S * rate))) for each in voice.synthesize(text)]
    return soxr.resample(np.concatenate(sentences), speed * rate, RATE)


if __name__ == "__main__":
    for (name, speed), text in READINGS.items():
        speech, path = speak(name, speed, text), FOLDER / f"{name.split('-')[1]}-{100 * speed:.0f}.opus"
        soundfile.write(path, 0.7 * speech / abs(speech).max(), RATE, "OPUS", format="OGG", compression_level=0.8)
