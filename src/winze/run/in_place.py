"""Run a program once with probes in it, unconfined, with the user's own streams and environment."""

import os
import secrets
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from winze.errors import TargetError
from winze.run.environment import RUNTIME, in_place_environment
from winze.run.modules import MAX_PATHS_BYTES, module_paths

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_FROM_TERMINAL = 0x80  # SI_KERNEL
_CREDENTIALS = struct.Struct("iII")
_SHORTEST_TICK, _LONGEST_TICK = 0.001, 0.02


class Watcher(Protocol):
    @property
    def awaits_libraries(self) -> bool:
        """Whether to go on asking it about libraries that are loaded later."""

    def placements(self, paths: list[Path]) -> list[bytes]:
        """The runtime's `struct placement` for each module. The first call comes before any code has run."""

    def tick(self) -> None:
        """Called now and then while the program runs."""


class Ending(NamedTuple):
    status: int  # the exit status, or minus a signal's number
    started: float  # on the monotonic clock
    seconds: float


def shared_path(fd: int) -> str:
    """How the program can open a descriptor of this process."""
    return f"{os.path.realpath('/proc/self')}/fd/{fd}"


def run_in_place(program: Path, command: Sequence[str], watcher: Watcher) -> Ending:
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        name = f"winze-{secrets.token_hex(12)}"
        listener.bind(f"\0{name}")
        listener.listen()
        runtime = shared_path(cleanup.enter_context(RUNTIME.open("rb")).fileno())
        try:
            environment = in_place_environment(runtime, name)
            process = subprocess.Popen(command, executable=program, env=environment, close_fds=False)
        except OSError as error:
            raise TargetError(
                f"Cannot start {program}: {error.strerror}.\nCheck that it starts when run by itself."
            ) from error
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        cleanup.callback(os.close, ended := os.pidfd_open(process.pid))
        if listener.fileno() not in select.select([listener.fileno(), ended], [], [])[0]:
            raise TargetError(
                f"{program} ended with status {process.wait()} before winze's runtime could start in it.\n"
                "Check that it runs by itself. The loader keeps the runtime out of a program that is setuid "
                "or has capabilities: use a plain copy of it."
            )
        with _answering(process, listener, program, watcher):
            cleanup.enter_context(_passing_signals_to(process))
            started = time.monotonic()
        _wait(process, listener, program, watcher, started)
        return Ending(process.returncode, started, time.monotonic() - started)


def _wait(
    process: subprocess.Popen[bytes], listener: socket.socket, program: Path, watcher: Watcher, started: float
) -> None:
    while process.poll() is None:
        longest = _SHORTEST_TICK if watcher.awaits_libraries else _LONGEST_TICK
        pause = min(max((time.monotonic() - started) / 100, _SHORTEST_TICK), longest)
        caught = signal.sigtimedwait({*_PASSED_ON, signal.SIGCHLD}, pause)
        # The terminal signals the program as well.
        if caught and caught.si_signo in _PASSED_ON and caught.si_code != _FROM_TERMINAL:
            process.send_signal(caught.si_signo)
        watcher.tick()
        if select.select([listener], [], [], 0)[0]:
            with _answering(process, listener, program, watcher):
                pass


@contextmanager
def _answering(
    process: subprocess.Popen[bytes], listener: socket.socket, program: Path, watcher: Watcher
) -> Iterator[None]:
    """Send the runtime its plans. The program goes on when the block ends."""
    with listener.accept()[0] as control, ExitStack() as on_failure:
        on_failure.callback(process.kill)  # before the socket closes, which would let it run
        credentials = control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, user, _ = _CREDENTIALS.unpack(credentials)
        with suppress(ConnectionError):  # it was killed meanwhile
            if user == os.geteuid() and (names := control.recv(MAX_PATHS_BYTES)):
                paths = [Path(f"/proc/{pid}/cwd", path) for path in module_paths(names, program)]
                for placement in watcher.placements([path.parent.resolve() / path.name for path in paths]):
                    control.send(placement)
        yield
        on_failure.pop_all()
        with suppress(ConnectionError):
            control.send(bytes([watcher.awaits_libraries]))


@contextmanager
def _passing_signals_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """The program decides what a signal means, and winze stays to report."""

    def pass_on(number: int, _frame: object) -> None:
        if number in _PASSED_ON:
            process.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in (*_PASSED_ON, signal.SIGCHLD)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
