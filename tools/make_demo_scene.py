"""Make the scene of `rtsep demo`: two synthetic voices, and the responses of a simulated room.

Needs `pip install piper-tts huggingface_hub pyroomacoustics`. Piper speaks a little differently each time.
"""

from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile as sf
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

FOLDER = Path(__file__).resolve().parent.parent / "rtsep" / "cli" / "demo_scene"
RATE, SECONDS, FADE_S = 16000, 22, 0.3
ROOM_M, T60_S = (5.2, 4.1, 2.7), 0.35
MICROPHONES_M = ((2.42, 1.6, 1.1), (2.58, 1.6, 1.1))
SEATS_M = ((1.85, 2.35, 1.25), (3.1, 2.45, 1.2))  # the first is on microphone 1's side
SCRIPTS = {
    "en_US-ljspeech-medium": (
        "To bake a plain loaf, stir flour, water, salt and a little yeast in a large bowl. Leave the dough under a "
        "damp cloth until morning, when it should be full of bubbles. Fold it twice, shape it into a ball, and let it "
        "rest while the oven warms. Bake it for forty minutes, until the crust is dark and sounds hollow when you "
        "knock on it. Then comes the hardest part, which is waiting for it to cool before you cut the first slice."
    ),
    "en_US-john-medium": (
        "The night train leaves the harbour station at a quarter past nine, and climbs slowly into the mountains. "
        "Around midnight it crosses a long iron bridge, high above the river. Most passengers are asleep by then, "
        "but those who stay awake can see the lights of small villages far below. Breakfast is served at six, just as "
        "the sun comes up over the lake, and an hour later the journey ends in the old capital."
    ),
}


def speak(name: str, text: str) -> np.ndarray:
    locale, speaker, quality = name.split("-")
    stem = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", stem + end) for end in (".onnx", ".onnx.json")))
    speech = np.concatenate([sentence.audio_float_array for sentence in voice.synthesize(text)])
    speech = soxr.resample(speech, voice.config.sample_rate, RATE)
    print(f"{name}: {len(speech) / RATE:.1f} s")
    speech = np.pad(speech, (0, SECONDS * RATE))[: SECONDS * RATE]
    return speech / speech.std() * np.minimum(np.arange(len(speech))[::-1] / (FADE_S * RATE), 1)


def responses() -> np.ndarray:
    """(taps, 4): from seat 1 to both microphones, then from seat 2."""
    absorption, order = pra.inverse_sabine(T60_S, ROOM_M)
    room = pra.ShoeBox(ROOM_M, RATE, materials=pra.Material(absorption), max_order=order)
    room.add_microphone_array(np.transpose(MICROPHONES_M))
    for seat in SEATS_M:
        room.add_source(seat)
    room.compute_rir()
    taps = round(1.2 * T60_S * RATE)
    return np.transpose([room.rir[microphone][seat][:taps] for seat in (0, 1) for microphone in (0, 1)])


if __name__ == "__main__":
    voices, room = np.transpose([speak(*script) for script in SCRIPTS.items()]), responses()
    sf.write(FOLDER / "voices.flac", voices * 0.4 / abs(voices).max(), RATE, "PCM_16", compression_level=1)
    sf.write(FOLDER / "room.flac", room * 0.9 / abs(room).max(), RATE, "PCM_24")
