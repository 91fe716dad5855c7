"""Find inputs that pass walls: first the obvious guess, then the fuzzer's own search."""

import contextlib
import time
from collections.abc import Callable, Sequence

import numpy as np

from winze.fuzz.coverage import BUCKETS
from winze.fuzz.events import Find, Report, Seed, Task
from winze.run.plugins import runner_with_plugins
from winze.run.runner import FRESH, Runner
from winze.walls.kit import Kit
from winze.walls.result import Cause, Wall
from winze.walls.study import Findings, Watcher
from winze.walls.subjects import Subject

TOP_WALLS = 20
# Each round starts again at the walls that still stand, since a search drifts to the code that it opens.
_FIRST_ROUND_WORK = 2_000_000_000
_MAX_STEPPING_STONES = 200


def break_walls(
    subjects: Sequence[Subject],
    findings: Findings,
    kit: Kit,
    watcher: Watcher,
    seconds: float,
    random_seed: int,
) -> list[Wall]:
    """Set the `fix` of each wall that is passed, and return those that were aimed at."""
    top = [wall for wall in findings.walls if wall.cause.is_passable][:TOP_WALLS]
    sieges = [_Siege(subject, number, findings, top, kit) for number, subject in enumerate(subjects)]
    worth_a_token = (wall for wall in findings.walls if wall in top or len(wall.values.token) > 1)
    kit.add_tokens([wall.values.token for wall in worth_a_token])
    for siege in sieges:
        siege.try_guesses()
    if seconds and any(siege.seeds for siege in sieges):
        watcher.notice("Loading the search, which is compiled on first use")
        import winze.fuzz.search  # noqa: F401

    start, work, rounds = time.monotonic(), _FIRST_ROUND_WORK, 0

    def is_over() -> bool:
        spent = time.monotonic() - start
        watcher.progress(
            f"Breaking walls: {sum(wall.fix is not None for wall in top)} of {len(top)}", spent, seconds
        )
        return spent >= seconds

    with contextlib.suppress(KeyboardInterrupt):  # it ends the search, and the report follows
        while (open_ := [siege for siege in sieges if siege.seeds]) and not is_over():
            for siege in open_:
                siege.search(work, random_seed + rounds, is_over)
            work, rounds = work * 2, rounds + 1
    return top


class _Siege:
    """The walls of one target."""

    def __init__(self, subject: Subject, number: int, findings: Findings, top: list[Wall], kit: Kit) -> None:
        self._target, self._kit = subject.target, kit
        self._walls = [
            wall for wall in findings.walls if wall.target == number and wall.cause != Cause.RESOURCE
        ]
        self._top = [wall for wall in top if wall.target == number]
        self._corpus, survey = [seed.data for seed in subject.inputs], findings.surveys[number]
        self._survivors = {
            data for data, survived in zip(self._corpus, survey.survived, strict=False) if survived
        }
        self._features = set(np.flatnonzero(survey.buckets[:, None] >> np.arange(BUCKETS) & 1).tolist())
        self._finds: list[bytes] = []

    @property
    def standing(self) -> list[Wall]:
        return [wall for wall in self._top if wall.fix is None]

    @property
    def seeds(self) -> list[bytes]:
        witnesses = [data for wall in self.standing for data in wall.witnesses]
        return list(dict.fromkeys(witnesses)) if not self._survivors.isdisjoint(witnesses) else []

    def try_guesses(self) -> None:
        with self._runner() as runner:
            for wall in self._walls:
                if wall.values.guess is not None and wall.fix is None and wall.cause.is_passable:
                    taken = self._verify(runner, wall.values.guess)
                    if wall in self.standing and not wall.reached_by.isdisjoint(taken):
                        self._finds.append(wall.values.guess)

    def search(self, work: int, random_seed: int, is_over: Callable[[], bool]) -> None:
        from winze.fuzz.search import Search

        finds: list[Find] = []

        def hear(report: Report) -> None:
            if isinstance(report, Find) and report.seed is None:
                finds.append(report)

        seeds = [Seed("", data) for data in (*self.seeds, *self._finds[-_MAX_STEPPING_STONES:])]
        tokens = [wall.values.token for wall in self._top if wall.values.token]
        with self._runner() as runner:
            search = Search(Task(self._target, seeds, 0, 1, random_seed, None, tokens=tokens), runner, hear)
            search.assume_covered(self._features)
            search.run_seeds(is_over)
            limit, reaching = (
                runner.work + work,
                {counter for wall in self.standing for counter in wall.reached_by},
            )
            while self.standing and runner.work < limit and not is_over():
                search.step()
                while finds:
                    find = finds.pop()
                    taken = self._verify(runner, find.data)
                    if find.folder == "queue":
                        self._features |= find.features
                        self._finds += [find.data] * (not reaching.isdisjoint(taken))

    def _runner(self) -> Runner:
        return runner_with_plugins(self._target, self._corpus, lambda text: None)

    def _verify(self, runner: Runner, data: bytes) -> set[int]:
        """Run it in a fresh process, where no check is forced, and credit it with the walls it passes."""
        outcome = runner.run_one(FRESH, data)
        taken, path = set(outcome.counters.tolist()), None
        for wall in self._walls if outcome.exited or outcome.crashed else ():
            if wall.fix is None and not wall.counters.isdisjoint(taken):
                path = path or self._kit.save(wall, data, self._target.extension, crashes=outcome.crashed)
                wall.fix, wall.fix_crashes = path, outcome.crashed
                if wall.cause == Cause.OPTION:
                    wall.cause, wall.advice = (
                        Cause.STATE,
                        "It looked like a setting, but an input has passed it.",
                    )
        return taken
