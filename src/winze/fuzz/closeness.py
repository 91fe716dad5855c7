"""Closeness: where no input has turned a compare, one that brings its operands nearer is progress."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.arrays import Bytes, Compares, Counts, Numbers, Prices, Runs, Sites, SmallNumbers
from winze.fuzz.bargains import WORK_PER_BYTE
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.kernels import kernel, signed, whole
from winze.run.protocol import CUT
from winze.run.target import MAX_INPUT_BYTES

_INTEGERS = int(Compare.INTEGERS)
_UNSEEN = 2**32 - 1  # larger gaps lie between addresses, or are the solver's business
_NEAR_MISS = 8
_PATIENCE = 256  # the turns after which a verdict gets only every second one
_LAST_COMPARES = 16
_MAX_KEPT_BYTES = 16384


class Closest(NamedTuple):
    data: bytes
    origin: Origin
    gap: int
    work: int
    to_solve: bool


@kernel
def _find_closer(
    runs: Runs,
    records: Compares,
    sites: Sites,
    open_ways: SmallNumbers,
    best: Counts,
    prices: Prices,
    winners: SmallNumbers,
    is_verdict: Bytes,
    moved: Numbers,
) -> int:
    """List the sites that a run came closer to than any before, and note that run in `winners`."""
    count = start = 0
    for run in range(len(runs)):
        end = min(whole(runs[run]["compares_end"]), len(records))
        last_condition = -1
        for index in range(max(start, end - _LAST_COMPARES), end):
            site = min(whole(records[index]["site"]), len(sites) - 1)
            last_condition = index if open_ways[site] < 0 else last_condition
        for index in range(start, end if runs[run]["ending"] < CUT else start):
            site = whole(records[index]["site"])
            if (
                site >= len(sites)
                or not open_ways[site]
                or not best[site]
                or sites[site]["kind"] != _INTEGERS
            ):
                continue
            gap = abs(signed(records[index]["left"] - records[index]["right"], whole(sites[site]["width"])))
            price = runs[run]["work"] + WORK_PER_BYTE * runs[run]["size"]
            is_cheaper = gap == best[site] and price * (1 if is_verdict[site] else 2) < prices[site]
            has_moved = prices[site] > 0
            if 0 <= gap < best[site] - best[site] // 16 * has_moved or is_cheaper:
                is_verdict[site] = index == last_condition
                if best[site] != _UNSEEN or is_verdict[site]:
                    moved[count] = site
                    count += winners[site] < 0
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
            np.zeros(len(self._sites) + 1, np.int64),
        )
        self._prices = np.zeros(len(self._sites), np.float32)
        # The last condition without a branch, at the very end of a run, most likely picks the exit status.
        self._is_verdict = np.zeros(len(self._sites), np.uint8)
        self._verdicts: dict[int, int] = {}  # the turns that each has had since it improved
        self._closest: dict[int, Closest] = {}
        self._improved: dict[int, None] = {}  # the latest last
        self._round: deque[int] = deque()

    def note(self, first: int, stop: int, origin: Origin) -> None:
        """Look at a stretch of runs with compares."""
        memory = self._memory
        tables = (
            self._sites,
            self._open_ways,
            self._best,
            self._prices,
            self._winners,
            self._is_verdict,
            self._moved,
        )
        moved = self._moved[: _find_closer(memory.runs[first:stop], memory.compares, *tables)]
        inputs: dict[int, bytes] = {}
        for site, run in zip(moved.tolist(), self._winners[moved].tolist(), strict=True):
            if run not in inputs:
                inputs[run] = memory.input(first + run, MAX_INPUT_BYTES)
            if len(inputs[run]) <= _MAX_KEPT_BYTES:
                # Solving is worth its cost when an operand has just been seen to move, and near the goal.
                gap, old = int(self._best[site]), self._closest.get(site)
                to_solve = not old or old.to_solve or gap < min(old.gap, _NEAR_MISS)
                self._closest[site] = Closest(inputs[run], origin, gap, int(self._prices[site]), to_solve)
                if not self._is_verdict[site]:
                    self._improved.pop(site, None)
                    self._improved[site] = None
                elif not old or gap < old.gap:
                    self._verdicts[site] = 0
        self._winners[moved] = -1

    def next(self) -> Closest | None:
        """An input to go on from: a verdict's, the latest to improve, or mostly each in turn."""
        for site in self._turns():
            closest = self._closest.get(site)
            if closest and self._open_ways[site] and (self._best[site] or self._open_ways[site] > 0):
                turns = self._verdicts.get(site, 0)
                self._closest[site] = closest._replace(
                    to_solve=turns.bit_count() == 1 and turns >= _PATIENCE // 8
                )
                return closest
            self._closest.pop(site, None)
            self._verdicts.pop(site, None)
        return None

    def _turns(self) -> Iterator[int]:
        for site, turns in list(self._verdicts.items()):
            if self._random.random() * (turns + _PATIENCE) * len(self._verdicts) < _PATIENCE:
                self._verdicts[site] += 1
                yield site
        while self._improved:
            yield self._improved.popitem()[0]
        if not self._round:
            self._round.extend(self._random.permutation(list(self._closest)).tolist())
        while self._round and self._random.integers(4):
            yield self._round.pop()
