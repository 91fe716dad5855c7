"""The one process that watches all the program's threads and children, from outside."""

import contextlib
import errno
import gc
import mmap
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from winze.binary.x86_64 import system
from winze.errors import MachineError, TargetError
from winze.guard import bpf, calls
from winze.guard.graph import HANDLER, START, UNKNOWN
from winze.guard.model import ADDRESS_MASK, module_of
from winze.guard.monitor import tracee
from winze.guard.monitor.evidence import Evidence
from winze.guard.monitor.judge import Judge, Verdict
from winze.guard.monitor.launch import JOB_STOPS, Child
from winze.guard.monitor.models import Models
from winze.guard.monitor.start import Start
from winze.guard.monitor.threads import Process, Thread

if TYPE_CHECKING:
    from winze.guard.monitor.precedents import Precedents

ALARM_STATUS = 128 + signal.SIGSYS
# Loading the fast loop takes about as long as this many stops take without it.
_STOPS_BEFORE_FAST_LOOP = 1000


class Alarm(NamedTuple):
    call: str
    reason: str
    allowed: tuple[str, ...]
    process: int
    address: int
    places: list[tuple[str, int]]  # the file and address of the call, if it has one, then of its callers


class Outcome(NamedTuple):
    status: int
    checked: int
    branching: float | None


class _Stopped(Exception):
    """An alarm has ended the program."""


class Supervisor:
    def __init__(self, models: Models, report: Callable[[Alarm], None]) -> None:
        self._models, self._options, self._report = models, models.options, report
        self._threads: dict[int, Thread] = {}
        self._early: dict[int, int] = {}  # the status of each thread that stopped before its birth was told
        self._precedents: Precedents | None = None
        self._status: int | None = None
        self._checked = self._ordered = self._branches = 0
        self._set_size: int | None = None

    def run(self, program: Path, arguments: Sequence[str]) -> Outcome:
        """Return when the program and all that it started have ended."""
        self._child = child = Child(program, arguments)
        process = Process(child.pid)
        # A call that another filter refuses, as Docker's does clone3, would leave a gap in the order.
        is_filtered = tracee.status_field(os.getpid(), "Seccomp") != "0"
        process.distrusts_filter = self._options.sees_refused or (is_filtered and self._options.kind != "set")
        self._threads[child.pid] = Thread(child.pid, process)
        child.relay_signals(self._recipients)
        try:
            while self._threads:
                self._next()
        except _Stopped:
            self._status = ALARM_STATUS
        finally:
            self._kill_all()
        if failure := child.explain_failure():
            raise failure
        checked, ordered, branches = self._precedents.totals() if self._precedents else (0, 0, 0)
        ordered += self._ordered
        branching = (self._branches + branches) / ordered if ordered else self._set_size
        return Outcome(self._status or 0, self._checked + checked, branching)

    def _next(self) -> None:
        if self._precedents is None and self._checked >= _STOPS_BEFORE_FAST_LOOP:
            self._precedents = _load_fast_loop()
        try:
            tid, status = (
                self._precedents.follow() if self._precedents else os.waitpid(-1, tracee.ALL_THREADS)
            )
        except ChildProcessError:
            self._threads.clear()
            return
        self._handle(tid, status)

    def _handle(self, tid: int, status: int) -> None:
        thread = self._threads.get(tid)
        if thread is None:
            self._early[tid] = status
            return
        if self._precedents:
            self._precedents.take_back(thread)
        if not os.WIFSTOPPED(status):
            del self._threads[tid]
            if tid == self._child.pid and self._status is None:
                code = os.waitstatus_to_exitcode(status)
                self._status = code if code >= 0 else 128 - code
            return
        try:
            self._stopped(thread, os.WSTOPSIG(status), status >> 16)
        except (OSError, TargetError) as error:
            # A thread can be killed at any moment. Its end is then the next thing heard of it.
            if not tracee.is_stopped(tid):
                return
            if isinstance(error, TargetError):
                raise
            raise MachineError(f"Cannot go on watching process {tid}, so it was killed: {error}.") from None

    def _stopped(self, thread: Thread, number: int, event: int) -> None:
        delivered, filter_runs_next = 0, False
        if event == tracee.SECCOMP or number == tracee.CALL_STOP:
            # A thread that is stepped from call to call has been checked before its filter ran.
            if not (event and thread.is_stepped):
                stop = tracee.current_call(thread.tid)
                filter_runs_next = not event and not stop.is_exit
                self._at_call(thread, stop)
        elif event == tracee.EXEC:
            thread = self._at_exec(thread)
        elif event == tracee.GROUP_STOP:
            is_stop = number in (signal.SIGSTOP, *JOB_STOPS)
            if thread.tid == self._child.pid:
                self._child.note_stopped(is_stop)
            if is_stop:
                tracee.resume(thread.tid, tracee.LISTEN)
                return
        elif event:
            self._at_birth(thread)
        elif (
            number == signal.SIGTRAP and thread.process.start and thread.process.start.has_arrived(thread.tid)
        ):
            self._at_entry(thread, thread.process.start)
        else:
            delivered = number
            self._at_signal(thread, number)
        thread.is_stepped = thread.process.is_stepped or filter_runs_next
        if self._precedents and not thread.process.start and thread.is_stepped == thread.process.is_stepped:
            self._precedents.hand_over(thread)
        tracee.resume(thread.tid, tracee.TO_NEXT_CALL if thread.is_stepped else tracee.CONTINUE, delivered)

    def _at_exec(self, old: Thread) -> Thread:
        """The thread that called exec has taken the id of the first."""
        former = self._threads.pop(tracee.event_message(old.tid), None)
        if former and self._precedents:
            self._precedents.take_back(former)
        process = old.process.after_exec()
        self._threads[old.tid] = thread = Thread(old.tid, process)
        process.start = Start(old.tid)
        return thread

    def _at_birth(self, parent: Thread) -> None:
        tid = tracee.event_message(parent.tid)
        try:
            is_thread = int(tracee.status_field(tid, "Tgid")) != tid
        except ProcessLookupError:
            is_thread = False
        self._threads[tid] = parent.child(tid, is_thread)
        if tid in self._early:
            self._handle(tid, self._early.pop(tid))

    def _at_entry(self, thread: Thread, start: Start) -> None:
        process = thread.process
        judge = self._judge_for(thread)
        if process.filtered is None and not process.distrusts_filter:
            permits = list(judge.permits())
            process.filtered = [permit.address for permit in permits]
            start.install(thread.tid, bpf.site_filter(system.AUDIT_ARCH, permits))
        else:
            # A filter outlives exec. Were the new code where it allows calls, it would allow the wrong ones.
            process.distrusts_filter |= any(judge.layout.region_at(at - 1) for at in process.filtered or ())
            self._begin(thread)

    def _begin(self, first: Thread) -> None:
        first.process.start = None
        for thread in self._threads_of(first.process):
            thread.restart(START if thread is first else UNKNOWN)

    def _judge_for(self, thread: Thread) -> Judge:
        process = thread.process
        if process.judge is None:
            assert process.start
            process.judge = self._models.for_new_program(thread.tid, process.start.entry)
            self._set_size = self._set_size or len(process.judge.rules.model.calls)
        return process.judge

    def _at_signal(self, thread: Thread, number: int) -> None:
        if (
            self._options.kind != "set"
            and int(tracee.status_field(thread.tid, "SigCgt"), 16) >> number - 1 & 1
        ):
            values = tracee.registers(thread.tid)
            thread.interrupt(values[system.STACK_POINTER], values[system.PROGRAM_COUNTER])
            thread.restart(HANDLER)

    def _at_call(self, thread: Thread, stop: tracee.Stop) -> None:
        start = thread.process.start
        if start and start.is_installing(stop):
            if stop.is_exit:
                start.finish(thread.tid, stop.number)
                self._begin(thread)
            return
        if stop.is_exit:
            return
        self._checked += 1
        if start and start.is_in_loader(stop.address) and stop.is_native:
            return
        verdict, evidence = self._decide(thread, stop)
        if verdict.call == calls.SIGNAL_RETURN and self._options.kind != "set" and not verdict.objection:
            context = stop.stack + system.SIGNAL_CONTEXT
            if not thread.leave_handler(evidence.word(context), evidence.word(context + 8)):
                verdict = Verdict(verdict.call, "no signal handler is running")
        _keep_in_sight(thread.tid, stop, verdict.call)
        if verdict.objection:
            self._raise_alarm(thread, stop, verdict)
        else:
            thread.process.distrusts_filter |= verdict.hides_calls
            if verdict.call == "mmap" and self._options.kind != "set":
                _note_mapping(thread, evidence)
            if self._precedents and evidence.is_repeatable and not start:
                self._precedents.add(thread, evidence.trail, verdict)
            if verdict.state is not None:
                thread.state = verdict.state
                self._ordered += 1
                self._branches += verdict.branching

    def _decide(self, thread: Thread, stop: tracee.Stop) -> tuple[Verdict, Evidence]:
        """Libraries are noticed only when a call would otherwise raise an alarm, so dlopen costs nothing."""
        process, judge = thread.process, self._judge_for(thread)
        while True:
            evidence = Evidence(thread.tid, stop)
            verdict = judge.decide(evidence, thread.state)
            other = verdict.objection and self._models.reconsider(thread.tid, judge, process.ever_mapped)
            if not other:
                return verdict, evidence
            threads = self._threads_of(process)
            process.judge = other
            if other.rules is not judge.rules:
                for each in threads:
                    each.forget()
            judge = other

    def _threads_of(self, process: Process) -> list[Thread]:
        threads = [thread for thread in self._threads.values() if thread.process is process]
        if self._precedents:
            for thread in threads:
                self._precedents.take_back(thread)
        return threads

    def _raise_alarm(self, thread: Thread, stop: tracee.Stop, verdict: Verdict) -> None:
        judge = self._judge_for(thread)
        site = judge.layout.place_after(stop.address)
        modules = judge.rules.model.modules
        places = [
            (modules[module_of(each)].path, each & ADDRESS_MASK) for each in (site, *verdict.returns) if each
        ]
        alarm = Alarm(
            verdict.call, verdict.objection, verdict.allowed, thread.process.pid, stop.address, places
        )
        if self._options.report_only:
            self._report(alarm)
            thread.restart(UNKNOWN)
            return
        with contextlib.suppress(ProcessLookupError):
            tracee.refuse_call(thread.tid, errno.EPERM)
        self._kill_all()
        self._report(alarm)
        raise _Stopped

    def _recipients(self, sender: int) -> list[int]:
        """A signal for winze is meant for the program or, once that has ended, for what it left running."""
        processes = {thread.process.pid for thread in list(self._threads.values())}
        if sender in processes:  # it signalled its group, or its parent
            return []
        return [self._child.pid] if self._status is None else sorted(processes)

    def _kill_all(self) -> None:
        """It waits for these alone, since winze may have children from before its own exec."""
        doomed = {*self._threads, *(tid for tid, status in self._early.items() if os.WIFSTOPPED(status))}
        self._threads.clear()
        self._early.clear()
        for tid in doomed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(tid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while doomed:
                tid, status = os.waitpid(-1, tracee.ALL_THREADS)
                if not os.WIFSTOPPED(status):
                    doomed.discard(tid)


def _load_fast_loop() -> "Precedents":
    """Collecting garbage among Numba's many objects would slow down its start."""
    gc.disable()
    from winze.guard.monitor.precedents import Precedents

    precedents = Precedents()
    gc.enable()
    return precedents


def _note_mapping(thread: Thread, evidence: Evidence) -> None:
    if evidence.argument(2, mmap.PROT_EXEC) and not evidence.argument(3, mmap.MAP_ANONYMOUS):
        evidence.is_repeatable = False
        with contextlib.suppress(OSError):
            thread.process.ever_mapped |= {os.readlink(f"/proc/{thread.tid}/fd/{evidence.argument(4)}")}


def _keep_in_sight(thread: int, stop: tracee.Stop, call: str) -> None:
    """Close the two ways to act where the supervisor would not see it."""
    first = stop.words[tracee.ARGUMENTS]
    if call in calls.IO_URING:
        tracee.refuse_call(thread, errno.ENOSYS)
    elif call == "clone" and first & calls.CLONE_UNTRACED:
        values = tracee.registers(thread)
        values[system.ARGUMENTS[0]] &= ~calls.CLONE_UNTRACED
        tracee.set_registers(thread, values)
    elif call == "clone3" and int.from_bytes(tracee.read(thread, first, 8), "little") & calls.CLONE_UNTRACED:
        tracee.refuse_call(thread, errno.ENOSYS)
