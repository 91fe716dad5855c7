"""The user's own mutators, which take turns with winze's: a harness's, and those written for AFL++."""

from collections.abc import Callable

import numpy as np

from winze.fuzz.afl_mutators import load_mutator
from winze.fuzz.corpus import Corpus
from winze.fuzz.events import Task
from winze.run.protocol import MAX_BATCH, MUTATE
from winze.run.runner import Runner
from winze.run.target import MAX_INPUT_BYTES

# Fill these runs and this buffer with mutants of a parent, and return how many fitted.
Engine = Callable[[bytes, np.ndarray, np.ndarray], int]

_MIN_ROOM = 4096  # libFuzzer's usual limit, which its mutators count on
# A call into Python for each input costs about as much as this many runs of a quick harness.
_SLOWDOWN = 8
_MAX_MUTANTS = 256


class Mutators:
    def __init__(
        self, task: Task, runner: Runner, corpus: Corpus, random: np.random.Generator, engine: Engine
    ) -> None:
        self._runner, self._corpus, self._random, self._engine = runner, corpus, random, engine
        self._only = task.only_own_mutators
        loaded = [load_mutator(name, int(random.integers(1 << 31))) for name in task.mutators]
        self.uncalled = sorted({hook for mutator in loaded for hook in mutator.uncalled})
        self._fuzzers = [mutator.fuzz for mutator in loaded if mutator.fuzz]
        self._finishers = [mutator.post_process for mutator in loaded if mutator.post_process]
        self._in_harness = runner.mode == "harness" and runner.modules.has_mutator
        if self._in_harness:
            self._run, self._buffer = runner.memory.runs[:1].copy(), np.zeros(2 * MAX_INPUT_BYTES, np.uint8)
            runner.serve_mutants(self._mutate_for_harness)

    def fill_batch(
        self, parent: bytes, wanted: int, built_in: Callable[[bytes, int], int]
    ) -> tuple[int, int]:
        """Return the number of runs, and what to ask of them."""
        memory, few = self._runner.memory, min(wanted // _SLOWDOWN + 1, _MAX_MUTANTS)
        is_users_turn = (self._in_harness or self._fuzzers) and (self._only or self._random.integers(2))
        if is_users_turn and self._in_harness:
            return self._order_mutants(parent, few), MUTATE
        if is_users_turn:
            fuzz = self._fuzzers[self._random.integers(len(self._fuzzers))]
            other, limit = self._other(), self._runner.target.max_bytes
            mutants = [fuzz(parent, other, limit) for _ in range(few)]
        elif self._finishers:
            mutants = [memory.input(index, MAX_INPUT_BYTES) for index in range(built_in(parent, few))]
        else:
            return built_in(parent, wanted), 0
        for finish in self._finishers:
            mutants = [finish(mutant) for mutant in mutants if mutant]
        return memory.load([mutant[:MAX_INPUT_BYTES] for mutant in mutants if mutant] or [parent]), 0

    def _other(self) -> bytes:
        return self._corpus[int(self._random.integers(len(self._corpus)))]

    def _order_mutants(self, parent: bytes, wanted: int) -> int:
        """The runtime makes each mutant just before it runs it, in the room that is set aside here."""
        memory, other = self._runner.memory, self._other()
        room = max(min(max(_MIN_ROOM, 2 * len(parent)), self._runner.target.max_bytes), len(parent))
        start = len(parent) + len(other)
        count = min(wanted, MAX_BATCH, (len(memory.inputs) - start) // room)
        memory.inputs.data[:start] = parent + other
        memory.runs["offset"][:count], memory.runs["size"][:count] = start + room * np.arange(count), 0
        order = memory.mutation
        order["parent_size"], order["other_size"], order["max_size"] = len(parent), len(other), room
        order["seed"] = self._random.integers(1 << 31)
        return count

    def _mutate_for_harness(self) -> None:
        order, mutant = self._runner.memory.mutation, self._runner.memory.mutant
        self._engine(mutant[: order["size"]].tobytes(), self._run, self._buffer)
        size = min(int(self._run["size"][0]), int(order["room"]), len(mutant))
        mutant[:size], order["size"] = self._buffer[:size], size
