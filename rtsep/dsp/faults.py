"""Input from which no method can take two sources: how to tell, and what to say. For streams and files alike."""

from typing import Literal, NamedTuple

Fault = Literal["silent", "dead channel", "identical channels", "clock drift"]

DEAD_DB = 60.0  # a microphone this far below the other is not connected
COPY_DB = 50.0  # two real microphones differ by more than this, if only through their own hiss


class Message(NamedTuple):
    finding: str
    remedy: str
    at_device: str  # in place of both, for someone who is at the microphones now

    def sentence(self) -> str:
        return f"{self.finding.format(channel='one channel').capitalize()}: {self.remedy}."


MESSAGES: dict[Fault, Message] = {  # from the least sound to the most
    "silent": Message(
        "the audio is silent",
        "check the microphones and the recorder's input",
        "The input is silent. Check that it is not muted, and that this terminal may use the microphone.",
    ),
    "dead channel": Message(
        "{channel} is silent",
        "separation needs two working microphones",
        "One microphone gives no sound, so the other is passed through. Check its cable, its gain and --channels.",
    ),
    "identical channels": Message(
        "the channels hold the same signal (mono)",
        "separation needs two real microphones",
        (
            "Both channels carry the same signal, so there is nothing to separate, and it is passed through. Choose a"
            " device with two real microphones (`rtsep devices`), or switch off the system's audio enhancements."
        ),
    ),
    "clock drift": Message(
        "the channels run on different clocks",
        "record them, and `rtsep separate` will correct that",
        (
            "The two microphones run on different clocks, which defeats live separation. Connect both to one device, "
            "or record them and use `rtsep separate`, which corrects the drift."
        ),
    ),
}


def working(powers: list[float]) -> list[int]:
    """The microphones that are connected."""
    least = max(powers) * 10 ** (-DEAD_DB / 10)
    return [m for m, power in enumerate(powers) if power > least]


def classify(covariance: list[list[float]]) -> Fault | None:
    """From the (microphone, microphone) covariance of clean samples, at any scale."""
    powers = [row[m] for m, row in enumerate(covariance)]
    if not any(powers):
        return "silent"
    if len(alive := working(powers)) < 2:
        return "dead channel"
    first = alive[0]
    explained = min(covariance[first][m] / powers[first] * covariance[first][m] / powers[m] for m in alive)
    return "identical channels" if 1 - explained < 10 ** (-COPY_DB / 10) else None
