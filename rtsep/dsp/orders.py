"""The best order of a few things. SciPy's solver takes longer to import than a live start may."""

from functools import cache
from itertools import permutations

import numpy as np


@cache
def orders_of(count: int) -> np.ndarray:
    """(order, item), the unchanged one first."""
    return np.array(list(permutations(range(count))))


def best_order(scores: np.ndarray) -> np.ndarray:
    """The column for each row of square `scores`, such that their sum is greatest."""
    orders = orders_of(len(scores))
    return orders[scores[orders[0], orders].sum(1).argmax()]
