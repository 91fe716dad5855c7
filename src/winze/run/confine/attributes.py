"""chmod, chown, utime and truncate, carried out on the target's behalf where it may write.

Landlock cannot tell these apart by place, yet gzip, tar and touch make them on their own output. Letting
a call proceed after a look at its path would be a race, so winze opens the file, checks what it has
opened, and changes that.
"""

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from winze.run.confine import libc

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_PATH_MAX = 4096
_PERMISSIONS = 0o1777  # never set-user-ID or set-group-ID


class _Signature(NamedTuple):
    change: str
    arguments: str  # d a descriptor, p a path, v a new value, f flags
    flags: int = 0


CALLS = {
    "chmod": _Signature("mode", "pv"),
    "fchmod": _Signature("mode", "dv"),
    "fchmodat": _Signature("mode", "dpv"),
    "chown": _Signature("owner", "pvv"),
    "lchown": _Signature("owner", "pvv", _AT_SYMLINK_NOFOLLOW),
    "fchown": _Signature("owner", "dvv"),
    "fchownat": _Signature("owner", "dpvvf"),
    "utimensat": _Signature("times", "dpvf"),  # libc builds utime, utimes and futimens on it
    "truncate": _Signature("size", "pv"),
}


class AttributeChanger:
    def __init__(self, writable: Sequence[Path], max_file_bytes: int) -> None:
        self._writable = [path.resolve() for path in writable]
        self._max_file_bytes = max_file_bytes

    def perform(self, task: int, call: str, arguments: Sequence[int]) -> int:
        """Return 0 or an errno."""
        signature = CALLS[call]
        named = dict(zip(signature.arguments, arguments, strict=False))
        values = [value for kind, value in zip(signature.arguments, arguments, strict=False) if kind == "v"]
        try:
            with contextlib.ExitStack() as opened:
                memory = os.open(f"/proc/{task}/mem", os.O_RDONLY)
                opened.callback(os.close, memory)
                path = _read_path(memory, named["p"]) if named.get("p") else None
                folder = ctypes.c_int(named.get("d", _AT_FDCWD)).value
                file = _open_as(task, folder, path, named.get("f", signature.flags))
                opened.callback(os.close, file)
                self._change(f"/proc/self/fd/{file}", signature.change, values, memory)
        except OSError as error:
            return error.errno or errno.EPERM
        return 0

    def _is_writable(self, file: str) -> bool:
        place, found = Path(os.readlink(file)), os.stat(file)
        if not any(place.is_relative_to(root) for root in self._writable):
            return False
        # A file in another mount namespace can go by the same name.
        return found.st_nlink == 0 or os.path.samestat(found, place.lstat())

    def _change(self, file: str, change: str, values: Sequence[int], memory: int) -> None:
        if not self._is_writable(file):
            raise _failure(errno.EPERM)
        if change == "mode":
            os.chmod(file, values[0] & _PERMISSIONS)
        elif change == "owner":
            # The target has no capability to give a file away, so root's winze must not lend it one.
            user, group = (ctypes.c_int(value).value for value in values)
            if user not in (-1, os.geteuid()) or group not in (-1, os.getegid()):
                raise _failure(errno.EPERM)
            os.chown(file, user, group)
        elif change == "times":
            times = _read(memory, values[0], struct.calcsize("4q")) if values[0] else None
            libc.call("utimensat", _AT_FDCWD, os.fsencode(file), times, 0)
        elif 0 < self._max_file_bytes < values[0]:
            raise _failure(errno.EFBIG)
        else:
            os.truncate(file, values[0])


def _open_as(task: int, folder: int, path: bytes | None, flags: int) -> int:
    """An O_PATH descriptor for the file that the task means."""
    if (path is None and folder == _AT_FDCWD) or (path == b"" and not flags & _AT_EMPTY_PATH):
        raise _failure(errno.ENOENT)
    start = os.fsencode(f"/proc/{task}/cwd" if folder == _AT_FDCWD else f"/proc/{task}/fd/{folder}")
    if not path:
        return os.open(start, os.O_PATH)
    if path.startswith(b"/proc/self/"):  # how libc changes a file's mode without following links
        path = b"/proc/%d/%s" % (task, path.removeprefix(b"/proc/self/"))
    return os.open(
        os.path.join(start, path), os.O_PATH | (os.O_NOFOLLOW if flags & _AT_SYMLINK_NOFOLLOW else 0)
    )


def _read_path(memory: int, address: int) -> bytes:
    path, end, _ = _read(memory, address, _PATH_MAX, exactly=False).partition(b"\0")
    if not end:
        raise _failure(errno.ENAMETOOLONG)
    return path


def _read(memory: int, address: int, size: int, *, exactly: bool = True) -> bytes:
    try:
        data = os.pread(memory, size, address)
    except OSError:
        raise _failure(errno.EFAULT) from None
    if exactly and len(data) < size:
        raise _failure(errno.EFAULT)
    return data


def _failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))
