"""What the tracker cannot be sure of, as sentences for the user. No sound is ever dropped for a doubt."""

from typing import NamedTuple


class Doubt(NamedTuple):
    """A voice that shares an output with another, and is not plainly the same one."""

    time_s: float
    output: int
    third: bool  # the other has spoken since, so it was no move

    def sentence(self, outputs: int) -> str:
        minutes, seconds = divmod(int(self.time_s), 60)
        when, source = f"At {minutes}:{seconds:02}", f"source {self.output + 1}"
        if self.third:
            who, count = ("a third talker", "two") if outputs == 2 else ("one more talker", outputs)
            return f"{when} {who} was heard. There are {count} outputs, so they share {source}."
        return f"{when} a voice came from a new place. It was taken for {source}, after a move."
