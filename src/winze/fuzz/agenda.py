"""The inputs that wait to be solved: by kind, and within a kind the cheapest first."""

import heapq
import itertools

from winze.fuzz.solve import Problem

NEW_EDGE, STRONG_LEAD, WEAK_LEAD, NEW_COUNT = range(4)
_TURNS = (NEW_EDGE, STRONG_LEAD, NEW_EDGE, WEAK_LEAD, NEW_EDGE, STRONG_LEAD, NEW_EDGE, NEW_COUNT)
_MAX_LEADS, _MAX_LEAD_BYTES = 4096, 16 << 20
_FIXED_RUNS = 32


class Agenda:
    def __init__(self) -> None:
        self._heaps: list[list[tuple[int, int, Problem]]] = [[], [], [], []]
        self._turns, self._order = itertools.cycle(_TURNS), itertools.count(step=-1)
        self._lead_bytes = 0

    def __len__(self) -> int:
        return sum(map(len, self._heaps))

    def add(self, kind: int, problem: Problem, run_work: int) -> None:
        heap = self._heaps[kind]
        heapq.heappush(heap, (run_work * (len(problem.data if problem.places is None else problem.places) + _FIXED_RUNS), next(self._order), problem))
        if kind in (STRONG_LEAD, WEAK_LEAD):
            self._lead_bytes += len(problem.data)
            if len(heap) > _MAX_LEADS or self._lead_bytes > _MAX_LEAD_BYTES:
                self._drop_dearest_leads()

    def take(self) -> Problem:
        return heapq.heappop(next(self._heaps[kind] for kind in self._turns if self._heaps[kind]))[2]

    def _drop_dearest_leads(self) -> None:
        heaps = self._heaps[STRONG_LEAD], self._heaps[WEAK_LEAD]
        for heap in heaps:
            heap[:] = heapq.nsmallest(_MAX_LEADS // 2, heap)
        while (size := sum(len(problem.data) for heap in heaps for _, _, problem in heap)) > _MAX_LEAD_BYTES // 2:
            for heap in heaps:
                del heap[len(heap) // 2 :]
        self._lead_bytes = size
