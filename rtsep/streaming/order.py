"""Which output a live source goes to.

Source 1 is the one more to the first microphone's side. A lone source goes to the output on its own side. Once two
sources have held their outputs for a moment, they keep them wherever they go.
"""

from rtsep.dsp.direction import Directions, in_order, side

SETTLING = 6  # updates in a row with two sources in one order


class Order:
    def __init__(self) -> None:
        self.reversed = False  # at the user's wish
        self._steady = 0

    def keep(self) -> None:
        self._steady = SETTLING

    def is_open(self, present: tuple[bool, ...]) -> bool:
        return any(present) and (self._steady < SETTLING or not all(present))

    def needs_swap(self, present: tuple[bool, ...], directions: Directions) -> bool:
        """Call this once for each update while the order is open."""
        if all(present):
            wrong = in_order(directions) == self.reversed
            self._steady = 0 if wrong else self._steady + 1
            return wrong
        self._steady, own = 0, present.index(True)
        return side(directions, own) == (1 if own != self.reversed else -1)  # a source in the middle stays put
