"""Shorten a new input while it keeps its edges and what made it new."""

import numpy as np

from winze.fuzz.arrays import (
    Counts,
    Edges,
    Numbers,
    Runs,
)
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.coverage import ANY_COUNT, BUCKET_BITS, BUCKETS, is_phrase
from winze.fuzz.kernels import kernel, whole
from winze.run.protocol import CUT, LIST_EDGES, PHRASES
from winze.run.runner import SEARCH, Outcome

_SPARE_WORK = 1.25  # a shorter input may be this much slower
_MAX_WORK = 10_000_000


@kernel
def _count_kept(runs: Runs, edges: Edges, required: Counts, kept: Numbers) -> None:
    start = 0
    for index in range(len(runs)):
        end, total = min(whole(runs[index]["edges_end"]), len(edges)), 0
        for at in range(start, end):
            if edges[at]["counter"] < len(required):
                wanted, count = required[edges[at]["counter"]], edges[at]["count"]
                total += count & wanted > count & ~wanted
        kept[index], start = total, end


def count_taken(
    batches: Batches, trials: list[bytes], required: np.ndarray, origin: Origin, max_work: float = np.inf
) -> np.ndarray:
    """How many counters of each trial reach their required buckets. None do in a run that takes too long."""
    memory, kept = batches.runner.memory, np.zeros(len(trials), np.int64)
    for done, (first, stop) in batches.run_inputs(SEARCH, trials, origin, LIST_EDGES | PHRASES):
        runs, counts = memory.runs[first:stop], kept[done + first : done + stop]
        _count_kept(runs, memory.edges, required, counts)
        counts *= (runs["ending"] < CUT) & (runs["work"] <= max_work)
    return kept


class Trimmer:
    def __init__(self, batches: Batches) -> None:
        self._batches, self._runner = batches, batches.runner
        self._required = np.zeros(self._runner.modules.counters, np.uint32)

    def trim(
        self, data: bytes, intact: Outcome, new_features: np.ndarray, origin: Origin, pieces: int
    ) -> bytes:
        """Try without each half, each quarter, and so on down to one part in `pieces`."""
        give_up_at = self._runner.work + _MAX_WORK
        # Phrases come and go with what they echo.
        self._required[intact.counters[~is_phrase(intact.counters)]] = ANY_COUNT
        self._required[new_features // BUCKETS] = BUCKET_BITS[new_features % BUCKETS]
        self._wanted = int(np.count_nonzero(self._required[intact.counters])) or 1
        size = 1 << (len(data) // 2).bit_length() >> 1
        while size and size * pieces >= len(data) and self._runner.work < give_up_at:
            data = self._drop_pieces(data, size, intact, origin)
            size //= 2
        self._required[intact.counters] = self._required[new_features // BUCKETS] = 0
        return data

    def _drop_pieces(self, data: bytes, size: int, intact: Outcome, origin: Origin) -> bytes:
        spans = [(max(end - size, 0), end) for end in range(len(data), 0, -size)]
        trials = [data[:start] + data[end:] for start, end in spans]
        spare = np.flatnonzero(self._still_good(trials, intact, origin)).tolist()
        if len(spare) < 2:
            return trials[spare[0]] if spare else data
        # Pieces that can go one by one may not all go together.
        trials = [data]
        for start, end in (spans[index] for index in spare):
            trials.append(trials[-1][:start] + trials[-1][end:])
        return trials[
            2 + max(np.flatnonzero(self._still_good(trials[2:], intact, origin)).tolist(), default=-1)
        ]

    def _still_good(self, trials: list[bytes], intact: Outcome, origin: Origin) -> np.ndarray:
        return (
            count_taken(self._batches, trials, self._required, origin, intact.work * _SPARE_WORK)
            >= self._wanted
        )
