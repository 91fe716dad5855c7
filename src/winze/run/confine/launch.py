"""From fork to exec: the state in which a target starts."""

import contextlib
import ctypes
import errno
import os
import resource
import signal
import socket
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from winze.errors import MachineError, TargetError, WinzeError
from winze.run.confine import landlock, libc
from winze.run.confine.syscalls import Filter

_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_QUERY_PERSONALITY = 0xFFFFFFFF
_ADDR_NO_RANDOMIZE = 0x40000
_CAPABILITY_VERSION_3 = 0x20080522
# CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH let root read and run any file. Landlock still stops its writes.
_KEPT_CAPABILITIES = 1 << 1 | 1 << 2
_CATCHABLE_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}

_EXEC_ADVICE = {
    errno.ENOENT: "Check the path. If the file is there, its interpreter or dynamic loader is missing.",
    errno.EACCES: "Check that it is a file with execute permission, on a mount that allows running programs.",
    errno.ENOEXEC: "Check with `file` that it is a program for this machine.",
}


@dataclass(frozen=True)
class Confinement:
    ruleset: int
    filter: Filter


@dataclass(frozen=True)
class Launch:
    executable: str
    argv: Sequence[str]
    env: Mapping[str, str]
    fds: Mapping[int, int]
    max_file_bytes: int
    confinement: Confinement | None

    def start(self) -> tuple[int, int | None]:
        """Return the process id and, if confined, the filter's listener. The exec has happened by then."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                pid = self._fork(theirs.fileno())
            listener = None
            try:
                while True:
                    message, fds, _, _ = socket.recv_fds(ours, 4096, 1)
                    if fds:
                        listener = fds[0]
                        os.set_inheritable(listener, False)
                    elif message:
                        raise self._explain(message)
                    else:
                        return pid, listener
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                if listener is not None:
                    os.close(listener)
                raise

    def _fork(self, channel: int) -> int:
        parent = os.getpid()
        # None of winze's handlers may run in the child.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _CATCHABLE_SIGNALS)
        try:
            return os.fork() or self._become_target(parent, channel)
        except OSError as error:
            raise MachineError(
                f"Cannot start a process for {self.executable}: {error.strerror}.\n"
                "The machine is short of memory or processes. Try a smaller -j."
            ) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _become_target(self, parent: int, channel: int) -> NoReturn:
        step = "prepare"
        try:
            _detach(parent)
            _lower_limit(resource.RLIMIT_CORE, 1)  # unlike 0, it also keeps a core handler from starting
            if self.max_file_bytes:
                _lower_limit(resource.RLIMIT_FSIZE, self.max_file_bytes)
            with contextlib.suppress(OSError):  # containers often refuse it
                libc.call("personality", libc.call("personality", _QUERY_PERSONALITY) | _ADDR_NO_RANDOMIZE)
            if self.confinement:
                step = "confine"
                _drop_privileges()
                landlock.enforce(self.confinement.ruleset)
                _send_descriptor(channel, self.confinement.filter.install())
                step = "prepare"
            else:
                libc.call("prctl", _PR_SET_CHILD_SUBREAPER, 1)
            channel = _copy_aside(channel, self.fds)
            _arrange_descriptors(self.fds, channel)
            _reset_signals()
            step = "exec"
            os.execve(self.executable, list(self.argv), self.env)
        except Exception as error:
            code, reason = (error.errno, error.strerror) if isinstance(error, OSError) else (0, error)
            os.write(channel, f"{step} {code} {reason}".encode())
        finally:
            os._exit(127)

    def _explain(self, message: bytes) -> WinzeError:
        step, code, reason = message.decode().split(" ", 2)
        if step == "exec":
            advice = _EXEC_ADVICE.get(int(code), "Check that the same command runs in a shell.")
            return TargetError(f"Cannot run {self.executable}: {reason}.\n{advice}")
        if step == "confine":
            return MachineError(
                f"The kernel refused to confine the target: {reason}.\n"
                "It takes seccomp filters with user notification, which no outer sandbox may be using.\n"
                "Where the target can do no harm, such as in a throwaway machine, pass --unconfined."
            )
        return MachineError(
            f"Cannot prepare a process for {self.executable}: {reason}.\n"
            "Check that /proc is mounted and that `ulimit -n` is at least 1024."
        )


def _detach(parent: int) -> None:
    os.setsid()
    libc.call("prctl", _PR_SET_PDEATHSIG, signal.SIGHUP)
    if os.getppid() != parent:
        os._exit(127)


def _lower_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(kind, (value, value))


def _drop_privileges() -> None:
    libc.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # Otherwise root's exec counts as an attempt to gain capabilities, which turns randomisation back on.
    with contextlib.suppress(OSError):  # ends at the last capability, or at once without CAP_SETPCAP
        for capability in range(64):
            if not _KEPT_CAPABILITIES >> capability & 1:
                libc.call("prctl", _PR_CAPBSET_DROP, capability)
    header = struct.pack("Ii", _CAPABILITY_VERSION_3, 0)
    held = ctypes.create_string_buffer(24)
    libc.call("capget", header, held)
    kept = (word & _KEPT_CAPABILITIES for word in struct.unpack_from("3I", held.raw))
    libc.call("capset", header, struct.pack("3I12x", *kept))


def _send_descriptor(channel: int, fd: int) -> None:
    with socket.socket(fileno=os.dup(channel)) as sender:
        sender.sendmsg([b"listener"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd))])


def _copy_aside(fd: int, destinations: Mapping[int, int]) -> int:
    """A copy under a number that no destination will overwrite."""
    while (fd := os.dup(fd)) in destinations:
        pass
    return fd


def _arrange_descriptors(fds: Mapping[int, int], channel: int) -> None:
    copies = {destination: _copy_aside(source, fds) for destination, source in fds.items()}
    for destination, copy in copies.items():
        os.dup2(copy, destination)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd not in fds and fd != channel:
            os.closerange(fd, fd + 1)  # tolerates the listing's own descriptor, closed by now


def _reset_signals() -> None:
    # Ignoring discards one that was sent to winze's process group before this process had left it.
    for stop in (signal.SIGINT, signal.SIGTERM):
        libc.call("signal", stop, signal.SIG_IGN)
    for number in _CATCHABLE_SIGNALS:
        # With SIGXFSZ ignored, a write past the size limit is an error and not a crash to report.
        libc.call("signal", number, signal.SIG_IGN if number == signal.SIGXFSZ else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
