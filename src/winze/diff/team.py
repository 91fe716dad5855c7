"""Run one search on each of several cores until it is time to stop, and pass their finds around."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Protocol

import numpy as np

from winze.diff.recorder import Recorder
from winze.errors import MachineError, WinzeError
from winze.fuzz.crew import STOP_SIGNALS

_SECONDS_BETWEEN_REPORTS = 5.0
_SECONDS_TO_LINGER, _SECONDS_TO_FINISH = 3.0, 30.0
# The board is a file that all map: a row for each worker, and whether to stop.
_COHORTS, _DISAGREEMENTS, _STOP = range(3)


class Search(Protocol):
    recorder: Recorder

    def step(self, shift: "Shift") -> bool:
        """Do a fraction of a second's work. False if none is left."""

    def finish(self, shift: "Shift") -> None:
        """Make the examples minimal."""


class Job(Protocol):
    """It is pickled, for the workers in other processes."""

    def start(self, worker: int, cleanup: contextlib.ExitStack, say: Callable[[str], None]) -> Search: ...


class Totals(NamedTuple):
    cohorts: int
    disagreements: int
    seconds: float
    answering: float  # the share of the time that went on the decoders themselves


@dataclass(frozen=True)
class Budget:
    workers: int
    seconds: float | None
    cohorts: int | None  # for all workers together


class Shift:
    """One worker's link to the others."""

    def __init__(self, folder: str, worker: int, budget: Budget, started: float) -> None:
        self._worker, self._budget, self.started = worker, budget, started
        self.board = np.asarray(np.memmap(f"{folder}/board", np.int64, "r+", shape=(budget.workers, 3)))
        self._finds = os.open(f"{folder}/finds", os.O_RDWR | os.O_APPEND | os.O_CREAT)
        self._read = 0
        self._parent = os.getppid()

    def is_over(self) -> bool:
        seconds, is_orphan = self._budget.seconds, self._worker > 0 and os.getppid() != self._parent
        is_late = seconds is not None and time.monotonic() >= self.started + seconds
        return is_late or is_orphan or bool(self.board[:, _STOP].any())

    def cohorts_left(self) -> int:
        if self._budget.cohorts is None:
            return sys.maxsize
        share = (self._budget.cohorts + self._budget.workers - 1 - self._worker) // self._budget.workers
        return share - int(self.board[self._worker, _COHORTS])

    def exchange(self, finds: Sequence[bytes]) -> list[bytes]:
        """Give the others these inputs, and take what they have given since the last time."""
        if self._budget.workers == 1:
            return []
        os.write(self._finds, "".join(f"{self._worker} {data.hex()}\n" for data in finds).encode())
        *lines, _ = os.pread(self._finds, os.fstat(self._finds).st_size - self._read, self._read).split(b"\n")
        self._read += sum(map(len, lines)) + len(lines)
        pairs = (line.decode().split(" ") for line in lines)
        return [bytes.fromhex(data) for worker, data in pairs if int(worker) != self._worker]

    def totals(self, recorder: Recorder) -> Totals:
        cohorts, disagreements, _ = self.board.sum(axis=0).tolist()
        seconds = time.monotonic() - self.started
        return Totals(cohorts, disagreements, seconds, recorder.answering / seconds)

    def work(self, search: Search, report: Callable[[Totals], None] | None = None) -> None:
        recorder, next_report = search.recorder, self.started + _SECONDS_BETWEEN_REPORTS
        try:
            has_more = True
            while has_more and self.cohorts_left() > 0 and not self.is_over():
                has_more = search.step(self)
                recorder.save_if_due()
                self.board[self._worker, :_STOP] = recorder.cohorts, recorder.disagreements
                if report and time.monotonic() >= next_report:
                    next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
                    report(self.totals(recorder))
            search.finish(self)
        except BaseException:
            self.stop()
            raise
        finally:
            os.close(self._finds)
            recorder.save()

    def linger(self, is_needed: Callable[[], bool], step: Callable[[], object]) -> None:
        """Go on for a few seconds past the end, to finish what was begun."""
        deadline = time.monotonic() + _SECONDS_TO_LINGER
        while is_needed() and time.monotonic() < deadline:
            step()

    def stop(self) -> None:
        self.board[self._worker, _STOP] = 1


def run(job: Job, budget: Budget, say: Callable[[str], None], report: Callable[[Totals], None]) -> Totals:
    """The first worker runs in this process and starts first, so it alone fails or fills the caches."""
    with contextlib.ExitStack() as cleanup:
        search = job.start(0, cleanup, say)
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="winze-diff-"))
        np.zeros((budget.workers, 3), np.int64).tofile(f"{folder}/board")
        shift = Shift(folder, 0, budget, time.monotonic())
        cleanup.enter_context(_stopping_on_signals(shift))
        arguments = (job, folder, budget, shift.started)
        errors = [cleanup.enter_context(_helper(worker, arguments)) for worker in range(1, budget.workers)]
        shift.work(search, report)
    for error in filter(None, map(Future.result, errors)):
        raise error
    return shift.totals(search.recorder)


@contextlib.contextmanager
def _stopping_on_signals(shift: Shift) -> Iterator[None]:
    usual = {number: signal.signal(number, lambda *_: shift.stop()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _helper(worker: int, arguments: tuple[Any, ...]) -> Iterator["Future[WinzeError | None]"]:
    # Polars has threads, which a fork would not copy.
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_help, args=(worker, writer, *arguments), daemon=True)
    error: Future[WinzeError | None] = Future()
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)  # which it inherits
    with writer:
        process.start()
    signal.signal(signal.SIGINT, usual)
    try:
        yield error
    finally:
        try:
            error.set_result(reader.recv())
        except EOFError:
            process.join(_SECONDS_TO_FINISH)
            problem = (
                f"Worker {worker} died with status {process.exitcode}.\nLower -j. The same command resumes."
            )
            error.set_result(None if -(process.exitcode or 0) in STOP_SIGNALS else MachineError(problem))
        process.join(_SECONDS_TO_FINISH)


def _help(worker: int, errors: Connection, job: Job, folder: str, budget: Budget, started: float) -> None:
    try:
        with contextlib.ExitStack() as cleanup:
            shift = Shift(folder, worker, budget, started)
            cleanup.enter_context(_stopping_on_signals(shift))
            if not shift.is_over():
                shift.work(job.start(worker, cleanup, lambda text: None))
    except WinzeError as error:
        errors.send(error)
    else:
        with contextlib.suppress(BrokenPipeError):
            errors.send(None)
