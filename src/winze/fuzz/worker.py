"""A worker process: run one search, and keep the campaign's owner informed."""

import contextlib
import gc
import signal
import time
from collections import deque
from dataclasses import replace
from multiprocessing.connection import Connection
from types import FrameType

from winze.errors import MachineError, WinzeError
from winze.fuzz import events
from winze.fuzz.compiling import compile_search
from winze.fuzz.events import Find, Finished, Foreign, Notice, Preparing, Report, Running, Stop, Task
from winze.fuzz.sanitized import SanitizedBuild
from winze.fuzz.screen import screen
from winze.run.plugins import runner_with_plugins
from winze.run.runner import Runner

_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_BETWEEN_PROGRESS = 0.25
_IMPORTS_PER_STEP = 16


class _Terminated(BaseException):
    pass


def work(task: Task, channel: Connection) -> None:
    def terminate(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Terminated

    error = None
    signal.signal(signal.SIGTERM, terminate)
    try:
        with contextlib.ExitStack() as cleanup:
            seeds = [seed.data for seed in task.seeds]
            runner, *sanitized = (
                cleanup.enter_context(
                    runner_with_plugins(target, seeds, lambda text: channel.send(Preparing(text)))
                )
                for target in filter(None, (task.target, task.sanitized))
            )
            for text in runner.modules.describe_unprobed() if task.number == 0 else ():
                channel.send(Notice(text))
            _Worker(task, channel, runner, *sanitized).run()
    except (_Terminated, EOFError, ConnectionError):
        pass
    except WinzeError as failure:
        error = failure
    except OSError as failure:
        error = MachineError(f"A worker failed: {failure}.\nCheck the machine with: winze doctor")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(ConnectionError):
        channel.send(Finished(error))


class _Worker:
    def __init__(
        self, task: Task, channel: Connection, runner: Runner, sanitized: Runner | None = None
    ) -> None:
        self._task, self._channel, self._runner = task, channel, runner
        self._seed_numbers = screen(runner, task.seeds)
        if len(self._seed_numbers) < len(task.seeds) and task.number == 0:
            useful = f"{len(self._seed_numbers):,} of the {len(task.seeds):,} inputs"
            channel.send(Notice(f"{useful} cover all that the rest do, so the search starts from those."))
        self._sanitized = sanitized and SanitizedBuild(task, runner, sanitized, channel.send)
        if sanitized and not sanitized.modules.has_sanitizer:
            channel.send(Notice(f"{sanitized.target.program} seems to have no memory sanitizer."))
        channel.send(Preparing("Loading the search, which is compiled on first use"))
        compile_search()
        from winze.fuzz.search import Search  # Numba is slow to import, and a target that fails needs none

        seeds = [task.seeds[number] for number in self._seed_numbers]
        self._search = Search(replace(task, seeds=seeds), runner, self._report)
        if uncalled := self._search.mutators.uncalled:
            channel.send(Notice(f"winze does not call a custom mutator's {', '.join(uncalled)}."))
        gc.freeze()  # Numba's many objects would slow every collection
        self._mode = self._importing = ""
        self._adopted: list[Find] = []
        self._foreign: deque[Foreign] = deque()
        self._stopped = False
        self._next_look = self._next_progress = 0.0

    def run(self) -> None:
        search, max_runs = self._search, self._task.max_runs
        try:
            search.run_seeds(self._told_to_stop)
            self._announce_mode()
            while True:
                if self._sanitized:
                    self._sanitized.catch_up(self._told_to_stop)
                if search.goal_met or self._told_to_stop():
                    return
                if max_runs is not None and self._runner.runs >= max_runs:
                    return
                while self._adopted:
                    search.adopt(self._adopted.pop())
                self._import_some()
                search.step()
                self._announce_mode()
        finally:
            with contextlib.suppress(ConnectionError):
                self._channel.send(search.progress())

    def _report(self, report: Report) -> None:
        if isinstance(report, Find):
            if self._sanitized:
                self._sanitized.hear(report)
            if report.seed is not None:
                report = replace(report, seed=self._seed_numbers[report.seed])
            elif self._importing:
                report = replace(report, operation=self._importing, parent=None)
        self._channel.send(report)

    def _import_some(self) -> None:
        for _ in range(min(len(self._foreign), _IMPORTS_PER_STEP)):
            foreign = self._foreign.popleft()
            self._importing = foreign.operation
            self._search.offer(foreign.data[: self._task.target.max_bytes])
        self._importing = ""

    def _announce_mode(self) -> None:
        runner = self._runner
        if self._mode != runner.mode:
            self._mode = runner.mode
            self._channel.send(Running(runner.mode, runner.reason, runner.modules.edges))

    def _told_to_stop(self) -> bool:
        """Also the moment to exchange news with the owner."""
        if (now := time.monotonic()) < self._next_look:
            return self._stopped
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        channel, tokens = self._channel, self._search.tokens
        while channel.poll():
            match channel.recv():
                case Stop():
                    self._stopped = True
                case Find() as find:
                    self._adopted.append(find)
                case Foreign() as foreign:
                    self._foreign.append(foreign)
                case events.Tokens(words, pieces):
                    for vocabulary, shared in ((tokens.words, words), (tokens.pieces, pieces)):
                        for token in shared:
                            vocabulary.add(token, share=False)
        if now >= self._next_progress:
            self._next_progress = now + _SECONDS_BETWEEN_PROGRESS
            channel.send(self._search.progress())
            news = events.Tokens(tokens.words.take_unshared(), tokens.pieces.take_unshared())
            if news.words or news.pieces:
                channel.send(news)
        return self._stopped
