"""One confined copy of the target, stopped before `main`, that runs batches on request."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from winze.errors import TargetError
from winze.probes.plan import Probes
from winze.run import messages
from winze.run.confine import ConfinedProcess, Scratch
from winze.run.confine.family import group_of, read_proc, send, status
from winze.run.environment import RUNTIME, fuzzing_environment
from winze.run.memory import SharedMemory
from winze.run.modules import MAX_PATHS_BYTES, Modules, module_paths
from winze.run.protocol import CONSTANTS, SIGNALLED, pack
from winze.run.target import Target

Overrun = Literal["time", "memory", "scratch"]

START_SECONDS = 30
_TICK_SECONDS = 0.02
_LOST_TURN_SECONDS = 0.25
_SAMPLE_SECONDS, _MAX_SAMPLING_TICKS = 0.001, 1000
_WANTS_MUTANT = bytes([CONSTANTS["WANTS_MUTANT"]])


@dataclass(frozen=True)
class Role:
    number: int
    probes: Probes | None
    fresh: bool  # every run gets a new process and a leak check, whatever the mode
    records_stacks: bool = False


@dataclass
class Stage:
    """What all servers of one worker have in common."""

    target: Target
    memory: SharedMemory
    scratch: Scratch
    announce: Callable[[str], None]
    modules: Modules | None = None
    rewindable: bool = True
    skips_prelude: bool = True
    forced: Sequence[int] = ()  # compares that always pass, except in fresh processes
    mutate: Callable[[], None] = lambda: None  # does what a harness's mutator asks of LLVMFuzzerMutate


class Server:
    def __init__(self, stage: Stage, role: Role) -> None:
        self._stage, self._role, self._batch = stage, role, stage.memory.batch
        self.overrun: Overrun | None = None  # what the last run of the last `run` was killed for
        self.deaths = 0
        self._start()

    def _start(self) -> None:
        stage, target, folder = self._stage, self._stage.target, self._stage.scratch.path
        input_file, output_file = target.input_file or folder / f"input{target.extension}", folder / "output"
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as given:
            self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            on_failure.enter_context(self._control)
            self.output, self.errors = os.memfd_create("output"), os.memfd_create("errors")
            for fd in (self.output, self.errors):
                on_failure.callback(os.close, fd)
            fds = {
                0: given.enter_context(open(os.devnull, "rb")).fileno(),
                1: self.output,
                2: self.errors,
                CONSTANTS["CONTROL_FD"]: given.enter_context(theirs).fileno(),
                CONSTANTS["SHARED_FD"]: stage.memory.fd,
                CONSTANTS["LIBRARY_FD"]: given.enter_context(RUNTIME.open("rb")).fileno(),
            }
            arguments = target.arguments(input_file, output_file)
            environment = fuzzing_environment(folder, check_leaks=self._role.fresh)
            self._process = ConfinedProcess(
                str(target.program), arguments, environment, fds, folder, target.limits
            )
            on_failure.enter_context(self._process)
            given.close()
            self._shake_hands(input_file, output_file)
            self._cleanup = on_failure.pop_all()
        self._forks_swept = 0
        self._next_check = 0.0

    def _shake_hands(self, input_file: Path, output_file: Path) -> None:
        stage, role, target = self._stage, self._role, self._stage.target
        # Without probes the program opens its libraries itself, as it does outside winze.
        libraries = target.libraries if role.probes else ()
        with contextlib.suppress(ConnectionError):
            self._control.send(b"".join(os.fsencode(name) + b"\0" for name in (*libraries, "")))
        paths = module_paths(self._await_start(), target.program)
        modules = stage.modules = stage.modules or Modules(paths, stage.announce, target.choice, libraries)
        if paths != modules.paths[: None if role.probes else len(paths)]:
            raise TargetError(f"The libraries of {target.program} have changed.\nRun the same command again.")
        self.restores = not role.fresh and stage.rewindable and not modules.has_sanitizer
        self.reuses = self.restores or (not role.fresh and modules.has_harness)
        settings = pack(
            "settings",
            server=role.number,
            reuse=self.reuses,
            restore=self.restores,
            prelude=stage.skips_prelude,
            probed=role.probes is not None,
            reads_stdin=target.reads_stdin,
            check_leaks=role.fresh,
            may_reject=target.may_reject,
            record_stacks=role.records_stacks,
            time=target.program.stat().st_mtime,
            scratch=os.fsencode(stage.scratch.path),
            input=os.fsencode(input_file),
            output=os.fsencode(output_file),
        )
        with contextlib.suppress(ConnectionError):  # its end is reported below
            for message in (
                *modules.placements(role.probes, () if role.fresh else stage.forced)[: len(paths)],
                settings,
            ):
                self._control.send(message)
        self._await_start()

    def _await_start(self) -> bytes:
        program = self._stage.target.program
        for _ in range(int(START_SECONDS / _TICK_SECONDS)):
            if self._process.wait_readable(self._control.fileno(), _TICK_SECONDS):
                break
            if cap := self._process.exceeded():
                raise TargetError(f"{program} went over its {cap} cap while starting.\nRaise it with -m.")
        else:
            raise TargetError(
                f"{program} did not reach main() within {START_SECONDS} s.\n"
                "Check that it starts when run by itself."
            )
        if message := self._receive(MAX_PATHS_BYTES):
            return message
        said = messages.message(messages.tail(self.errors), 0, b"")
        code = os.waitstatus_to_exitcode(self._process.close())
        ending = f"exited with status {code}" if code >= 0 else f"died of signal {-code}"
        raise TargetError(
            f"{program} {ending} before it reached main(){f', saying {said!r}' if said else ''}.\n"
            "Check that it starts when run by itself. If it writes files then, pass --allow-write PATH."
        )

    def _receive(self, size: int) -> bytes:
        try:
            return self._control.recv(size)
        except ConnectionError:
            return b""

    def run(self, first: int, count: int, asks: int, fuel: int) -> int:
        """Run the batch from `first`, and return where it stopped: after one run or more, up to `count`."""
        batch = self._batch
        batch["next"], batch["count"], batch["asks"], batch["fuel"] = first, count, asks, fuel
        batch["edges"] = batch["compares"] = batch["texts"] = batch["running"] = 0
        batch["turn"] = self._role.number
        self.overrun = None
        while (alive := self._wake()) == _WANTS_MUTANT:
            self._stage.mutate()
            self._stage.memory.mutation["wanted"] = 0
        stop = int(batch["next"])
        if not alive or not first < stop <= count:
            return self._replace_dead_server(min(max(stop, first), count - 1))
        if self._process.forks_by_children != self._forks_swept:
            self._forks_swept = self._process.forks_by_children
            # A harness keeps its child, and with it what that has started.
            if not (self.reuses and not self.restores):
                self._process.kill_descendants()
        return stop

    def _wake(self) -> bytes:
        with contextlib.suppress(ConnectionError):
            self._control.send(b"\0")
        return self._receive(1) if self._watch() else b""

    def _time_limit(self) -> float:
        return self._stage.target.timeout_ms / 1000

    def _watch(self) -> bool:
        """Wait for the batch to end, and kill a run that overruns. False if the server does not answer."""
        batch, process, limit = self._batch, self._process, self._time_limit()
        tick = min(_TICK_SECONDS, limit / 4)
        serial, spent, ran, queued = -1, 0.0, 0.0, 0.0
        while True:
            done = process.wait_readable(self._control.fileno(), tick)
            if (now := time.monotonic()) >= self._next_check:
                self._next_check = now + _TICK_SECONDS
                if cap := process.exceeded():
                    self._kill_run(None if done else cap)
            if done:
                return True
            # Counting ticks, less the time spent waiting for a core, keeps a busy machine from faking hangs.
            child, had_run, was_queued = int(batch["child"]), ran, queued
            ran, queued = _seconds_run_and_queued(child)
            step = tick - max(queued - was_queued, 0)
            if ran and (found := status(child)) and found.state == b"R":  # a throttle stops this clock too
                step = min(tick, max(ran - had_run, 0))
            spent = max(spent + step, 0) if batch["serial"] == serial else 0
            serial = int(batch["serial"])
            # A turn that is no longer this server's, with no answer, has been overwritten by the target.
            if spent > limit + (START_SECONDS if batch["turn"] == self._role.number else _LOST_TURN_SECONDS):
                return False
            if spent > limit and batch["running"]:
                self._kill_run("time")

    def _kill_run(self, overrun: Overrun | None) -> None:
        self.overrun = self.overrun or overrun
        self._batch["count"] = self._batch["next"] + 1
        if overrun and self._role.records_stacks:
            self._sample_stacks()
        self._process.kill_descendants()

    def _sample_stacks(self) -> None:
        child, stacks = int(self._batch["child"]), self._stage.memory.stacks
        for _ in range(_MAX_SAMPLING_TICKS):
            if stacks["count"] >= len(stacks["taken"]) or group_of(child) != self._process.pid:
                return
            send(child, signal.SIGPROF)
            if self._process.wait_readable(self._control.fileno(), _SAMPLE_SECONDS):
                return

    def _replace_dead_server(self, index: int) -> int:
        """The target has killed its own parent, or overwritten the batch. That counts as a crash."""
        self.deaths += 1
        self.close()
        if self._batch["turn"] != self._role.number:  # what it has seen may be overwritten too
            assert self._stage.modules
            self._stage.memory.seen[:, : self._stage.modules.counters] = 0
            self._batch["denied"] = b""
        self._batch["turn"] = 0
        self._stage.scratch.clear()
        self._start()
        run = self._stage.memory.runs[index]
        run["ending"], run["status"], run["novel"] = SIGNALLED, 9, 0
        run["edges_end"], run["compares_end"], run["work"], run["fuel_used"] = 0, 0, 0, 0
        return index + 1

    def close(self) -> None:
        self._cleanup.close()


def _seconds_run_and_queued(pid: int) -> tuple[float, float]:
    fields = read_proc(pid, "schedstat").split()
    return (int(fields[0]) / 1e9, int(fields[1]) / 1e9) if fields else (0.0, 0.0)
