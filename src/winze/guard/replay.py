"""Replay inputs on the unmodified program under the guard, confined like any fuzzed program."""

import dataclasses
import json
import os
import pickle
import socket
import sys
import time
from typing import Self

from winze.errors import TargetError
from winze.guard.model import Model
from winze.guard.monitor import replay_server
from winze.guard.monitor.rules import Options
from winze.guard.monitor.supervisor import Alarm
from winze.run.confine import ConfinedProcess, Scratch
from winze.run.target import Target

_TICK_SECONDS = 0.05
# The guard may have to compile its loop, or model a library or a child, before the program goes on.
_SPARE_SECONDS = 30
_GUARD_MB = 1024
_MAX_REPLY_BYTES = 1 << 17


class Replayer:
    def __init__(self, target: Target, model: Model, options: Options) -> None:
        self._target = target
        self._scratch, self._cache = Scratch(), Scratch()
        self._input = self._scratch.path / f"input{target.extension}"
        self._job = replay_server.Job(
            target.program,
            target.arguments(self._input, self._scratch.path / "output"),
            str(self._input) if target.reads_stdin else os.devnull,
            options._replace(sees_refused=True),
            model,
            str(self._cache.path),
        )
        self._server: tuple[ConfinedProcess, socket.socket] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._scratch.close()
        self._cache.close()

    def replay(self, content: bytes) -> Alarm | None:
        """Raises TargetError if the run could not be watched to its end."""
        process, control = self._server = self._server or self._start()
        self._scratch.clear()
        self._input.write_bytes(content)
        deadline = time.monotonic() + self._target.timeout_ms / 1000 + _SPARE_SECONDS
        try:
            control.send(b"1")
            while not process.wait_readable(control.fileno(), _TICK_SECONDS):
                if process.exceeded() or time.monotonic() > deadline:
                    raise TimeoutError
            reply = json.loads(control.recv(_MAX_REPLY_BYTES))
        except (OSError, ValueError):
            self._stop()
            raise TargetError("it went over a limit, or ended the guard") from None
        if isinstance(reply, str):
            raise TargetError(reply)
        if reply is None:
            return None
        call, reason, allowed, process_id, address, places = reply
        return Alarm(call, reason, tuple(allowed), process_id, address, [(path, at) for path, at in places])

    def _start(self) -> tuple[ConfinedProcess, socket.socket]:
        limits, folder = self._target.limits, self._scratch.path
        limits = dataclasses.replace(
            limits,
            memory_mb=limits.memory_mb and limits.memory_mb + _GUARD_MB,
            allow_write=(*limits.allow_write, self._cache.path),
        )
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, open(os.devnull, "r+b") as nothing, open(os.memfd_create("job"), "w+b") as job:
            pickle.dump(self._job, job)
            job.seek(0)
            fds = dict.fromkeys(range(3), nothing.fileno())
            fds |= {replay_server.CONTROL_FD: theirs.fileno(), replay_server.JOB_FD: job.fileno()}
            command = [sys.executable, "-P", "-m", replay_server.__name__]
            # The leak check needs ptrace for itself.
            sanitizer = f"{os.environ.get('ASAN_OPTIONS', '')}:detect_leaks=0"
            environment = {**os.environ, "TMPDIR": str(folder), "ASAN_OPTIONS": sanitizer}
            return ConfinedProcess(sys.executable, command, environment, fds, folder, limits), control

    def _stop(self) -> None:
        for part in self._server or ():
            part.close()
        self._server = None
