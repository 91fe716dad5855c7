"""Run batches for the search, and set aside the inputs that showed something new."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from winze.run.protocol import CUT, FLAG_NEW, WORK_PER_FUEL
from winze.run.runner import Runner, Stretch
from winze.run.server import Role
from winze.run.target import MAX_INPUT_BYTES

_MIN_FUEL = 2048
_FUEL_GROWTH = 6
_SLOW_CANDIDATES = 64


class Origin(NamedTuple):
    entry: int
    operation: str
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

    def fuel_for(self, fuel_used: int) -> int:
        """Mutants may run a few times longer than their parent, and as long as cutting them would take."""
        return max(_MIN_FUEL, _FUEL_GROWTH * fuel_used, 2 * self.runner.cut_work // WORK_PER_FUEL)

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
            if self.last_cut is None and len(cuts := (runs["ending"] == CUT).nonzero()[0]):
                self.last_cut = candidate(stretch.first + int(cuts[0]))
            yield stretch

    def run_all(self, role: Role, count: int, origin: Origin) -> None:
        deque(self.run(role, count, origin), maxlen=0)

    def run_inputs(
        self, role: Role, inputs: Sequence[bytes], origin: Origin, asks: int = 0
    ) -> Iterator[tuple[int, Stretch]]:
        """Yield each stretch with the index of the input that its batch starts with."""
        done = 0
        while done < len(inputs):
            count = self.runner.memory.load(inputs[done:])
            yield from ((done, stretch) for stretch in self.run(role, count, origin, asks))
            done += count
