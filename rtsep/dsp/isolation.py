"""Channels that are apart already, as the two sides of a call are, or gated tracks. Separating them could only harm."""

ISOLATED = 1e4  # times the other channel's power: 40 dB, which no two microphones in one room reach for long
PROOF_S = 0.25  # of such sound in a row; a knock is shorter
HOLD_S = 0.5, 20.0  # of other loud sound, after which it is over: if one channel has been heard alone, and if both have
LOUD = 1e-3  # of the power that was last heard alone


class Isolation:
    def __init__(self) -> None:
        self._alone = [False, False]
        self._run_s = self._since_s = self._power = 0.0

    @property
    def some(self) -> bool:
        return any(self._alone)

    @property
    def both(self) -> bool:
        return all(self._alone)

    def observe(self, first: float, second: float, seconds: float) -> None:
        """Take the channels' powers over the next so many `seconds`."""
        louder = max(first, second)
        if louder > ISOLATED * min(first, second):
            self._run_s += seconds
            if self._run_s >= PROOF_S or self._alone[second > first]:
                self._alone[second > first], self._since_s, self._power = True, 0.0, louder
        else:
            self._run_s = 0.0
            self._since_s += seconds * (louder > LOUD * self._power)
            if self._since_s > HOLD_S[self.both]:
                self._alone = [False, False]
