"""One worker's search: share its work between mutating, solving and confirming."""

from collections import Counter, deque
from collections.abc import Callable

import numpy as np

from winze.fuzz.agenda import NEW_COUNT, NEW_EDGE, STRONG_LEAD, WEAK_LEAD, Agenda, is_affordable
from winze.fuzz.batches import Batches, Candidate
from winze.fuzz.closeness import Closeness
from winze.fuzz.corpus import Corpus
from winze.fuzz.coverage import Coverage
from winze.fuzz.events import Find, Progress, Report, Task
from winze.fuzz.havoc import havoc
from winze.fuzz.judge import Judge
from winze.fuzz.kernels import random_state
from winze.fuzz.lighten import lighten
from winze.fuzz.solve import Problem, Solver
from winze.fuzz.tokens import Tokens
from winze.run.protocol import HITS_PER_SITE, LIST_EDGES, MAX_BATCH
from winze.run.runner import COMPARE, SEARCH, Runner

# Shares of all work.
_SOLVING, _SOLVING_AGAIN, _LIGHTENING, _SLOW_FINDS, _HANG_HUNT = 0.4, 0.05, 0.05, 0.05, 0.02
_CLIMBING = 0.1
_MIN_BATCH = 4
_BARGAIN_HUNTS = 0.1  # of the batches: listing their edges slows them


class Search:
    def __init__(self, task: Task, runner: Runner, report: Callable[[Report], None]) -> None:
        self._task, self._runner = task, runner
        self._random = np.random.default_rng([task.random_seed, task.number])
        self._state = random_state(int(self._random.integers(1 << 62)))
        self._batches = Batches(runner)
        self._coverage = Coverage(runner)
        self._corpus = Corpus(self._batches, self._random)
        self._judge = Judge(task, self._batches, self._coverage, self._corpus, report)
        self.tokens = Tokens(task.tokens, runner.modules.sites)
        self._closeness = Closeness(self._batches, self._coverage.open_ways, self._random)
        self._solver = Solver(
            self._batches, self._coverage.open_ways, self.tokens, self._closeness, self._random
        )
        self._agenda = Agenda()
        self._heavy: deque[Candidate] = deque(maxlen=64)
        self._entry = 0
        self._spent: Counter[str] = Counter()

    @property
    def goal_met(self) -> bool:
        return self._judge.goal_met

    def progress(self) -> Progress:
        schedule = self._corpus.schedule
        return Progress(self._runner.runs, self._entry, schedule.favoured, schedule.unvisited)

    def run_seeds(self, interrupted: Callable[[], bool]) -> None:
        task = self._task
        for index in self._judge.run_seeds(interrupted):
            if index % task.workers == task.number:
                self._add(task.seeds[index].data, parent=None)
            else:
                self._corpus.add(task.seeds[index].data)

    def adopt(self, find: Find) -> None:
        """Take in another worker's find. That one has confirmed it, and solves it."""
        self._coverage.add("queue", find.features)
        self._corpus.add(find.data)

    def step(self) -> None:
        """Do a few milliseconds of whatever is most due."""
        batches, spent, work = self._batches, self._spent, self._runner.work
        if batches.candidates:
            account = "confirming"
            self._confirm(batches.candidates.popleft())
        elif batches.bargains:
            account, bargain = "bargains", batches.bargains.popleft()
            self._add(bargain.data, bargain.origin.entry, saved=False)
        elif spent["solving"] <= _SOLVING * work and (problem := self._agenda.take(work)):
            account = "solving"
            self._solve(problem)
        elif spent["again"] < _SOLVING_AGAIN * work:
            account = "again"
            self._solve_again()
        elif spent["climbing"] < _CLIMBING * work:
            account = "climbing"
            self._climb()
        elif batches.slow and spent["lightening"] < _LIGHTENING * work:
            account = "lightening"
            self._heavy.append(batches.slow.pop())
            lighten(batches, self._heavy[-1], self._random)
        elif self._heavy and spent["slow"] < _SLOW_FINDS * work:
            account = "slow"
            self._confirm(self._heavy.pop())
        elif batches.last_cut and spent["hangs"] < _HANG_HUNT * work:
            # An endless loop need not take any new edge.
            account, candidate, batches.last_cut = "hangs", batches.last_cut, None
            self._confirm(candidate)
        else:
            account = "havoc"
            self._mutate()
            self._coverage.forget_unconfirmed(work)
        spent[account] += self._runner.work - work

    def _confirm(self, candidate: Candidate) -> None:
        if (data := self._judge.confirm(candidate)) is not None:
            self._add(data, candidate.origin.entry)

    def _add(self, data: bytes, parent: int | None, saved: bool = True) -> None:
        corpus, entry = self._corpus, len(self._corpus)
        is_new_ground = corpus.add(data, stands_for=None if saved else parent)
        problem = Problem(
            data, None if parent is None else corpus[parent], corpus.origin(entry, "solve"), teaches=True
        )
        self._agenda.add(NEW_EDGE if is_new_ground else NEW_COUNT, problem, corpus.schedule.run_work(entry))

    def _solve(self, problem: Problem) -> None:
        self._entry = problem.origin.entry
        for lead in self._solver.solve(problem):
            next_step = Problem(
                lead.data,
                problem.data,
                problem.origin,
                teaches=True,
                places=lead.places,
                skipped_hits=problem.skipped_hits,
            )
            self._agenda.add(
                STRONG_LEAD if lead.strong else WEAK_LEAD, next_step, lead.work + self._runner.run_work
            )

    def _solve_again(self) -> None:
        """With other nudges, and perhaps for later visits of the compares that loops visit often."""
        corpus, random = self._corpus, self._random
        entry = corpus.schedule.next()
        if is_affordable(corpus.schedule.run_work(entry), self._runner.work):
            origin = corpus.origin(entry, "solve")
            counts = self._runner.run_one(SEARCH, corpus[entry], origin.fuel).counts
            visits = random.choice(np.append(counts[counts > HITS_PER_SITE], 1))
            self._solve(
                Problem(
                    corpus[entry],
                    None,
                    origin,
                    bit=int(random.integers(8)),
                    skipped_hits=int(random.integers(visits)),
                )
            )

    def _mutate(self) -> None:
        corpus, before = self._corpus, self._runner.work
        self._entry = corpus.schedule.next()
        count = self._fill_batch(corpus[self._entry], corpus.schedule.runs_per_slice(self._entry))
        asks = LIST_EDGES * (self._random.random() < _BARGAIN_HUNTS)
        self._batches.run_all(SEARCH, count, corpus.origin(self._entry, "havoc"), asks)
        corpus.schedule.charge(self._entry, self._runner.work - before, count)

    def _climb(self) -> None:
        """Mutate with compares on, so that coming closer to turning one counts, as does a new message."""
        schedule = self._corpus.schedule
        if (closest := self._closeness.next()) and (closest[2] or self._random.integers(2)):
            data, origin, is_new = closest
            if is_new:
                self._agenda.add(NEW_COUNT, Problem(data, None, origin), schedule.run_work(origin.entry))
        else:
            entry = schedule.next()
            data, origin = self._corpus[entry], self._corpus.origin(entry, "havoc")
        count = self._fill_batch(data, schedule.runs_per_slice(origin.entry) // 4)
        for stretch in self._batches.run(COMPARE, count, origin._replace(operation="climb")):
            self._closeness.note(*stretch, origin)

    def _fill_batch(self, parent: bytes, wanted: int) -> int:
        memory, corpus = self._runner.memory, self._corpus
        pools = (corpus.pool.parts, self.tokens.words.pool.parts, self.tokens.pieces.pool.parts)
        runs, content = (
            memory.runs[: min(max(wanted, _MIN_BATCH), MAX_BATCH)],
            np.frombuffer(bytearray(parent), np.uint8),
        )
        return havoc(self._state, content, corpus.schedule.champions, *pools, runs, memory.inputs)
