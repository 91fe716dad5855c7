"""A target that reports its own coverage, through the fork-server protocol of AFL and AFL++."""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import time
from dataclasses import replace

import numpy as np

from winze.errors import MachineError, TargetError
from winze.probes.plan import Facts, Plan
from winze.run import messages
from winze.run.confine import ConfinedProcess
from winze.run.confine.family import group_of, send
from winze.run.environment import strict_environment
from winze.run.modules import Modules
from winze.run.program import contains
from winze.run.protocol import (
    CONSTANTS,
    CUT,
    ENDLESS_FUEL,
    EXITED,
    FIRST_COUNTER,
    FLAG_NEW,
    LIST_EDGES,
    SIGNALLED,
    TOP_BUCKET,
)
from winze.run.server import START_SECONDS, Overrun, Server

_REQUESTS_FD, _ANSWERS_FD = 198, 199
_MAX_MAP_BYTES, _CLASSIC_MAP_BYTES, _INPUT_BYTES = 8 << 20, 1 << 16, 1 << 20
_SWITCHES = {
    "__AFL_PERSISTENT": ("AFL_PERSISTENT", b"##SIG_AFL_PERSISTENT##"),
    "__AFL_DEFER_FORKSRV": ("AFL_DEFER_FORKSRV", b"##SIG_AFL_DEFER_FORKSRV##"),
}
# The hello of AFL++ 4.20 and later, and then that of earlier releases.
_NEW_HELLO, _NEW_ERROR, _NEW_MAP_SIZE, _NEW_SHARED_INPUT, _NEW_TOKENS = 0x41464C00, 0xEFFE0000, 1, 2, 0x800
_OPTIONS, _OLD_ERROR, _MAP_SIZE, _SHARED_INPUT, _TOKENS = 0x80000001, 0xF800008F, 1 << 30, 1 << 24, 1 << 28
_CANCELLING_BITS = 0x0F000000
_WORD = struct.Struct("=I")
_MIN_CUT_SECONDS, _CUT_GROWTH = 0.02, 5
# As the runtime keeps what it has seen: the top bucket has every high bit.
_BUCKET_OF = np.array(
    [1 << count.bit_length() >> 1 if count < TOP_BUCKET else 2**32 - TOP_BUCKET for count in range(256)],
    np.uint32,
)


class ReportedMap(Modules):
    """Stands in for the modules: counters with no compares, and the tokens that the target offers."""

    def __init__(self, server: "ForkServer", size: int, tokens: tuple[bytes, ...]) -> None:
        program = server.target.program
        facts = Facts(program.name, counters=size, site_of_counter=np.full(size, -1), strings=tokens)
        self.paths, self.choice, self.plans = [program], server.target.choice, [Plan(program.parent, facts)]
        self.first_counters, self.first_sites = [FIRST_COUNTER], [0]
        self.counters, self.edges = FIRST_COUNTER + size, size
        self.has_harness = self.has_mutator = self.has_sanitizer = self.opens_libraries = False


class _Segment:
    """System V shared memory. It is marked for removal at once, so that no kill can leave it behind."""

    def __init__(self, size: int) -> None:
        self._libc = libc = ctypes.CDLL(None, use_errno=True)
        libc.shmat.restype = ctypes.c_long
        self.id = libc.shmget(0, ctypes.c_size_t(size), 0o1600)  # IPC_PRIVATE, IPC_CREAT
        self._address = libc.shmat(self.id, None, 0)
        libc.shmctl(self.id, 0, None)  # IPC_RMID
        if self._address == -1:
            raise MachineError("Cannot make System V shared memory for the fork server.\nCheck `ipcs -l`.")
        self.bytes = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(self._address))

    def close(self) -> None:
        self._libc.shmdt(ctypes.c_void_p(self._address))


class ForkServer(Server):
    """It does in Python, one run at a time, what the runtime does for a batch."""

    def _start(self) -> None:
        stage, fresh = self._stage, self._role.fresh
        self.target = target = stage.target
        self._file = target.input_file or stage.scratch.path / f"input{target.extension}"
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as given:
            self._control, theirs = socket.socketpair()
            on_failure.enter_context(self._control)
            self._stdin, self.output, self.errors = streams = [os.memfd_create(name) for name in "012"]
            for fd in streams:
                on_failure.callback(os.close, fd)
            coverage, self._input = (
                on_failure.enter_context(contextlib.closing(_Segment(size)))
                for size in (_MAX_MAP_BYTES, _WORD.size + _INPUT_BYTES)
            )
            environment = strict_environment(stage.scratch.path, check_leaks=fresh) | {
                "__AFL_SHM_ID": str(coverage.id),
                "__AFL_SHM_FUZZ_ID": str(self._input.id),
                "AFL_MAP_SIZE": str(_MAX_MAP_BYTES),
            }
            for name, (variable, signature) in _SWITCHES.items():
                if os.environ.get(variable) or contains(target.program, signature):
                    environment[name] = "1"
            channel = given.enter_context(theirs).fileno()
            self._process = ConfinedProcess(
                str(target.program),
                target.arguments(self._file, stage.scratch.path / "output"),
                environment,
                {**dict(enumerate(streams)), _REQUESTS_FD: channel, _ANSWERS_FD: channel},
                stage.scratch.path,
                replace(target.limits, segments=(coverage.id, self._input.id)),
            )
            on_failure.enter_context(self._process)
            given.close()
            size, tokens = self._greet()
            self._cleanup = on_failure.pop_all()
        self._servers = self._process.members()  # a script may have started the real one
        stage.modules = stage.modules or ReportedMap(self, size, tokens)
        self._map = coverage.bytes[: stage.modules.edges]
        self.reuses = self.restores = self._killed_child = self._cuts = False
        self._next_check, self._slowest, self._forks_swept = 0.0, 0.0, 0
        self._batch["input_used"] = 1  # there is no telling

    def _greet(self) -> tuple[int, tuple[bytes, ...]]:
        """Return the size of the map, and the target's dictionary."""
        size, tokens, self._shares_input = _CLASSIC_MAP_BYTES, b"", False
        try:
            hello = self._word()
            if hello & 0xFFFF0000 == _NEW_ERROR or hello & _OLD_ERROR == _OLD_ERROR:
                raise EOFError
            if hello & ~0xFF == _NEW_HELLO:
                self._say(hello ^ 0xFFFFFFFF)
                options = self._word()
                self._shares_input = bool(options & _NEW_SHARED_INPUT)
                size = self._word() if options & _NEW_MAP_SIZE else size
                tokens = self._read(self._word()) if options & _NEW_TOKENS else b""
                self._word()
            elif hello & _OPTIONS == _OPTIONS:
                hello &= ~_CANCELLING_BITS if hello & _CANCELLING_BITS == _CANCELLING_BITS else ~0
                self._shares_input = bool(hello & _SHARED_INPUT)
                size = (hello & 0xFFFFFE) // 2 + 1 if hello & _MAP_SIZE else size
                if accepted := hello & (_SHARED_INPUT | _TOKENS):
                    self._say(_OPTIONS | accepted)
                tokens = self._read(self._word()) if hello & _TOKENS else b""
        except EOFError:
            said = messages.message(messages.tail(self.errors), 0, b"")
            raise TargetError(
                f"{self.target.program} did not start an AFL fork server{said and f', and said {said!r}'}.\n"
                f"Check that it runs under afl-showmap, with a map of at most {_MAX_MAP_BYTES >> 20} MB."
            ) from None
        return min(max(size, 1), _MAX_MAP_BYTES), _split_tokens(tokens)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            ready = size <= _MAX_MAP_BYTES and self._process.wait_readable(
                self._control.fileno(), START_SECONDS
            )
            if not (ready and (more := self._receive(size - len(data)))):
                raise EOFError
            data += more
        return data

    def _word(self) -> int:
        return int(_WORD.unpack(self._read(_WORD.size))[0])

    def _say(self, word: int) -> None:
        with contextlib.suppress(ConnectionError):  # its end shows at the next read
            self._control.send(_WORD.pack(word))

    def run(self, first: int, count: int, asks: int, fuel: int) -> int:
        batch, memory = self._batch, self._stage.memory
        batch["edges"], batch["running"], batch["turn"], self.overrun = 0, 1, self._role.number, None
        self._cuts = not self._role.fresh and self._slowest > 0 and fuel < ENDLESS_FUEL
        for index in range(first, count):
            try:
                ending, status = self._run_one(memory.input(index, len(memory.inputs)))
            except EOFError:
                return self._replace_dead_server(index)
            if self._cuts and self.overrun == "time":
                self.overrun, ending = None, CUT
            self._record(index, ending, status, asks)
            batch["next"] = index + 1
            if self.overrun or ending == CUT or batch["edges"] > CONSTANTS["ENOUGH_RECORDS"]:
                return index + 1
        return count

    def _time_limit(self) -> float:
        """There is no fuel to cut a slow mutant short, so a clock has to."""
        limit = super()._time_limit()
        return min(limit, max(_MIN_CUT_SECONDS, _CUT_GROWTH * self._slowest)) if self._cuts else limit

    def _kill_run(self, overrun: Overrun | None) -> None:
        self.overrun, self._killed_child = self.overrun or overrun, True
        self._process.kill_descendants(keep=self._servers)

    def _run_one(self, data: bytes) -> tuple[int, int]:
        self._offer(data)
        self._map[:] = 0
        started = time.monotonic()
        self._say(self._killed_child)
        self._killed_child = False
        self._batch["child"] = child = self._word()
        if not self._watch():
            raise EOFError
        status = self._word()
        if not self._cuts and not self.overrun:
            self._slowest = min(max(self._slowest, time.monotonic() - started), super()._time_limit() / 20)
        if os.WIFSTOPPED(status & 0xFFFF):  # a persistent child, which waits for its next input
            self.reuses = not self._role.fresh
            if self._role.fresh and group_of(child) == self._process.pid:
                self._killed_child = True
                send(child, signal.SIGKILL)
            return EXITED, 0
        if self._process.forks_by_children != self._forks_swept:
            self._forks_swept = self._process.forks_by_children
            self._process.kill_descendants(keep=self._servers)
        status &= 0xFFFF
        return (
            (SIGNALLED, os.WTERMSIG(status)) if os.WIFSIGNALED(status) else (EXITED, os.WEXITSTATUS(status))
        )

    def _offer(self, data: bytes) -> None:
        for fd in (self._stdin, self.output, self.errors):
            if os.lseek(fd, 0, os.SEEK_END):
                os.ftruncate(fd, 0)
                os.lseek(fd, 0, os.SEEK_SET)
        if self._shares_input:
            data = data[:_INPUT_BYTES]
            self._input.bytes.data[: _WORD.size + len(data)] = _WORD.pack(len(data)) + data
        elif self.target.reads_stdin:
            os.pwrite(self._stdin, data, 0)
        else:
            self._stage.scratch.clear()
            # The target may have left a link there, and this process is not confined.
            with open(
                os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW), "wb"
            ) as file:
                file.write(data)

    def _record(self, index: int, ending: int, status: int, asks: int) -> None:
        batch, memory = self._batch, self._stage.memory
        self._map[0] = 0  # it is no edge
        hit = (self._map != 0).nonzero()[0]
        counters, counts = np.empty(len(hit) + 1, np.intp), np.ones(len(hit) + 1, np.uint8)
        counters[0] = CONSTANTS["SIGNAL_COUNTERS"] * (ending != EXITED) + status
        counters[1:], counts[1:] = hit + FIRST_COUNTER, self._map[hit]
        run, seen, buckets = memory.runs[index], memory.seen[ending], _BUCKET_OF[counts]
        run["novel"] = novel = bool(asks & FLAG_NEW and (buckets & ~seen[counters]).any())
        if novel:
            seen[counters] |= buckets if ending == EXITED else np.uint32(0xFFFFFFFF)
        if asks & LIST_EDGES:
            listed = memory.edges[batch["edges"] :][: len(counters)]
            listed["counter"], listed["count"] = counters[: len(listed)], counts[: len(listed)]
            batch["edges"] += len(listed)
        run["ending"], run["status"], run["work"] = ending, status, counts.sum()
        run["edges_end"], run["compares_end"], run["fuel_used"] = batch["edges"], 0, 0


def _split_tokens(listed: bytes) -> tuple[bytes, ...]:
    """Each has its length in the byte before it."""
    tokens, at = [], 0
    while at < len(listed):
        tokens.append(listed[at + 1 : at + 1 + listed[at]])
        at += 1 + listed[at]
    return tuple(filter(None, tokens))
