"""Landlock decides which files a target may change. It also keeps ptrace within the target."""

import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

from winze.errors import MachineError, UsageError
from winze.run.confine import libc

OLDEST_ABI = 2

# These three numbers are the same on x86-64 and AArch64.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

_WRITE_FILE = 1 << 1
_REMOVE = 1 << 4 | 1 << 5
_MAKE_DEVICE = 1 << 6 | 1 << 11
_MAKE_OTHER = 1 << 7 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_BIND_AND_CONNECT_TCP = 0b11
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

_SINKS = (Path("/dev/null"), Path("/dev/zero"), Path("/dev/full"))


def kernel_abi() -> int:
    try:
        abi = libc.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError as error:
        raise MachineError(
            f"Landlock is not available ({error.strerror}), so winze cannot confine the target.\n"
            "It takes Linux 5.19 or later with landlock in /sys/kernel/security/lsm, and a container "
            "must let its system calls through.\n"
            "Where the target can do no harm, such as in a throwaway machine, pass --unconfined."
        ) from None
    if abi < OLDEST_ABI:
        raise MachineError(
            f"This kernel has Landlock ABI {abi}, and confining the target takes ABI {OLDEST_ABI} "
            "(Linux 5.19 or later).\n"
            "Where the target can do no harm, such as in a throwaway machine, pass --unconfined."
        )
    return abi


def make_ruleset(writable: Iterable[Path], abi: int) -> int:
    """Return a descriptor for `enforce`. What later ABIs add only doubles the system-call filter."""
    file_rights = _WRITE_FILE | (_TRUNCATE if abi >= 3 else 0)
    folder_rights = file_rights | _REMOVE | _MAKE_OTHER | _REFER
    handled = struct.pack(
        "QQQ",
        folder_rights | _MAKE_DEVICE,
        _BIND_AND_CONNECT_TCP if abi >= 4 else 0,
        _SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0,
    )
    ruleset = libc.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for path in (*filter(Path.exists, _SINKS), *writable):
        try:
            _allow(ruleset, path, file_rights, folder_rights)
        except OSError as error:
            os.close(ruleset)
            raise UsageError(
                f"Cannot let the target write to {path}: {error.strerror}.\n"
                "--allow-write takes a file or folder that exists. Create it, or name the folder above it."
            ) from None
    return ruleset


def _allow(ruleset: int, path: Path, file_rights: int, folder_rights: int) -> None:
    place = os.open(path, os.O_PATH)
    try:
        rights = folder_rights if stat.S_ISDIR(os.fstat(place).st_mode) else file_rights
        libc.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
    finally:
        os.close(place)


def enforce(ruleset: int) -> None:
    libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
