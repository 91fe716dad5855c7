"""`--sanitized`: the search runs on a fast build, and a sanitizer's build looks at what it finds."""

import random
from collections import deque
from collections.abc import Callable

from winze.fuzz.events import Find, Report, Task, digest
from winze.run.protocol import EXITED, MAX_BATCH
from winze.run.runner import FRESH, PLAIN, Runner
from winze.run.survey import survey
from winze.run.target import MAX_INPUT_BYTES

# A bad access need not take any new edge, so some plain mutants go through the sanitizer as well.
_SHARE_OF_WORK = 0.1
_SLOWDOWN = 3  # of a sanitized edge or fork, against a plain one
_SAMPLE_SIZES = {"harness": 256}
_FORKED_SAMPLE, _MIN_BATCH = 8, 4
_SAMPLE_FUEL = 1_000_000


class SanitizedBuild:
    def __init__(self, task: Task, fast: Runner, runner: Runner, report: Callable[[Report], None]) -> None:
        self._goal, self._fast, self._runner, self._report = task.goal, fast, runner, report
        self._random = random.Random(task.random_seed)
        self._waiting: deque[tuple[bytes, bytes | None]] = deque()
        self._seen: set[int] = set()
        self._sampled_work = 0

    def hear(self, find: Find) -> None:
        if find.folder == "queue" or find.seed is not None:  # a stored crash may be this build's
            self._waiting.append((find.data, digest(find.data)))

    def catch_up(self, interrupted: Callable[[], bool]) -> None:
        if self._sampled_work * _SLOWDOWN < self._fast.work * _SHARE_OF_WORK:
            self._sample()
        while self._waiting and not interrupted():
            self._check(*self._waiting.popleft())

    def _sample(self) -> None:
        runner, memory = self._runner, self._fast.memory
        if (count := min(int(memory.batch["next"]), MAX_BATCH)) < _MIN_BATCH:
            return
        chosen = self._random.sample(range(count), min(count, _SAMPLE_SIZES.get(runner.mode, _FORKED_SAMPLE)))
        inputs = [memory.input(index, MAX_INPUT_BYTES) for index in chosen]
        before, stretches = runner.work, survey(runner, inputs, _SAMPLE_FUEL, list_edges=False)
        flags = [flag for each in stretches for flag in each.novel & (each.endings != EXITED)]
        self._waiting += [(data, None) for data, flag in zip(inputs, flags, strict=True) if flag]
        self._sampled_work += runner.work - before

    def _check(self, data: bytes, parent: bytes | None) -> None:
        probed = self._runner.run_one(FRESH, data, _SAMPLE_FUEL * 100)
        # Negative, to keep them apart from the fast build's features.
        features = frozenset((~probed.counters).tolist()) - self._seen
        if probed.crashed and features and (plain := self._runner.run_one(PLAIN, data)).crashed:
            self._seen |= features
            self._report(
                Find(
                    folder="crashes",
                    data=data,
                    operation="sanitize",
                    parent=parent,
                    seed=None,
                    runs=self._fast.runs,
                    exit_status=None,
                    signal=plain.status,
                    message=plain.message,
                    features=features,
                    edges=frozenset(),
                    meets_goal=self._goal.crash,
                )
            )
