"""One worker's search: mutate and solve its corpus, and confirm what comes of it."""

from collections.abc import Callable

import numpy as np

from winze.fuzz.agenda import NEW_COUNT, NEW_EDGE, STRONG_LEAD, WEAK_LEAD, Agenda
from winze.fuzz.batches import Batches, Candidate, Origin
from winze.fuzz.coverage import Coverage
from winze.fuzz.events import Find, Folder, Notice, Progress, Report, Task, digest
from winze.fuzz.havoc import havoc
from winze.fuzz.health import check_health, describe_denied_write
from winze.fuzz.kernels import random_state
from winze.fuzz.pool import Pool
from winze.fuzz.schedule import Schedule
from winze.fuzz.solve import Problem, Solver
from winze.fuzz.tokens import Tokens
from winze.fuzz.trim import Trimmer
from winze.run.protocol import CUT, EXITED, KEPT_MEMORY, MAX_BATCH, SIGNALLED
from winze.run.runner import FRESH, PLAIN, SEARCH, Outcome, Runner

# Shares of all work.
_SOLVING, _SOLVING_AGAIN, _SLOW_FINDS, _HANG_HUNT = 0.4, 0.05, 0.08, 0.02
_FUEL_PER_MS = 25_000
_MIN_BATCH = 4
_FINE_TRIM, _ROUGH_TRIM = 32, 8
_FIRST_FORGETTING = 1_000_000_000


class Search:
    def __init__(self, task: Task, runner: Runner, report: Callable[[Report], None]) -> None:
        self._task, self._runner, self._report = task, runner, report
        self._random = np.random.default_rng([task.random_seed, task.number])
        self._state = random_state(int(self._random.integers(1 << 62)))
        self._batches = Batches(runner)
        self._coverage = Coverage(runner)
        self.tokens = Tokens(task.tokens, runner.modules.sites)
        self._solver = Solver(self._batches, self._coverage.open_ways, self.tokens, self._random)
        self._trimmer = Trimmer(self._batches)
        self._schedule = Schedule(runner.modules.counters, self._random)
        self._corpus = Pool()
        self._fuel: list[int] = []
        self._agenda = Agenda()
        self._entry = 0
        self._max_fuel = _FUEL_PER_MS * task.target.timeout_ms
        self._spent = dict.fromkeys(("solving", "again", "slow", "hangs"), 0)
        self._unconfirmed, self._forget_at = False, _FIRST_FORGETTING
        self.goal_met = False

    def progress(self) -> Progress:
        return Progress(self._runner.runs, self._entry, self._schedule.favoured, self._schedule.unvisited)

    def run_seeds(self, interrupted: Callable[[], bool]) -> None:
        task, runner = self._task, self._runner
        judged: list[tuple[Folder | None, Outcome]] = []
        for seed in task.seeds:
            if interrupted():
                return
            # A stored hang would take its whole time again, only to name its edges.
            fuel = self._max_fuel if seed.stored_in == "hangs" else 1 << 60
            outcome = runner.run_one(FRESH, seed.data, fuel)
            judged.append((seed.stored_in or self._folder_of(seed.data, outcome), outcome))
            if outcome.exited:
                self._max_fuel = max(self._max_fuel, self._batches.fuel_for(outcome.fuel_used))
        check_health(runner, task.seeds[0].data, [outcome for _, outcome in judged])
        if runner.denied_write and task.number == 0:
            self._report(Notice(describe_denied_write(runner)))
        for index, (seed, (folder, outcome)) in enumerate(zip(task.seeds, judged, strict=True)):
            if folder:
                self._keep(folder, seed.data, outcome, None, seed=index)
            if outcome.exited:
                self._add_entry(seed.data, outcome, NEW_EDGE if index % task.workers == task.number else None)
        self._test_rewinding(task.seeds[0].data, judged[0][1])

    def _test_rewinding(self, data: bytes, fresh: Outcome) -> None:
        if self._runner.mode == "rewind" and fresh.exited:
            endings = [self._runner.run_one(SEARCH, data) for _ in range(3)]
            if self._runner.mode == "rewind" and not any(
                e.exited and e.status == fresh.status for e in endings[1:]
            ):
                self._runner.fall_back_to_fork("it ends differently in a fresh process")

    def adopt(self, find: Find) -> None:
        """Take in another worker's find. That one has confirmed it, and solves it."""
        self._coverage.add("queue", find.features)
        outcome = self._runner.run_one(SEARCH, find.data, self._max_fuel)
        if outcome.ending in (EXITED, KEPT_MEMORY):
            self._add_entry(find.data, outcome, None)

    def step(self) -> None:
        """Do a few milliseconds of whatever is most due."""
        batches, work = self._batches, self._runner.work
        spent = self._spent
        if batches.candidates:
            self._confirm(batches.candidates.popleft())
            return
        if self._agenda and spent["solving"] <= _SOLVING * work:
            account = "solving"
            self._solve(self._agenda.take())
        elif not self._agenda and spent["again"] < _SOLVING_AGAIN * work:
            account = "again"
            entry, bit = self._schedule.next()[0], int(self._random.integers(8))
            self._solve(Problem(self._corpus[entry], None, self._solving(entry), bit=bit))
        elif batches.slow and spent["slow"] < _SLOW_FINDS * work:
            account = "slow"
            self._confirm(batches.slow.pop())
        elif batches.last_cut and spent["hangs"] < _HANG_HUNT * work:
            # An endless loop need not take any new edge.
            account, candidate, batches.last_cut = "hangs", batches.last_cut, None
            self._confirm(candidate)
        else:
            self._mutate()
            return
        spent[account] += self._runner.work - work

    def _solving(self, entry: int) -> Origin:
        return Origin(entry, "solve", self._fuel[entry])

    def _solve(self, problem: Problem) -> None:
        self._entry = problem.origin.entry
        for lead in self._solver.solve(problem):
            next_step = Problem(lead.data, problem.data, problem.origin, places=lead.places)
            self._agenda.add(STRONG_LEAD if lead.strong else WEAK_LEAD, next_step, lead.work + self._runner.run_work)

    def _mutate(self) -> None:
        runner = self._runner
        self._entry, wanted = self._schedule.next()
        runs = runner.memory.runs[: min(max(wanted, _MIN_BATCH), MAX_BATCH)]
        pools = (self._corpus.parts, self.tokens.words.pool.parts, self.tokens.pieces.pool.parts)
        count = havoc(self._state, self._entry, self._schedule.champions, *pools, runs, runner.memory.inputs)
        before = runner.work
        self._batches.run_all(SEARCH, count, Origin(self._entry, "havoc", self._fuel[self._entry]))
        self._schedule.charge(self._entry, runner.work - before, count)
        if self._unconfirmed and runner.work > self._forget_at:
            self._coverage.forget_unconfirmed()
            self._unconfirmed, self._forget_at = False, runner.work * 5 // 4

    def _confirm(self, candidate: Candidate) -> None:
        runner, coverage, data = self._runner, self._coverage, candidate.data
        outcome = runner.run_one(FRESH, data, self._max_fuel)
        if candidate.ending != CUT:
            runner.note_agreement((outcome.ending, outcome.status) == (candidate.ending, candidate.status))
        if not outcome.exited:
            if len(coverage.new_features("crashes" if outcome.crashed else "hangs", outcome)):
                self._confirm_fault(data, outcome, candidate.origin)
            return
        features = coverage.new_features("queue", outcome)
        if not len(features):
            self._unconfirmed |= candidate.ending == EXITED
            return
        has_new_edge = len(coverage.new_edges("queue", features)) > 0
        origin = candidate.origin._replace(fuel=self._batches.fuel_for(outcome.fuel_used))
        shorter = self._trimmer.trim(data, features, origin, _FINE_TRIM if has_new_edge else _ROUGH_TRIM)
        if shorter != data:
            trimmed = runner.run_one(FRESH, shorter, self._max_fuel)
            if trimmed.exited and len(coverage.new_features("queue", trimmed)) >= len(features):
                data, outcome = shorter, trimmed
        self._keep("queue", data, outcome, origin)
        self._add_entry(data, outcome, NEW_EDGE if has_new_edge else NEW_COUNT, origin.entry)

    def _confirm_fault(self, data: bytes, probed: Outcome, origin: Origin) -> None:
        """A fault counts only if the program shows it without any probe."""
        plain = self._runner.run_one(PLAIN, data)
        self._runner.work += probed.work * 4  # the plain run counts no edges
        if plain.crashed or plain.overrun == "time":
            folder: Folder = "crashes" if plain.crashed else "hangs"
            if len(self._coverage.new_features(folder, probed)):
                self._keep(folder, data, probed, origin, verdict=plain)

    def _folder_of(self, data: bytes, probed: Outcome) -> Folder | None:
        if probed.exited:
            return "queue"
        plain = self._runner.run_one(PLAIN, data)
        return "crashes" if plain.crashed else "hangs" if plain.overrun == "time" else None

    def _keep(
        self,
        folder: Folder,
        data: bytes,
        outcome: Outcome,
        origin: Origin | None,
        verdict: Outcome | None = None,
        seed: int | None = None,
    ) -> None:
        features = self._coverage.new_features(folder, outcome)
        edges = self._coverage.new_edges(folder, features)
        self._coverage.add(folder, features)
        if seed is not None and self._task.number != 0:
            return
        verdict, goal = verdict or outcome, self._task.goal
        meets_goal = (goal.crash and verdict.crashed) or (
            verdict.exited and verdict.status == goal.exit_status
        )
        self.goal_met |= meets_goal
        self._report(
            Find(
                folder=folder,
                data=data,
                operation=origin.operation if origin else "seed",
                parent=digest(self._corpus[origin.entry]) if origin else None,
                seed=seed,
                runs=self._runner.runs,
                exit_status=verdict.status if verdict.exited else None,
                signal=verdict.status if verdict.ending == SIGNALLED and folder == "crashes" else None,
                message=verdict.message,
                features=frozenset(features.tolist()),
                edges=frozenset(edges.tolist()),
                meets_goal=meets_goal,
            )
        )

    def _add_entry(self, data: bytes, outcome: Outcome, kind: int | None, parent: int | None = None) -> None:
        """`kind` is its place on the solver's agenda. None leaves it to another worker."""
        entry, work = len(self._corpus), outcome.work + self._runner.run_work
        self._corpus.add(data)
        self._fuel.append(min(self._batches.fuel_for(outcome.fuel_used), self._max_fuel))
        self._schedule.add(outcome.counters, len(data), work)
        if kind is not None:
            before = None if parent is None else self._corpus[parent]
            self._agenda.add(kind, Problem(data, before, self._solving(entry), teaches=kind == NEW_EDGE), work)
