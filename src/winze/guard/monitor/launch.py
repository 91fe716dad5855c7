"""Start the program as a traced child that has all of winze's own surroundings, and relay signals to it."""

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from winze.errors import MachineError, TargetError
from winze.guard.monitor import tracee

_NO_NEW_PRIVILEGES = 38
JOB_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS}
_RELAYED = signal.valid_signals() - _FAULTS - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}


class Child:
    def __init__(self, program: Path, arguments: Sequence[str]) -> None:
        self._program = program
        inherited = [int(name) for name in os.listdir("/proc/self/fd")]
        inherited = [fd for fd in inherited if fd != 2 and _is_inherited(fd)]
        # Python may have changed its own copy of the environment.
        settings = (each.partition(b"=") for each in Path("/proc/self/environ").read_bytes().split(b"\0"))
        environment = {name: value for name, equals, value in settings if name and equals}
        (go, release), (self._failure, failed) = os.pipe(), os.pipe()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
        self.pid = os.fork()
        if not self.pid:
            os.close(release)
            _become(program, arguments, environment, mask, go, failed)
        try:
            tracee.seize(self.pid)
            os.write(release, b"1")
        except OSError as error:
            raise MachineError(
                f"The guard watches a program with ptrace, which is not allowed here: {error.strerror}.\n"
                "Leave the debugger or guard that winze runs under, or allow ptrace of child processes."
            ) from None
        finally:
            for fd in (go, release, failed):
                os.close(fd)
        # Whoever is at the other end of a pipe must see the program close it.
        nothing = os.open(os.devnull, os.O_RDWR)
        for fd in inherited:
            os.dup2(nothing, fd)
        self._told_to_stop = self._has_stopped = False
        self._lock = threading.Lock()

    def explain_failure(self) -> TargetError | None:
        """Once it has ended without an exec."""
        cause = os.read(self._failure, 256).decode()
        advice = "Check that it is a program for this machine, and that its loader or #! interpreter exists."
        return TargetError(f"Cannot run {self._program}: {cause}.\n{advice}") if cause else None

    def relay_signals(self, recipients: Callable[[int], list[int]]) -> None:
        """`recipients` gives the processes that should get a signal from a sender."""

        def relay() -> None:
            while True:
                info = signal.sigwaitinfo(_RELAYED)
                # The terminal signals the whole group, so the program has it already, except at a hang-up.
                hang_up = info.si_signo in (signal.SIGHUP, signal.SIGCONT) and os.getsid(0) == os.getpid()
                if (info.si_code <= 0 or hang_up) and info.si_pid != os.getpid():
                    for process in recipients(info.si_pid):
                        with contextlib.suppress(OSError):
                            os.kill(process, info.si_signo)
                if info.si_signo in (*JOB_STOPS, signal.SIGCONT):
                    self._stop_together(told=info.si_signo != signal.SIGCONT)

        threading.Thread(target=relay, daemon=True).start()

    def note_stopped(self, stopped: bool) -> None:
        self._stop_together(stopped=stopped)

    def _stop_together(self, told: bool | None = None, stopped: bool | None = None) -> None:
        """The shell waits for winze to stop. That must come last, as a stopped tracer delivers no signal."""
        with self._lock:
            self._told_to_stop = self._told_to_stop if told is None else told
            self._has_stopped = self._has_stopped if stopped is None else stopped
            if self._told_to_stop and self._has_stopped:
                self._told_to_stop = self._has_stopped = False
                os.kill(os.getpid(), signal.SIGSTOP)


def _is_inherited(fd: int) -> bool:
    try:
        return os.get_inheritable(fd)
    except OSError:  # the one that listed them
        return False


def _become(
    program: Path,
    arguments: Sequence[str],
    environment: dict[bytes, bytes],
    mask: set[int],
    go: int,
    failed: int,
) -> NoReturn:
    try:
        if os.read(go, 1):  # else the supervisor is gone
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
            os.execve(program, list(arguments), environment)
    except OSError as error:
        os.write(failed, str(error.strerror).encode())
    finally:
        os._exit(127)
