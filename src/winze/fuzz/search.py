"""One worker's search: mutate and solve its corpus, and confirm what comes of it."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial

import numpy as np

from winze.fuzz.agenda import Agenda
from winze.fuzz.batches import Batches, Candidate, Origin
from winze.fuzz.budget import Activity, Budget
from winze.fuzz.checksums import Checksums
from winze.fuzz.closeness import Closeness
from winze.fuzz.corpus import Corpus
from winze.fuzz.coverage import BUCKETS, Coverage, is_phrase
from winze.fuzz.events import Find, Progress, Report, Task
from winze.fuzz.havoc import havoc
from winze.fuzz.judge import Judge
from winze.fuzz.kernels import random_state
from winze.fuzz.leads import URGENT, WEAK
from winze.fuzz.lexicon import Lexicon
from winze.fuzz.lighten import lighten
from winze.fuzz.mutators import Mutators
from winze.fuzz.solve import Problem, Solver
from winze.fuzz.tables import TableWalker
from winze.fuzz.teacher import Teacher
from winze.fuzz.tokens import Tokens
from winze.run.hidden import hidden_blocks
from winze.run.protocol import FIRST_COUNTER, HITS_PER_SITE, LIST_EDGES, MAX_BATCH
from winze.run.runner import COMPARE, SEARCH, Runner

_SOLVING = (
    Activity.SOLVE_NEW_GROUND,
    Activity.SOLVE_STRONG_LEAD,
    Activity.SOLVE_WEAK_LEAD,
    Activity.SOLVE_PHRASE,
    Activity.SOLVE_VARIANT,
)
_MIN_BATCH, _FIRST_BATCH = 4, 64
_BARGAIN_HUNTS = 0.1  # of the batches: listing their edges slows them
_WORTH = {
    Activity.SOLVE_NEW_GROUND: 1.0,
    Activity.SOLVE_PHRASE: 0.1,
    Activity.SOLVE_VARIANT: 0.05,
}  # of a find
_MAX_PHRASES = 1024
_MAX_HEAVY = 64
_FIRST_SURVEY_WORK, _SURVEY_WORK = 2_000_000_000, 100_000_000
_TIME_LIMITS_BEFORE_WAITING = 8


class Search:
    def __init__(self, task: Task, runner: Runner, report: Callable[[Report], None]) -> None:
        self._task, self._runner = task, runner
        self._random = np.random.default_rng([task.random_seed, task.number])
        self._state = random_state(int(self._random.integers(1 << 62)))
        self._batches = Batches(runner)
        self._coverage = Coverage(runner)
        self._corpus = Corpus(self._batches, self._random)
        checksums = Checksums(self._batches)
        self._judge = Judge(task, self._batches, self._coverage, self._corpus, checksums, report)
        self.tokens = Tokens(task.tokens, runner.modules.sites)
        self._lexicon = Lexicon(runner.modules)
        self._closeness = Closeness(self._batches, self._coverage.open_ways, self._random)
        self._solver = Solver(
            self._batches,
            self._coverage,
            Teacher(self._batches, self.tokens, self._lexicon),
            self._closeness,
            checksums,
            self._random,
        )
        self.mutators = Mutators(task, runner, self._corpus, self._random, self._mutate_into)
        self._tables = TableWalker(self._batches, self._coverage, self._random)
        self._walk: Iterator[bool] = iter(())
        self._budget = Budget()
        self._agendas = {activity: Agenda() for activity in _SOLVING}
        self._urgent: list[Problem] = []
        self._heavy: deque[Candidate] = deque(maxlen=_MAX_HEAVY)
        self._next_survey = _FIRST_SURVEY_WORK
        self._entry = self._last_new_ground = 0
        # Each returns False if it has nothing to do.
        self._activities: dict[Activity, Callable[[], bool]] = {
            Activity.HAVOC: self._mutate,
            Activity.CLIMB: self._climb,
            **{activity: partial(self._solve_next, activity) for activity in _SOLVING},
            Activity.SOLVE_AGAIN: self._solve_again,
            Activity.SOLVE_TABLES: self._walk_tables,
            Activity.QUOTE: self._quote,
            Activity.LIGHTEN: self._lighten,
            Activity.CONFIRM_SLOW: self._confirm_slow,
            Activity.HUNT_HANGS: self._hunt_hangs,
        }
        if task.only_own_mutators:
            self._activities |= dict.fromkeys(
                (Activity.CLIMB, Activity.QUOTE, Activity.SOLVE_AGAIN, *_SOLVING), bool
            )

    @cached_property
    def _hidden(self) -> np.ndarray:
        return hidden_blocks(self._runner.modules)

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

    def assume_covered(self, features: Collection[int]) -> None:
        """A corpus has these already, so they are not worth finding."""
        for bucket in range(BUCKETS):  # one run has one count for each edge
            self._coverage.add("queue", [each for each in features if each % BUCKETS == bucket])

    def adopt(self, find: Find) -> None:
        """Take in another worker's find. That one has confirmed it, and solves it."""
        self._coverage.add("queue", find.features)
        self._corpus.add(find.data)

    def offer(self, data: bytes) -> None:
        """Take in another fuzzer's input, if it shows something new."""
        if self._judge.accept(data, self._corpus.origin(0, Activity.HAVOC)):
            self._add(data, parent=None)

    def step(self) -> None:
        """Do a few milliseconds of whatever is most due."""
        batches, before = self._batches, self._runner.work
        if batches.candidates:
            activity = batches.candidates[0].origin.activity
            self._confirm(batches.candidates.popleft())
        elif batches.bargains:
            bargain = batches.bargains.popleft()
            activity = bargain.origin.activity
            if (data := self._judge.confirm_bargain(bargain)) is not None:
                self._add(data, bargain.origin.entry)
        elif self._urgent:
            activity = Activity.SOLVE_NEW_GROUND
            self._solve(self._urgent.pop())
        else:
            activity = next(each for each in self._budget.most_due() if self._activities[each]())
            self._coverage.forget_unconfirmed(before)
            if before > self._next_survey:
                self._next_survey = before + max(_SURVEY_WORK, before // 64)
                self._corpus.schedule.favour_walls(self._coverage.hidden_beside(self._hidden))
        self._budget.charge(activity, self._runner.work - before)

    def _confirm(self, candidate: Candidate) -> None:
        for data in self._judge.confirm(candidate):
            self._budget.credit(candidate.origin.activity, _WORTH[self._add(data, candidate.origin.entry)])

    def _add(self, data: bytes, parent: int | None) -> Activity:
        """Return the activity that is to solve it."""
        corpus, entry = self._corpus, len(self._corpus)
        before = None if parent is None else corpus[parent]
        ground = corpus.add(data)
        activity = Activity.SOLVE_PHRASE if len(ground) else Activity.SOLVE_VARIANT
        if not is_phrase(ground).all():
            activity, self._last_new_ground = Activity.SOLVE_NEW_GROUND, self._runner.work
            self._lexicon.read_modules_of(ground if entry else np.array([FIRST_COUNTER]))
            for word in self._lexicon.keywords_in(data, before or data):
                self.tokens.words.add(word)
        problem = Problem(data, before, corpus.origin(entry, activity), teaches=True)
        self._agendas[activity].add(problem, corpus.schedule.run_work(entry))
        return activity

    def _solve_next(self, activity: Activity) -> bool:
        if problem := self._agendas[activity].take(self._runner.work):
            self._solve(problem)
        return problem is not None

    def _solve_again(self) -> bool:
        """With other nudges, and perhaps for later visits of the compares that loops visit often."""
        corpus, random = self._corpus, self._random
        entry = corpus.schedule.next()
        if not self._can_afford(corpus.schedule.run_work(entry)):
            return False
        origin = corpus.origin(entry, Activity.SOLVE_AGAIN)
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
        return True

    def _walk_tables(self) -> bool:
        if not next(self._walk, False):
            entry = self._corpus.schedule.next()
            self._walk = self._tables.walk(
                self._corpus[entry], self._corpus.origin(entry, Activity.SOLVE_TABLES)
            )
            next(self._walk, False)
        return True

    def _can_afford(self, run_work: int) -> bool:
        return self._agendas[Activity.SOLVE_NEW_GROUND].can_afford(run_work, self._runner.work)

    def _solve(self, problem: Problem) -> None:
        self._entry = problem.origin.entry
        for lead in self._solver.solve(problem):
            activity = Activity.SOLVE_WEAK_LEAD if lead.rating == WEAK else Activity.SOLVE_STRONG_LEAD
            origin = problem.origin._replace(activity=activity)
            next_step = problem._replace(
                data=lead.data, parent=problem.data, origin=origin, teaches=True, bit=0, places=lead.places
            )
            if lead.rating == URGENT:
                self._urgent.append(next_step)
            else:
                self._agendas[activity].add(next_step, lead.work + self._runner.run_work)

    def _mutate(self) -> bool:
        corpus, before = self._corpus, self._runner.work
        self._entry = corpus.schedule.next()
        parent, wanted = corpus[self._entry], corpus.schedule.runs_per_slice(self._entry)
        count, asks = self.mutators.fill_batch(parent, wanted, self._fill_batch)
        asks |= LIST_EDGES * (self._random.random() < _BARGAIN_HUNTS)
        self._batches.run_all(SEARCH, count, corpus.origin(self._entry, Activity.HAVOC), asks)
        corpus.schedule.charge(self._entry, self._runner.work - before, count)
        return True

    def _climb(self) -> bool:
        """Mutate with compares on, so that coming closer to turning one counts, as does a new message."""
        schedule = self._corpus.schedule
        if closest := self._closeness.next():
            data, origin = closest.data, closest.origin._replace(activity=Activity.CLIMB)
            if closest.to_solve and self._can_afford(closest.work):
                self._solve(Problem(data, None, origin))
        else:
            entry = schedule.next()
            data, origin = self._corpus[entry], self._corpus.origin(entry, Activity.CLIMB)
        count = self._fill_batch(data, schedule.runs_per_slice(origin.entry) // 4)
        for stretch in self._batches.run(COMPARE, count, origin, self._coverage.phrase_asks(_MAX_PHRASES)):
            self._closeness.note(*stretch, origin)
        return True

    def _fill_batch(self, parent: bytes, wanted: int) -> int:
        memory = self._runner.memory
        runs = memory.runs[: min(max(wanted, _MIN_BATCH), MAX_BATCH, _FIRST_BATCH + self._runner.runs // 4)]
        return self._mutate_into(parent, runs, memory.inputs)

    def _mutate_into(self, parent: bytes, runs: np.ndarray, inputs: np.ndarray) -> int:
        corpus = self._corpus
        pools = (
            corpus.pool.parts,
            self.tokens.words.pool.parts,
            self.tokens.pieces.pool.parts,
            self._lexicon.pool.parts,
        )
        content = np.frombuffer(bytearray(parent), np.uint8)
        return havoc(self._state, content, corpus.schedule.champions, *pools, runs, inputs)

    def _quote(self) -> bool:
        """Some of a program's own texts are inputs as they stand."""
        if texts := self._lexicon.take_untried(self._corpus.schedule.runs_per_slice(0) + _MIN_BATCH):
            origin = self._corpus.origin(0, Activity.QUOTE)
            list(self._batches.run_inputs(SEARCH, texts, origin))
        return bool(texts)

    def _lighten(self) -> bool:
        if not self._batches.slow:
            return False
        self._heavy.append(_doing(Activity.LIGHTEN, self._batches.slow.pop()))
        lighten(self._batches, self._heavy[-1], self._random)
        return True

    def _confirm_slow(self) -> bool:
        if not (self._heavy and self._can_wait()):
            return False
        self._confirm(_doing(Activity.CONFIRM_SLOW, self._heavy.pop()))
        return True

    def _hunt_hangs(self) -> bool:
        """An endless loop need not take any new edge."""
        if not (self._batches.last_cut and self._can_wait()):
            return False
        candidate, self._batches.last_cut = self._batches.last_cut, None
        self._confirm(_doing(Activity.HUNT_HANGS, candidate))
        return True

    def _can_wait(self) -> bool:
        """A run to the time limit would hold up a young search, unless that has run dry."""
        work = self._runner.work
        return (
            work > 2 * self._last_new_ground or work > _TIME_LIMITS_BEFORE_WAITING * self._runner.timeout_work
        )


def _doing(activity: Activity, candidate: Candidate) -> Candidate:
    origin: Origin = candidate.origin._replace(activity=activity)
    return candidate._replace(origin=origin)
