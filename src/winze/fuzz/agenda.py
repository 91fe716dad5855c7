"""Inputs that wait to be solved: the cheap before the dear, and among the alike in order of arrival."""

import heapq
import itertools
from typing import NamedTuple

from winze.fuzz.solve import Problem

_MAX_PROBLEMS, _MAX_BYTES = 16384, 16 << 20
_FIXED_RUNS = 32
_PATIENCE, _HEAD_START = 10_000, 4_000_000_000


class _Item(NamedTuple):
    cost_class: int
    order: int
    run_work: int
    problem: Problem


class Agenda:
    def __init__(self) -> None:
        self._heap: list[_Item] = []
        self._order = itertools.count()
        self._bytes = 0
        self._lightest: int | None = None

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, problem: Problem, run_work: int) -> None:
        runs = len(problem.data if problem.places is None else problem.places) + _FIXED_RUNS
        heapq.heappush(
            self._heap, _Item((run_work * runs).bit_length() // 2, next(self._order), run_work, problem)
        )
        self._lightest = min(run_work, self._lightest or run_work)
        self._bytes += _size(problem)
        while len(self._heap) > _MAX_PROBLEMS or self._bytes > _MAX_BYTES:
            self._heap = sorted(self._heap)[: len(self._heap) // 2]
            self._bytes = sum(_size(item.problem) for item in self._heap)

    def take(self, work_so_far: int) -> Problem | None:
        if not self._heap or not self.can_afford(self._heap[0].run_work, work_so_far):
            return None
        problem = heapq.heappop(self._heap).problem
        self._bytes -= _size(problem)
        return problem

    def can_afford(self, run_work: int, work_so_far: int) -> bool:
        """An unusually slow input waits until it is a small part of the campaign. A quicker may turn up."""
        return run_work <= max(max(work_so_far, _HEAD_START) / _PATIENCE, 8 * (self._lightest or 0))


def _size(problem: Problem) -> int:
    return len(problem.data) + len(problem.parent or b"")
