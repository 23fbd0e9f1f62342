"""T-ABCD, as in Koldovský, Málek and Tichavský, "Blind speech separation in time-domain using block-Toeplitz structure
of reconstructed signal matrices" (2011). Equation numbers are the paper's.

Delayed copies of the microphones are decomposed into independent components (`components`), which are grouped by
source (`clusters`) and weighted (`weights`). The result is a bank of short filters (`learning`).
"""

from rtsep.tabcd.learning import learn

__all__ = ["learn"]
