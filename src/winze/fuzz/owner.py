"""One session of a campaign: hear the workers, store and share their finds, and decide when to stop.

The owner sleeps between reports, so that it takes nothing from a worker on the same core.
"""

import contextlib
import enum
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from winze.errors import MachineError, WinzeError
from winze.fuzz.campaign import Campaign
from winze.fuzz.crew import STOP_SIGNALS, Crew
from winze.fuzz.events import (
    Find,
    Finished,
    Goal,
    Notice,
    Preparing,
    Progress,
    Report,
    Running,
    Seed,
    Stateful,
    Task,
    Tokens,
    digest,
)
from winze.fuzz.figures import Figures
from winze.fuzz.folder import Saved
from winze.fuzz.keeper import Keeper
from winze.fuzz.neighbours import Neighbours
from winze.run.target import Target

_SECONDS_PER_TICK = 0.25
_SECONDS_PER_WRITE = 1.0
_SECONDS_PER_PLOT_ROW = 5.0
_SECONDS_PER_SYNC = 1.0
_TICKS_IN_SPEED = 20
# Workers that die faster than this are not being unlucky.
_MAX_DEATHS, _SECONDS_OF_DEATHS = 3, 60.0
# Far apart, so that the workers of `-s 1` and of `-s 2` share no random stream.
_SEED_STRIDE = 1 << 32


@dataclass(frozen=True, kw_only=True)
class Session:
    target: Target
    seeds: list[Seed]
    started: float  # time.monotonic() when the command began
    workers: int
    random_seed: int
    max_seconds: float | None = None
    max_runs: int | None = None
    stall_seconds: float | None = None
    goal: Goal = field(default_factory=Goal)
    tokens: list[bytes] = field(default_factory=list)
    quiet_seconds: float | None = None  # like stall_seconds, but no goal to meet
    mutators: tuple[str, ...] = ()
    only_own_mutators: bool = False
    sanitized: Target | None = None
    neighbours: Neighbours | None = None
    is_known: Callable[[bytes], bool] | None = None  # whether a crash is one that the user has accepted
    on_crash: Callable[[], object] = lambda: None

    def tasks(self) -> list[Task]:
        count = min(self.workers, self.max_runs or self.workers)
        return [
            Task(
                self.target,
                self.seeds,
                number,
                count,
                (self.random_seed + number * _SEED_STRIDE) % (1 << 64),
                self.max_runs and (self.max_runs + count - 1 - number) // count,
                replace(self.goal, crash=False) if self.is_known else self.goal,
                self.tokens,
                self.mutators,
                self.only_own_mutators,
                self.sanitized,
            )
            for number in range(count)
        ]


class Ending(enum.Enum):
    GOAL = enum.auto()
    STALL = enum.auto()
    TIME = enum.auto()
    RUNS = enum.auto()
    INTERRUPT = enum.auto()
    ERROR = enum.auto()


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    runs: int  # in this session
    seconds: float
    met_goal: Saved | None
    crash: Saved | None
    error: WinzeError | None


class Watcher(Protocol):
    """Shows a session to the user."""

    def preparing(self, text: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def found(self, saved: Saved) -> None: ...

    def update(self, figures: Figures) -> None: ...

    def is_gone(self) -> bool:
        """Whether its reader has left, as `head` does."""


class Owner:
    def __init__(self, campaign: Campaign, session: Session, watcher: Watcher) -> None:
        self._campaign, self._session, self._watcher = campaign, session, watcher
        self._figures = campaign.figures
        self._earlier_runs, self._earlier_seconds = self._figures.runs, self._figures.seconds
        self._keeper = Keeper(campaign, session.seeds)
        self._tasks = session.tasks()
        self._runs = [0] * len(self._tasks)
        self._runs_of_the_dead = [0] * len(self._tasks)
        self._deaths: deque[float] = deque(maxlen=_MAX_DEATHS * len(self._tasks))
        self._speed_samples: deque[tuple[float, int]] = deque(maxlen=_TICKS_IN_SPEED)
        self._noticed: set[str] = set()
        # Until worker 0 has reported the seeds, another's find cannot be judged new, nor its parent named.
        self._held: list[tuple[int, Find]] | None = []
        self._first_run: float | None = None
        self._last_find = self._last_write = self._last_plot = self._last_sync = 0.0
        self._ending: Ending | None = None
        self._error: WinzeError | None = None

    def run(self) -> Outcome:
        figures, session = self._figures, self._session
        figures.started, figures.runs_per_second = time.time(), 0.0
        figures.workers, figures.random_seed = len(self._tasks), session.random_seed
        earlier_mode, figures.mode = figures.mode, None
        with self._catching_signals(), Crew(self._tasks) as self._crew:
            next_tick = 0.0
            while self._crew.at_work:
                for number, report in self._crew.reports(max(0.0, next_tick - time.monotonic())):
                    with self._ending_on_error():
                        self._hear(number, report)
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _SECONDS_PER_TICK
                    with self._ending_on_error():
                        self._tick()
                if self._ending:
                    self._crew.stop()
            figures.mode = figures.mode or earlier_mode
            with self._ending_on_error():
                self._refresh_figures()
                self._campaign.write_figures(plot=True)
            self._watcher.update(figures)
        runs, seconds = sum(self._runs), time.monotonic() - session.started
        unprompted = (
            Ending.RUNS if session.max_runs is not None and runs >= session.max_runs else Ending.INTERRUPT
        )
        ending = Ending.GOAL if self._keeper.met_goal else self._ending or unprompted
        return Outcome(ending, runs, seconds, self._keeper.met_goal, self._keeper.crash, self._error)

    def _hear(self, number: int, report: Report) -> None:
        match report:
            case Preparing(text) if number == 0:
                self._watcher.preparing(text)
            case Running():
                self._figures.mode, self._figures.reason = report.mode, report.reason
                self._figures.total_edges = report.total_edges
                self._watcher.update(self._figures)
            case Notice(text) if text not in self._noticed:
                self._noticed.add(text)
                self._watcher.notice(text)
            case Find():
                self._count_runs(number, report.runs)
                self._hear_find(number, report)
            case Stateful(data, cause) if cause != signal.SIGKILL:  # that is leaks, adding up to the cap
                self._campaign.save_stateful(data, cause)
            case Tokens():
                self._crew.share(report, number)
            case Progress():
                self._count_runs(number, report.runs)
                if number == 0:
                    self._figures.entry, self._figures.favoured = report.entry, report.favoured
                    self._figures.unvisited = report.unvisited
                    if self._keeper.heard_seeds:  # they come together, less any that cannot be judged
                        self._release_held()
            case Finished(error, died):
                if error and not died:
                    self._fail(error)
                if number == 0:
                    self._release_held()
                self._replace(number, error)

    def _replace(self, number: int, death: WinzeError | None) -> None:
        """Unless the worker has done its share. The new one starts from all that the campaign holds."""
        task, now, deaths = self._tasks[number], time.monotonic(), self._deaths
        runs_left = None if task.max_runs is None else task.max_runs - self._runs[number]
        has_met_goal = any(find.meets_goal for _, find in self._held or ())
        if self._ending or has_met_goal or (not death and runs_left is not None and runs_left <= 0):
            return
        cause = str(death or f"Worker {number} was told to stop.")
        if len(deaths) == deaths.maxlen and now - deaths[0] < _SECONDS_OF_DEATHS:
            raise MachineError(f"Workers keep dying. {cause}\nThe same command resumes.")
        deaths.append(now)
        self._watcher.notice(f"{cause.splitlines()[0]} Another takes its place.")
        self._runs_of_the_dead[number] = self._runs[number]
        random_seed = (task.random_seed + self._runs[number] + 1) % (1 << 64)
        self._crew.hire(
            [replace(task, seeds=self._keeper.seeds, random_seed=random_seed, max_runs=runs_left)]
        )

    def _count_runs(self, number: int, runs: int) -> None:
        self._runs[number] = max(self._runs[number], self._runs_of_the_dead[number] + runs)
        if runs and self._first_run is None:
            self._first_run = self._last_find = time.monotonic()

    def _hear_find(self, number: int, find: Find) -> None:
        if number != 0 and self._held is not None:
            self._held.append((number, find))
            return
        self._keep(number, find)
        if find.seed in (None, len(self._session.seeds) - 1):
            self._release_held()

    def _release_held(self) -> None:
        held, self._held = self._held or [], None
        for number, find in held:
            self._keep(number, find)

    def _keep(self, number: int, find: Find) -> None:
        self._refresh_figures()
        session, is_known = self._session, False
        if session.is_known and find.folder == "crashes" and find.signal:
            is_known = session.is_known(find.data)
            find = replace(find, meets_goal=session.goal.crash and not is_known)
        saved = self._keeper.consider(find, is_known=is_known)
        if saved or find.seed is not None:
            self._last_find = time.monotonic()
        if saved:
            self._watcher.found(saved)
            if find.folder == "queue" and find.seed is None:
                self._crew.share(find, number)
            if find.folder == "crashes":
                session.on_crash()
        if find.meets_goal:
            self._end(Ending.GOAL)

    def _refresh_figures(self) -> None:
        figures, edges = self._figures, len(self._keeper.edges)
        figures.runs = self._earlier_runs + sum(self._runs)
        figures.seconds = self._earlier_seconds + time.monotonic() - self._session.started
        # The earlier count stands until the whole stored corpus has been run again.
        replayed = self._keeper.heard_seeds and self._held is None
        figures.edges = edges if replayed else max(edges, figures.edges)

    def _tick(self) -> None:
        now, session = time.monotonic(), self._session
        self._refresh_figures()
        if self._watcher.is_gone():
            self._end(Ending.INTERRUPT)
        if self._first_run is not None:
            self._measure_speed(now)
            if session.max_seconds and now - self._first_run >= session.max_seconds:
                self._end(Ending.TIME)
            if session.stall_seconds and now - self._last_find >= session.stall_seconds:
                self._end(Ending.STALL)
            if session.quiet_seconds and now - self._last_find >= session.quiet_seconds:
                self._end(Ending.TIME)
        if session.neighbours and now - self._last_sync >= _SECONDS_PER_SYNC:
            self._last_sync = now
            for foreign in session.neighbours.news():
                if foreign.data and not self._campaign.holding("queue", digest(foreign.data)):
                    self._crew.assign(foreign)
        self._watcher.update(self._figures)
        if self._first_run is not None and now - self._last_write >= _SECONDS_PER_WRITE:
            self._last_write = now
            if plot := now - self._last_plot >= _SECONDS_PER_PLOT_ROW:
                self._last_plot = now
            self._campaign.write_figures(plot=plot)

    def _measure_speed(self, now: float) -> None:
        if self._speed_samples:
            then, runs = self._speed_samples[0]
            self._figures.runs_per_second = (self._figures.runs - runs) / (now - then)
        self._speed_samples.append((now, self._figures.runs))

    def _end(self, ending: Ending) -> None:
        self._ending = self._ending or ending

    def _fail(self, error: WinzeError) -> None:
        self._error = self._error or error
        self._end(Ending.ERROR)

    @contextlib.contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        """The workers must still be heard out, so that they clean up and their last finds get a chance."""
        try:
            yield
        except WinzeError as error:
            self._fail(error)

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        caught = [number for number in STOP_SIGNALS if not (under_nohup and number == signal.SIGHUP)]
        earlier = {number: signal.signal(number, lambda *_: self._end(Ending.INTERRUPT)) for number in caught}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
