"""Pieces: spans that the target takes as one unit, such as a chunk, an element or a statement.

A span is one if, put in twice, it is parsed twice: many of the input's edges are then taken more often.
"""

from collections.abc import Iterator

import numpy as np

from winze.fuzz.arrays import (
    Counts,
    Edges,
    Numbers,
    Runs,
)
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.kernels import kernel, whole
from winze.run.protocol import CUT, LIST_EDGES, PHRASES
from winze.run.runner import SEARCH

_MAX_PIECE, _MAX_TAIL = 1024, 48
_HEAD = 8  # a length field lies within this many bytes of its piece's start
_MIN_GROWN = 4
_MAX_KEYWORDS = 16
_DISCOUNT = 0.7


@kernel
def _count_grown(runs: Runs, edges: Edges, before: Counts, grown: Numbers) -> None:
    start = 0
    for index in range(len(runs)):
        end, total = min(whole(runs[index]["edges_end"]), len(edges)), 0
        for at in range(start, end):
            if edges[at]["counter"] < len(before):
                count = before[edges[at]["counter"]]
                total += 1 + (2 * count == edges[at]["count"]) if count else -1
        grown[index], start = total, end


class PieceFinder:
    def __init__(self, batches: Batches) -> None:
        self._batches, self._runner = batches, batches.runner
        self._counts = np.zeros(self._runner.modules.counters, np.uint32)
        self._shortest = np.full(
            len(self._counts), 2 * _MAX_PIECE, np.uint16
        )  # of the pieces that take each edge

    def find(self, data: bytes, keywords: list[int], changed_at: int, origin: Origin) -> Iterator[bytes]:
        """The shortest pieces that hold the change, and begin with one of the last keywords before it."""
        memory = self._runner.memory
        once = self._runner.run_one(SEARCH, data, origin.fuel)
        self._counts[once.counters] = once.counts
        leading = [start for start in keywords if start <= changed_at + 1][-2:]
        for start in sorted({*leading, *_lengths_before(data, leading)}, reverse=True):
            rest = data[start : start + _MAX_PIECE]
            spans = [rest[:size].ljust(size, b"\0") for size in _sizes(rest, changed_at - start)]
            trials = [data[:start] + span + data[start:] for span in spans]
            grown = np.zeros(len(trials) + 1, np.int64)
            for done, (first, stop) in self._batches.run_inputs(SEARCH, trials, origin, LIST_EDGES | PHRASES):
                runs, counts = memory.runs[first:stop], grown[done + first : done + stop]
                _count_grown(runs, memory.edges, self._counts, counts)
                counts *= runs["ending"] < CUT
            if grown.max() >= len(once.counters) + _MIN_GROWN:
                best = int(grown.argmax())
                twice = self._runner.run_one(SEARCH, trials[best], origin.fuel)
                doubled = twice.counters[twice.counts == 2 * self._counts[twice.counters]]
                if (won := doubled[len(spans[best]) < _DISCOUNT * self._shortest[doubled]]).size:
                    self._shortest[won] = len(spans[best])
                    yield spans[best]
        self._counts[once.counters] = 0

    def drop_each(self, data: bytes, keywords: list[int], origin: Origin) -> None:
        """Try the input without what lies between two keywords. Any bargain among these is set aside."""
        trials = [
            data[:start] + data[end:]
            for starts in (keywords, _lengths_before(data, keywords))
            for index, start in enumerate(starts[:_MAX_KEYWORDS])
            for end in starts[index + 1 : index + 4]
        ]
        list(self._batches.run_inputs(SEARCH, trials, origin, LIST_EDGES))


def _lengths_before(data: bytes, keywords: list[int]) -> list[int]:
    """A piece may start with its length rather than its keyword."""
    return [start - 4 for start in keywords if start >= 4 and data[start - 4 : start].count(0) >= 2]


def _sizes(rest: bytes, changed_at: int) -> list[int]:
    """Up to a little past the change, the whole, and where a byte in the head points if that is a length."""
    sizes = {*range(changed_at + 1, min(changed_at + _MAX_TAIL, len(rest))), len(rest)}
    head = rest[:_HEAD]
    if not head.decode("latin-1").isprintable() or not head.isascii():
        for at, byte in enumerate(head):
            if byte and (at == 0 or head[at - 1] == 0 or head[at + 1 : at + 2] == b"\0"):
                sizes.update(range(byte + at - 4, byte + at + 10))
    return sorted(size for size in sizes if size > max(changed_at, 1))
