"""Run batches for the search, and set aside the inputs that showed something new."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from winze.fuzz.bargains import find_bargains
from winze.fuzz.budget import Activity
from winze.run.protocol import CUT, FLAG_NEW, LIST_EDGES, MAX_BATCH, WORK_PER_FUEL
from winze.run.runner import Runner, Stretch
from winze.run.server import Role
from winze.run.target import MAX_INPUT_BYTES

_MIN_FUEL = 2048
_FUEL_GROWTH = 4
_FUEL_PER_MS = 25_000
_SLOW_CANDIDATES = 64


class Origin(NamedTuple):
    entry: int
    activity: Activity
    fuel: int


class Candidate(NamedTuple):
    data: bytes
    origin: Origin
    ending: int
    status: int


class Batches:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.candidates: deque[Candidate] = deque()
        # Runs that were cut short wait here, newest first, until there is work to spare for them.
        self.slow: deque[Candidate] = deque(maxlen=_SLOW_CANDIDATES)
        self.last_cut: Candidate | None = None
        self.bargains: deque[Candidate] = deque()
        self.prices = np.zeros(runner.modules.counters, np.float32)  # the lowest for each edge that is known
        self.lowest_price = 1 << 60
        self._found = np.zeros(MAX_BATCH, np.int64)
        self.max_fuel = _FUEL_PER_MS * runner.target.timeout_ms

    def allow_fuel(self, fuel_used: int) -> None:
        """A seed has used this much within the time limit."""
        self.max_fuel = max(self.max_fuel, _FUEL_GROWTH * fuel_used)

    def fuel_for(self, fuel_used: int) -> int:
        """Mutants may run a few times longer than their parent, and as long as cutting them would take."""
        fuel = max(_MIN_FUEL, _FUEL_GROWTH * fuel_used, 2 * self.runner.cut_work // WORK_PER_FUEL)
        return min(fuel, self.max_fuel)

    def run(self, role: Role, count: int, origin: Origin, asks: int = 0) -> Iterator[Stretch]:
        memory = self.runner.memory

        def candidate(index: int) -> Candidate:
            run = memory.runs[index]
            return Candidate(
                memory.input(index, MAX_INPUT_BYTES), origin, int(run["ending"]), int(run["status"])
            )

        for stretch in self.runner.run(role, count, asks | FLAG_NEW, origin.fuel):
            runs = memory.runs[stretch.first : stretch.stop]
            for found in map(candidate, (runs["novel"].nonzero()[0] + stretch.first).tolist()):
                (self.slow if found.ending == CUT else self.candidates).append(found)
            if asks & LIST_EDGES:
                bargains = self._found[
                    : find_bargains(runs, memory.edges, self.prices, self.lowest_price, self._found)
                ]
                self.bargains.extend(map(candidate, (bargains + stretch.first).tolist()))
            if self.last_cut is None and len(cuts := (runs["ending"] == CUT).nonzero()[0]):
                self.last_cut = candidate(stretch.first + int(cuts[0]))
            yield stretch

    def run_all(self, role: Role, count: int, origin: Origin, asks: int = 0) -> None:
        deque(self.run(role, count, origin, asks), maxlen=0)

    def run_inputs(
        self, role: Role, inputs: Sequence[bytes], origin: Origin, asks: int = 0
    ) -> Iterator[tuple[int, Stretch]]:
        """Yield each stretch with the index of the input that its batch starts with."""
        done = 0
        while done < len(inputs):
            count = self.runner.memory.load(inputs[done:])
            yield from ((done, stretch) for stretch in self.run(role, count, origin, asks))
            done += count
