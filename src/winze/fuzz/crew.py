"""A campaign's worker processes: starting them, talking to them and seeing them gone."""

import contextlib
import multiprocessing
import os
import queue
import random
import selectors
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Self

from winze.errors import MachineError, WinzeError
from winze.fuzz.events import Finished, Order, Preparing, Report, Stop, Task
from winze.run.confine import libc
from winze.run.machine import usable_cores, usable_memory_mb

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# A worker with its corpus, and a target of ordinary size.
_MB_PER_WORKER = 512
_SECONDS_UNTIL_SIGTERM = 0.5
_SECONDS_UNTIL_SIGKILL = 4.0
_PR_SET_PDEATHSIG = 1


def default_workers() -> int:
    return max(1, min(usable_cores(), usable_memory_mb() // _MB_PER_WORKER))


class _Worker:
    def __init__(self, task: Task, siblings: Sequence["_Worker"]) -> None:
        self.number = task.number
        self.channel, theirs = multiprocessing.Pipe()
        self.orders: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self.preparing = True
        self.terminated = False
        owners_ends = [self.channel, *(sibling.channel for sibling in siblings)]
        self.process = multiprocessing.get_context("fork").Process(
            target=_be_worker, args=(task, theirs, owners_ends, os.getpid())
        )
        # Sending has its own thread, or owner and worker could each wait for the other to read.
        self.sender = threading.Thread(target=self._send_orders, daemon=True)
        with theirs:
            self.process.start()

    def _send_orders(self) -> None:
        with contextlib.suppress(OSError):  # its death shows on the reading side
            while (order := self.orders.get()) is not None:
                self.channel.send(order)


class Crew:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._workers: list[_Worker] = []
        self._active = selectors.PollSelector()
        self._stop_time: float | None = None
        self.hire(tasks)

    def hire(self, tasks: Sequence[Task]) -> None:
        earlier = len(self._workers)
        # A new worker must not run the owner's handlers, and the threads must leave signals to this one.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            for task in tasks:
                self._workers.append(_Worker(task, self._workers))
            for worker in self._workers[earlier:]:  # only now, so that few forks meet a thread
                worker.sender.start()
                self._active.register(worker.channel, selectors.EVENT_READ, worker)
        except (OSError, RuntimeError) as error:
            self.close()
            raise MachineError(f"Cannot start {len(tasks)} workers: {error}.\nTry a smaller -j.") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def at_work(self) -> bool:
        return bool(self._active.get_map())

    def reports(self, seconds: float) -> Iterator[tuple[int, Report]]:
        """Wait for the next report of each worker that has one. A worker's last is always `Finished`."""
        self._press_to_stop()
        for key, _ in self._active.select(seconds):
            worker: _Worker = key.data
            try:
                report: Report = worker.channel.recv()
            except (EOFError, OSError):
                report = Finished(self._explain_death(worker), died=True)
            worker.preparing = isinstance(report, Preparing)
            if isinstance(report, Finished):
                self._active.unregister(worker.channel)
                worker.orders.put(None)
            yield worker.number, report

    def share(self, order: Order, source: int) -> None:
        for worker in self._active_workers():
            if worker.number != source and self._stop_time is None:
                worker.orders.put(order)

    def assign(self, order: Order) -> None:
        """To any one of them."""
        if workers := self._active_workers():
            random.choice(workers).orders.put(order)

    def stop(self) -> None:
        """Ask them all to finish. `reports` goes on until they have, and presses those that are slow."""
        if self._stop_time is None:
            self._stop_time = time.monotonic()
            for worker in self._active_workers():
                worker.orders.put(Stop())

    def close(self) -> None:
        for worker in self._workers:
            worker.orders.put(None)
            if not worker.sender.ident or worker in self._active_workers():
                worker.process.terminate()
        deadline = time.monotonic() + _SECONDS_UNTIL_SIGKILL
        for worker in self._workers:
            worker.process.join(max(0.0, deadline - time.monotonic()))
            worker.process.kill()
            worker.process.join()

    def _active_workers(self) -> list[_Worker]:
        return [key.data for key in self._active.get_map().values()]

    def _press_to_stop(self) -> None:
        if self._stop_time is None:
            return
        waited = time.monotonic() - self._stop_time
        for worker in self._active_workers():
            if waited > _SECONDS_UNTIL_SIGKILL:
                worker.process.kill()
            elif not worker.terminated and (worker.preparing or waited > _SECONDS_UNTIL_SIGTERM):
                worker.terminated = True
                worker.process.terminate()

    def _explain_death(self, worker: _Worker) -> WinzeError | None:
        worker.process.join(_SECONDS_UNTIL_SIGKILL)
        status = worker.process.exitcode or 0
        # SIGTERM may have gone to the whole process group, before the worker had a handler.
        if self._stop_time is not None or status == -signal.SIGTERM:
            return None
        how = f"by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        advice = "This is a bug in winze; please report it."
        if status == -signal.SIGKILL:
            advice = "Most likely the machine ran out of memory: lower -j or -m."
        return MachineError(f"Worker {worker.number} died {how}.\n{advice}")


def _be_worker(task: Task, channel: Connection, owners_ends: Sequence[Connection], owner: int) -> None:
    for end in owners_ends:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    libc.call("prctl", _PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != owner:
        return
    sys.unraisablehook = _report_unraisable
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        from winze.fuzz.worker import work  # brings Numba, which the owner does without

        work(task, channel)
    except Exception as error:
        if not isinstance(error, WinzeError):
            error = MachineError(
                f"Worker {task.number} failed. This is a bug in winze; please report it with these lines:\n"
                + traceback.format_exc().rstrip()
            )
        with contextlib.suppress(OSError):  # the owner is gone
            channel.send(Finished(error))


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """A SIGTERM that lands in one of LLVM's callbacks is lost, which is no fault: `Stop` follows it."""
    if isinstance(unraisable.exc_value, Exception):
        sys.__unraisablehook__(unraisable)
