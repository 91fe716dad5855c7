"""Bargains: inputs that take a known edge at a much lower price than any other.

Small, quick inputs give more runs and fewer places for a mutation to miss. They are seldom new by their
counts: a loop that turns once takes fewer edges than one that turns often, not other ones.
"""

import numpy as np

from winze.fuzz.arrays import (
    Edges,
    Numbers,
    Prices,
    Runs,
)
from winze.fuzz.kernels import kernel, whole
from winze.run.protocol import EXITED

WORK_PER_BYTE = 16
_MIN_SAVING = 12 * WORK_PER_BYTE
_DISCOUNT = 0.7  # of the part of a price that lies above the lowest of all


@kernel
def find_bargains(runs: Runs, edges: Edges, prices: Prices, lowest: int, found: Numbers) -> int:
    """List the runs that are bargains, and lower the prices of their edges. Return how many there are."""
    count = start = 0
    for index in range(len(runs)):
        end = min(whole(runs[index]["edges_end"]), len(edges))
        price, dearest = np.float32(runs[index]["work"] + WORK_PER_BYTE * runs[index]["size"]), np.float32(0)
        for at in range(start, end):
            dearest = max(dearest, prices[min(edges[at]["counter"], len(prices) - 1)])
        if (
            price + _MIN_SAVING < dearest
            and price - lowest < _DISCOUNT * (dearest - lowest)
            and runs[index]["ending"] == EXITED
            and not runs[index]["novel"]
        ):
            for at in range(start, end):
                counter = min(edges[at]["counter"], len(prices) - 1)
                prices[counter] = min(prices[counter], price)
            found[count] = index
            count += 1
        start = end
    return count
