"""Measuring a target's memory and files against its caps, often enough that it must be cheap."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from winze.run.confine.family import read_proc, status
from winze.run.confine.limits import MB, Limits

_PAGE = os.sysconf("SC_PAGE_SIZE")
# Empty files cost the machine something too, and charging for them bounds the time of a measurement.
_MIN_ENTRY_BYTES = 4096
# Files without a name show only among the open descriptors, which are too slow to list at every check.
_UNNAMED_FILES_SECONDS = 0.25


class Meter:
    def __init__(self, scratch: Path, limits: Limits, given_fds: Iterable[int]) -> None:
        self._scratch = os.path.realpath(scratch)
        self._memory_cap = limits.memory_mb * MB
        self._scratch_cap = limits.scratch_mb * MB
        self._given_files = {(found.st_dev, found.st_ino) for found in map(os.fstat, given_fds)}
        self._next_listing = time.monotonic() + _UNNAMED_FILES_SECONDS

    def exceeded(self, members: Sequence[int]) -> Literal["memory", "scratch"] | None:
        in_memory, in_scratch = 0, 0
        if (now := time.monotonic()) >= self._next_listing:
            self._next_listing = now + _UNNAMED_FILES_SECONDS
            in_memory, in_scratch = self._unnamed_files(members)
        if self._memory_cap and _hold_more_than(members, self._memory_cap - in_memory):
            return "memory"
        if self._scratch_cap and _holds_at_least(self._scratch, self._scratch_cap - in_scratch):
            return "scratch"
        return None

    def _unnamed_files(self, members: Sequence[int]) -> tuple[int, int]:
        """Bytes in the target's own memory files, and in scratch files that are deleted but still open."""
        in_memory, in_scratch = 0, 0
        seen = set(self._given_files)
        for link in (f"/proc/{pid}/fd/{fd}" for pid in members for fd in _list_proc(pid, "fd")):
            with contextlib.suppress(OSError):
                found = os.stat(link)
                if found.st_nlink or not stat.S_ISREG(found.st_mode) or (found.st_dev, found.st_ino) in seen:
                    continue
                seen.add((found.st_dev, found.st_ino))
                name = os.readlink(link)
                if name.startswith("/memfd:"):
                    in_memory += found.st_blocks * 512
                elif name.startswith(f"{self._scratch}/"):
                    in_scratch += found.st_blocks * 512
        return in_memory, in_scratch


def _hold_more_than(members: Sequence[int], limit: int) -> bool:
    # The cheap sum counts a page shared after fork once for each process, so it can only acquit.
    return sum(map(_resident_bytes, members)) > limit and sum(map(_proportional_bytes, members)) > limit


def _resident_bytes(pid: int) -> int:
    fields = _read_about_memory(pid, "statm").split()
    return int(fields[1]) * _PAGE if fields else 0


def _proportional_bytes(pid: int) -> int:
    """Resident memory, with each shared page divided among its users. It walks the page tables: slow."""
    own = status(pid)
    if own is None or _read_about_memory(pid, "statm") == _read_about_memory(own.parent, "statm"):
        return 0  # after vfork, and in a leak checker's tracer, both have the very same address space
    after_label = _read_about_memory(pid, "smaps_rollup").partition(b"\nPss:")[2]
    return int(after_label.split()[0]) * 1024 if after_label else _resident_bytes(pid)


def _read_about_memory(pid: int, name: str) -> bytes:
    """Once a process's first thread has left, only its other threads show its memory."""
    text = read_proc(pid, name)
    if not text or text.startswith(b"0 "):
        return next((read_proc(int(task), name) for task in _list_proc(pid, "task") if int(task) != pid), b"")
    return text


def _list_proc(pid: int, name: str) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/{name}")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def _holds_at_least(folder: str, limit: int) -> bool:
    """Whether the files beneath `folder`, which may be changing, take `limit` bytes or more."""
    used = 0
    pending = [folder]
    while pending and used < limit:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    used += max(entry.stat(follow_symlinks=False).st_blocks * 512, _MIN_ENTRY_BYTES)
                    if used >= limit:
                        break
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return True  # nested too deep to measure
    return used >= limit
