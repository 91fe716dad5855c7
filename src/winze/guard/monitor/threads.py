"""What the supervisor remembers of each process and thread."""

import copy
from typing import TYPE_CHECKING

from winze.binary.x86_64.system import SYSTEM_CALL
from winze.guard.graph import UNKNOWN
from winze.guard.monitor.judge import Judge
from winze.guard.monitor.start import Start

if TYPE_CHECKING:
    from winze.guard.automata import State

_MAX_INTERRUPTIONS = 256  # a handler that leaves by longjmp never takes its own off the list
_STARTED = "started"  # the one state of the set model


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.filtered: list[int] | None = None  # the addresses that the guard's filter allows calls from
        self.start: Start | None = None  # until it comes to its entry point
        self.judge: Judge | None = None
        self.ever_mapped: frozenset[str] = frozenset()  # as code; known only under the ordered models
        self.distrusts_filter = False

    def after_exec(self) -> "Process":
        process = copy.copy(self)
        process.start, process.judge, process.ever_mapped = None, None, frozenset()
        return process

    @property
    def is_stepped(self) -> bool:
        """Whether it must stop at every call, as no filter can be relied on to report them."""
        return self.start is not None or self.distrusts_filter


class Thread:
    def __init__(self, tid: int, process: Process) -> None:
        self.tid, self.process = tid, process
        self.state: State | None = None  # until the program starts
        self.is_stepped = False
        self._interrupted: dict[int, tuple[int, State | None]] = {}  # address and state, by stack pointer

    def child(self, tid: int, is_thread: bool) -> "Thread":
        child = Thread(tid, self.process)
        if not is_thread:
            child.process = copy.copy(self.process)
            child.process.pid, child.process.start = tid, copy.copy(self.process.start)
            child._interrupted = self._interrupted.copy()
        automaton = self.process.judge and self.process.judge.rules.automaton
        child.state = automaton.on_new_stack(self.state) if automaton and self.state else self.state
        return child

    def restart(self, event: int) -> None:
        judge = self.process.judge
        if judge and not self.process.start:
            self.state = judge.rules.automaton.begin(event) if judge.rules.automaton else _STARTED

    def forget(self) -> None:
        """States of an earlier model mean nothing in the next."""
        self.restart(UNKNOWN)
        self._interrupted = dict.fromkeys(self._interrupted, (0, None))

    def interrupt(self, stack: int, address: int) -> None:
        self._interrupted.pop(stack, None)
        self._interrupted[stack] = address, self.state
        if len(self._interrupted) > _MAX_INTERRUPTIONS:
            del self._interrupted[next(iter(self._interrupted))]

    def leave_handler(self, stack: int | None, address: int | None) -> bool:
        """Go on where the signal came, unless the handler chose another place. False if none is running."""
        if not self._interrupted:
            return False
        interrupted_at, state = self._interrupted.pop(stack or 0, (0, None))
        if state is not None and address in (interrupted_at, interrupted_at - len(SYSTEM_CALL)):
            self.state = state
        else:
            self.restart(UNKNOWN)
        return True
