"""Finding and killing the processes of one target.

Not every kernel lists a process's children, so a search goes through all of /proc. That is cheap because
a confined target cannot leave its process group, and asking for a group takes one system call.
"""

import contextlib
import os
import signal
import time
from collections.abc import Collection
from typing import NamedTuple

# A killed process can be stuck in the kernel, on a dead network mount for instance.
_PATIENCE_SECONDS = 5.0


class Status(NamedTuple):
    state: bytes
    parent: int
    threads: int
    started: int

    @property
    def ended(self) -> bool:
        # A process shows as a zombie as soon as its first thread has left.
        return self.state in b"ZX" and self.threads <= 1


def read_proc(task: int, name: str) -> bytes:
    """A short file of /proc, or nothing if the task has gone or hides it."""
    try:
        fd = os.open(f"/proc/{task}/{name}", os.O_RDONLY)
        try:
            return os.read(fd, 4096)
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def status(task: int) -> Status | None:
    fields = read_proc(task, "stat").rpartition(b")")[2].split()
    return Status(fields[0], int(fields[1]), int(fields[17]), int(fields[19])) if fields else None


def group_of(task: int) -> int | None:
    try:
        return os.getpgid(task)
    except (ProcessLookupError, PermissionError):
        return None


def send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


class Family:
    """The process group of `leader`, which must stay unreaped so that its id is not given out again."""

    def __init__(self, leader: int) -> None:
        self.leader = leader
        self.members = [leader]

    def search(self) -> list[int]:
        self.members = [pid for pid in _all_processes() if group_of(pid) == self.leader]
        return self.members

    def kill_descendants(self, keep: Collection[int]) -> None:
        """Return once they have ended. No fork may be granted meanwhile."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # One search can miss both a parent that is just leaving and the child it is just making.
        empty_searches = 0
        while empty_searches < 2 and time.monotonic() < deadline:
            victims = self._living_descendants(keep)
            for pid in victims:
                send(pid, signal.SIGKILL)
            if victims:
                time.sleep(0.0001)
            empty_searches = 0 if victims else empty_searches + 1

    def kill_all(self) -> None:
        send(-self.leader, signal.SIGKILL)
        self.kill_descendants(())

    def _living_descendants(self, keep: Collection[int]) -> list[int]:
        others = (pid for pid in self.search() if pid != self.leader and pid not in keep)
        return [pid for pid in others if (found := status(pid)) and not found.ended]


class UnconfinedFamily(Family):
    """Its processes can leave the group, so descent counts too. The leader adopts orphans."""

    def __init__(self, leader: int) -> None:
        super().__init__(leader)
        self.births = 0
        self._started: dict[int, int] = {}
        self._strangers: set[int] = set()

    def search(self) -> list[int]:
        everyone = _all_processes()
        self._strangers.intersection_update(everyone)
        grouped = {pid for pid in everyone if group_of(pid) == self.leader}
        candidates = {
            pid: found for pid in grouped.union(set(everyone) - self._strangers) if (found := status(pid))
        }
        ours = {
            pid
            for pid, found in candidates.items()
            if pid in grouped or self._started.get(pid) == found.started
        }
        while children := {pid for pid, found in candidates.items() if found.parent in ours} - ours:
            ours |= children
        # One whose parent vanished during the search is looked at again, once it has been adopted.
        settled = self._strangers | candidates.keys() | {0}
        self._strangers |= {pid for pid in candidates.keys() - ours if candidates[pid].parent in settled}
        self.births += len(ours - self._started.keys() - {self.leader})
        self._started = {pid: candidates[pid].started for pid in ours}
        self.members = sorted(ours, key=lambda pid: (pid != self.leader, self._started[pid], pid))
        return self.members

    def kill_youngest(self, *, spare: int) -> None:
        for pid in self.members[spare:]:
            send(pid, signal.SIGKILL)

    def kill_descendants(self, keep: Collection[int]) -> None:
        # Stopping the group, which is atomic, takes the place of withholding forks.
        send(-self.leader, signal.SIGSTOP)
        super().kill_descendants(keep)
        send(-self.leader, signal.SIGCONT)

    def kill_all(self) -> None:
        # The leader goes last: it is the link to those that left the group.
        send(-self.leader, signal.SIGSTOP)
        super().kill_descendants(())
        send(-self.leader, signal.SIGKILL)
