"""The inputs that wait to be solved: by kind, and within a kind the cheapest first."""

import heapq
import itertools
from typing import NamedTuple

from winze.fuzz.solve import Problem

NEW_EDGE, STRONG_LEAD, WEAK_LEAD, NEW_COUNT = range(4)
_TURNS = (NEW_EDGE, STRONG_LEAD, NEW_EDGE, WEAK_LEAD, NEW_EDGE, STRONG_LEAD, NEW_EDGE, NEW_COUNT)
_MAX_LEADS, _MAX_LEAD_BYTES = 4096, 16 << 20
_FIXED_RUNS = 32
_PATIENCE, _HEAD_START = 10_000, 4_000_000_000


class _Item(NamedTuple):
    cost: int
    order: int
    run_work: int
    problem: Problem


def is_affordable(run_work: int, work_so_far: int) -> bool:
    """A slow input waits until solving it is a small part of the campaign. A quicker one may turn up."""
    return run_work * _PATIENCE <= max(work_so_far, _HEAD_START)


class Agenda:
    def __init__(self) -> None:
        self._heaps: list[list[_Item]] = [[], [], [], []]
        self._turns, self._order = itertools.cycle(_TURNS), itertools.count()
        self._lead_bytes = 0

    def add(self, kind: int, problem: Problem, run_work: int) -> None:
        heap, runs = (
            self._heaps[kind],
            len(problem.data if problem.places is None else problem.places) + _FIXED_RUNS,
        )
        heapq.heappush(heap, _Item((run_work * runs).bit_length() // 2, next(self._order), run_work, problem))
        if kind in (STRONG_LEAD, WEAK_LEAD):
            self._lead_bytes += len(problem.data)
            if len(heap) > _MAX_LEADS or self._lead_bytes > _MAX_LEAD_BYTES:
                self._drop_dearest_leads()

    def take(self, work_so_far: int) -> Problem | None:
        for kind in itertools.islice(self._turns, len(_TURNS)):
            if (heap := self._heaps[kind]) and is_affordable(heap[0].run_work, work_so_far):
                return heapq.heappop(heap).problem
        return None

    def _drop_dearest_leads(self) -> None:
        heaps = self._heaps[STRONG_LEAD], self._heaps[WEAK_LEAD]
        for heap in heaps:
            heap[:] = heapq.nsmallest(_MAX_LEADS // 2, heap)
        while (size := sum(len(item.problem.data) for heap in heaps for item in heap)) > _MAX_LEAD_BYTES // 2:
            for heap in heaps:
                del heap[len(heap) // 2 :]
        self._lead_bytes = size
