"""Closeness: where no input has turned a compare, one that brings its operands nearer is progress."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.arrays import Compares, Counts, Numbers, Prices, Runs, Sites, SmallNumbers
from winze.fuzz.bargains import WORK_PER_BYTE
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.kernels import kernel, signed, whole
from winze.run.protocol import CUT
from winze.run.target import MAX_INPUT_BYTES

_INTEGERS = int(Compare.INTEGERS)
_UNSEEN = 2**32 - 1  # larger gaps lie between addresses, or are the solver's business
_NEAR_MISS = 8
_MAX_KEPT_BYTES = 16384


class Closest(NamedTuple):
    data: bytes
    origin: Origin
    work: int
    to_solve: bool
    is_new: bool = False


@kernel
def _find_closer(
    runs: Runs,
    records: Compares,
    sites: Sites,
    open_ways: SmallNumbers,
    best: Counts,
    prices: Prices,
    winners: SmallNumbers,
    moved: Numbers,
) -> int:
    """List the sites that a run came closer to than any before, and note that run in `winners`."""
    count = start = 0
    for run in range(len(runs)):
        end = min(whole(runs[run]["compares_end"]), len(records))
        for index in range(start, end if runs[run]["ending"] < CUT else start):
            site = records[index]["site"]
            if (
                site >= len(sites)
                or not open_ways[site]
                or not best[site]
                or sites[site]["kind"] != _INTEGERS
            ):
                continue
            gap = abs(signed(records[index]["left"] - records[index]["right"], whole(sites[site]["width"])))
            price = runs[run]["work"] + WORK_PER_BYTE * runs[run]["size"]
            is_cheaper = gap == best[site] and 2 * price < prices[site] and winners[site] != run
            has_moved = prices[site] > 0
            if 0 <= gap < best[site] - best[site] // 16 * has_moved or is_cheaper:
                if winners[site] < 0 and best[site] != _UNSEEN:
                    moved[count] = site
                    count += 1
                if best[site] != _UNSEEN:
                    winners[site], prices[site] = run, price
                best[site] = gap
        start = end
    return count


class Closeness:
    def __init__(self, batches: Batches, open_ways: np.ndarray, random: np.random.Generator) -> None:
        self._memory, self._sites = batches.runner.memory, batches.runner.modules.sites
        self._open_ways, self._random = open_ways, random
        self._best = np.full(len(self._sites), _UNSEEN, np.uint32)
        self._winners, self._moved = (
            np.full(len(self._sites), -1, np.int32),
            np.zeros(len(self._sites), np.int64),
        )
        self._prices = np.zeros(len(self._sites), np.float32)
        self._closest: dict[int, Closest] = {}
        self._improved: dict[int, None] = {}  # the latest last
        self._round: deque[int] = deque()

    def note(self, first: int, stop: int, origin: Origin) -> None:
        """Look at a stretch of runs with compares."""
        memory = self._memory
        tables = (self._sites, self._open_ways, self._best, self._prices, self._winners, self._moved)
        moved = self._moved[: _find_closer(memory.runs[first:stop], memory.compares, *tables)]
        inputs: dict[int, bytes] = {}
        for site, run in zip(moved.tolist(), self._winners[moved].tolist(), strict=True):
            if run not in inputs:
                inputs[run] = memory.input(first + run, MAX_INPUT_BYTES)
            if len(inputs[run]) <= _MAX_KEPT_BYTES:
                # Solving is worth its cost when an operand has just been seen to move, and near the goal.
                to_solve = site not in self._closest or self._best[site] <= _NEAR_MISS
                self._closest[site] = Closest(inputs[run], origin, int(self._prices[site]), to_solve)
                self._improved.pop(site, None)
                self._improved[site] = None
        self._winners[moved] = -1

    def next(self) -> Closest | None:
        """An input to go on from: the latest to improve, or else each in turn."""
        for site, is_new in self._turns():
            if (
                site in self._closest
                and self._open_ways[site]
                and (self._best[site] or self._open_ways[site] > 0)
            ):
                return self._closest[site]._replace(is_new=is_new)
            self._closest.pop(site, None)
        return None

    def _turns(self) -> Iterator[tuple[int, bool]]:
        while self._improved:
            yield self._improved.popitem()[0], True
        if not self._round:
            self._round.extend(self._random.permutation(list(self._closest)).tolist())
        while self._round:
            yield self._round.pop(), False
