"""Run a target's inputs: in fast batches for the search, and one to a process for what is kept."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from winze.probes.plan import Probes
from winze.run import messages
from winze.run.confine import Scratch
from winze.run.fork_server import ForkServer
from winze.run.memory import SharedMemory
from winze.run.protocol import CUT, ENDLESS_FUEL, EXITED, LIST_EDGES, PHRASES, REJECTED, SIGNALLED
from winze.run.server import Overrun, Role, Server, Stage
from winze.run.target import MAX_INPUT_BYTES, Target

SEARCH = Role(1, Probes.COUNTERS, fresh=False)
COMPARE = Role(2, Probes.COMPARES, fresh=False)
FRESH = Role(3, Probes.COUNTERS, fresh=True)
PLAIN = Role(4, None, fresh=True)
EXAMINE = Role(16, None, fresh=True, records_stacks=True)
EXAMINE_IN_TURN = Role(17, None, fresh=False, records_stacks=True)

# What a run costs beyond its own edges and system calls. These are fixed, so that a search can be repeated.
FORK_WORK = 250_000
_RUN_WORK = {"harness": 100, "rewind": 2000, "fork": FORK_WORK, "forkserver": FORK_WORK}
BATCH_WORK = 100_000
_COMPARE_SLOWDOWN = 5
_WORK_PER_MS = 1_000_000
_MIN_DISAGREEMENTS = 8
_REPORT_BYTES = 1 << 18
_MEMORY_CALLS = (
    "mmap",
    "mremap",
    "mprotect",
    "madvise",
    "msync",
)  # can be undone unless the prelude mapped it
_TASK_CALLS = ("clone", "clone3", "fork", "vfork", "execve", "execveat")


@dataclass(frozen=True)
class Outcome:
    ending: int
    status: int  # the exit status or the signal
    overrun: Overrun | None
    counters: np.ndarray
    counts: np.ndarray
    work: int
    fuel_used: int
    message: str
    rejected: bool = False

    @property
    def exited(self) -> bool:
        return self.ending == EXITED

    @property
    def crashed(self) -> bool:
        return self.ending == SIGNALLED and self.overrun in (None, "memory")


class Stretch(NamedTuple):
    """Consecutive runs of a batch, whose edges and compares are in shared memory until the next stretch."""

    first: int
    stop: int


class Runner:
    def __init__(self, target: Target, announce: Callable[[str], None] = lambda text: None) -> None:
        self.target = target
        self.runs = 0  # whole ones: a run that was cut short does not count
        self.work = 0
        self.timeout_work = target.timeout_ms * _WORK_PER_MS
        self._servers: dict[Role, Server] = {}
        self._rewinds = self._checks = self._disagreements = 0
        with ExitStack() as cleanup:
            self.memory = SharedMemory()
            cleanup.callback(self.memory.close)
            self._stage = Stage(target, self.memory, cleanup.enter_context(Scratch()), announce)
            cleanup.callback(lambda: self._close_servers(*self._servers))
            self._stage.skips_prelude = target.skips_prelude
            self._server(SEARCH)
            self._cleanup = cleanup.pop_all()
        assert self._stage.modules
        self.modules = self._stage.modules
        listed = self.memory.edges["counter"][: self.memory.batch["edges"]]
        # The edges of constructors and of a harness's set-up, which belong to no run.
        self.start_up_counters = listed[listed < self.modules.counters].astype(np.intp)
        self.mode, self.reason = "rewind", ""
        if target.fork_server:
            self.mode = "forkserver"
        elif self.modules.has_harness:
            self.mode = "harness"
        elif self.modules.has_sanitizer:
            self.mode, self.reason = "fork", "a sanitizer's memory cannot be put back"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def run_work(self) -> int:
        return _RUN_WORK[self.mode]

    @property
    def cut_work(self) -> int:
        """What it costs to cut a run short."""
        return self.run_work if self._server(SEARCH).restores else FORK_WORK

    def _server(self, role: Role) -> Server:
        if role not in self._servers:
            self._servers[role] = (ForkServer if self.target.fork_server else Server)(self._stage, role)
        return self._servers[role]

    def _close_servers(self, *roles: Role) -> None:
        for role in self._servers.keys() & roles:
            self._servers.pop(role).close()

    def run(self, role: Role, count: int, asks: int, fuel: int) -> Iterator[Stretch]:
        """Run the batch that is in shared memory. After a time-out the rest is dropped: it is alike."""
        first, batch = 0, self.memory.batch
        if self.target.max_bytes < MAX_INPUT_BYTES:
            self.memory.runs["size"][:count] = self.memory.runs["size"][:count].clip(
                max=self.target.max_bytes
            )
        while first < count:
            server = self._server(role)
            batch["spoils"] = 0
            stop = server.run(first, count, asks, fuel)
            self._account(server, self.memory.runs[first:stop])
            if self.target.crash_status is not None:
                _count_as_crashes(self.memory.runs[first:stop], self.target.crash_status)
            yield Stretch(first, stop)
            if self.mode == "rewind" and server.restores:
                self._review_rewinding(server, stop - first)
            first = count if server.overrun else stop

    def _account(self, server: Server, runs: np.ndarray) -> None:
        batch = self.memory.batch
        endings = np.bincount(runs["ending"] & 3, minlength=4).tolist()
        self.runs += len(runs) - endings[CUT]
        if server.overrun:
            self.work += self.timeout_work
            runs = runs[:-1]  # how far it got depends on the machine
        forks = (
            endings[SIGNALLED] + min(int(batch["spoils"]), len(runs)) + endings[CUT] * (not server.restores)
        )
        slowdown = _COMPARE_SLOWDOWN if server is self._servers.get(COMPARE) else 1
        self.work += int(runs["work"].sum()) % ENDLESS_FUEL * slowdown + BATCH_WORK
        self.work += len(runs) * self.run_work + forks * FORK_WORK if server.reuses else len(runs) * FORK_WORK

    def _review_rewinding(self, server: Server, runs: int) -> None:
        self._rewinds += runs - 2 * int(self.memory.batch["spoils"])
        if self._rewinds < 0:
            call = _name_call(int(self.memory.batch["spoiled_by"]))
            self._stage.skips_prelude &= call in _MEMORY_CALLS
            starts_task = call in _TASK_CALLS
            self.fall_back(
                "it starts threads or other processes"
                if starts_task
                else f"it calls {call}, which cannot be undone"
            )
        elif server.deaths:
            self.fall_back("its process did not survive being rewound")

    def note_agreement(self, agreed: bool) -> None:
        """Say whether a fresh process ended as a run of the search did."""
        self._checks += 1
        self._disagreements += not agreed
        if self.mode == "rewind" and self._disagreements >= max(_MIN_DISAGREEMENTS, self._checks / 4):
            self.fall_back("it ends differently in a fresh process")

    def fall_back(self, reason: str) -> None:
        """To the next safer way to run: rewinding to the start of main, and then forking."""
        if self._stage.skips_prelude:
            self._stage.skips_prelude = False
        else:
            self.mode, self.reason, self._stage.rewindable = "fork", reason, False
        self._rewinds = self._checks = self._disagreements = 0
        self._close_servers(SEARCH, COMPARE)

    @property
    def forced(self) -> Sequence[int]:
        return self._stage.forced

    def force(self, sites: Sequence[int]) -> bool:
        """Let just these compares always find their operands equal. False if that cannot be done."""
        if self.modules.forcings(Probes.COUNTERS, sites) is None:
            return False
        self.memory.is_forced[list(self._stage.forced)] = False
        self.memory.is_forced[list(sites)] = True
        self._stage.forced = sites
        self._close_servers(SEARCH, COMPARE)
        return True

    def run_one(self, role: Role, data: bytes, fuel: int = ENDLESS_FUEL) -> Outcome:
        memory, server = self.memory, self._server(role)
        for _ in self.run(role, memory.load([data]), LIST_EDGES | PHRASES, fuel):
            errors = messages.tail(server.errors).replace(os.fsencode(f"{self._stage.scratch.path}/"), b"")
            said = messages.message(errors, os.fstat(server.output).st_size, data)
        run = memory.runs[0]
        edges = memory.edges[: run["edges_end"]].copy()
        edges = edges[(edges["counter"] < self.modules.counters) & (edges["count"] > 0)]
        if server.overrun == "memory":
            said = f"used more than {self.target.limits.memory_mb} MB of memory"
        return Outcome(
            ending=int(run["ending"]),
            status=int(run["status"]) & 255,
            overrun=server.overrun if run["ending"] == SIGNALLED else None,
            counters=edges["counter"].astype(np.intp),
            counts=edges["count"],
            work=int(run["work"]) % ENDLESS_FUEL,
            fuel_used=int(run["fuel_used"]) % ENDLESS_FUEL,
            message=said,
            rejected=self.target.may_reject and run["returned"] == REJECTED,
        )

    def streams(self, role: Role) -> list[bytes]:
        """The standard output and error of the role's latest run, if that was in a fresh process."""
        server, scratch = self._server(role), os.fsencode(f"{self._stage.scratch.path}/")
        whole = (os.pread(fd, os.fstat(fd).st_size, 0) for fd in (server.output, server.errors))
        return [text.replace(scratch, b"") for text in whole]

    def errors(self, role: Role) -> bytes:
        """The end of what the role's latest run wrote to standard error."""
        return messages.tail(self._server(role).errors, _REPORT_BYTES)

    def limit_time(self, timeout_ms: int) -> None:
        self._stage.target = replace(self.target, timeout_ms=timeout_ms)

    def serve_mutants(self, mutate: Callable[[], None]) -> None:
        self._stage.mutate = mutate

    @property
    def input_used(self) -> bool:
        return self.mode == "harness" or bool(self.memory.batch["input_used"])

    @property
    def denied_write(self) -> str:
        """The first path that the target was not allowed to write to, if any."""
        return os.fsdecode(bytes(self.memory.batch["denied"]))


def _count_as_crashes(runs: np.ndarray, status: int) -> None:
    chosen = (runs["ending"] < CUT) & (runs["status"] == status)
    runs["ending"][chosen], runs["status"][chosen] = SIGNALLED, signal.SIGABRT


def _name_call(number: int) -> str:
    import pyseccomp

    try:
        return str(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, number).decode())
    except ValueError:
        return f"system call {number}"
