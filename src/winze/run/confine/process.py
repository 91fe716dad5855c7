"""A running target with all that it starts."""

import os
import select
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from winze.run.confine import landlock
from winze.run.confine.attributes import AttributeChanger
from winze.run.confine.family import Family, UnconfinedFamily
from winze.run.confine.launch import Confinement, Launch
from winze.run.confine.limits import MB, Limits
from winze.run.confine.supervisor import Supervisor
from winze.run.confine.syscalls import compile_filter
from winze.run.confine.usage import Meter


class ConfinedProcess:
    """The target's forks, new threads, signals and chmods are answered only during `wait_readable`."""

    def __init__(
        self,
        executable: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        fds: Mapping[int, int],
        scratch: Path,
        limits: Limits,
        *,
        landlock_abi: int | None = None,
    ) -> None:
        """`fds` maps the target's descriptors to ours. `landlock_abi` hides a newer kernel's features."""
        writable = (scratch, *limits.allow_write)
        max_file_bytes = limits.scratch_mb * MB
        confinement = None
        if limits.confined:
            abi = landlock.kernel_abi()
            call_filter = compile_filter(limits.segments)
            ruleset = landlock.make_ruleset(writable, min(abi, landlock_abi or abi))
            confinement = Confinement(ruleset, call_filter)
        try:
            self.pid, listener = Launch(executable, argv, env, fds, max_file_bytes, confinement).start()
        finally:
            if confinement:
                os.close(confinement.ruleset)

        self._meter = Meter(scratch, limits, fds.values())
        self._max_processes = limits.processes
        self._status: int | None = None
        self._poll = select.poll()
        self._polled_fd: int | None = None
        self._supervisor: Supervisor | None = None
        self._family: Family
        if confinement and listener is not None:
            self._family = Family(self.pid)
            changer = AttributeChanger(writable, max_file_bytes)
            self._supervisor = Supervisor(
                listener, call_filter.supervised, self._family, limits.processes, changer
            )
            self._poll.register(listener, select.POLLIN)
        else:
            self._family = UnconfinedFamily(self.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def forks_by_children(self) -> int:
        """Rises whenever leftovers may exist. Unconfined, that is each new process that `exceeded` sees."""
        if isinstance(self._family, UnconfinedFamily):
            return self._family.births
        return self._supervisor.forks_by_children if self._supervisor else 0

    def wait_readable(self, fd: int, timeout: float) -> bool:
        """True once `fd` is readable or hung up, False after `timeout` seconds."""
        if fd != self._polled_fd:
            if self._polled_fd is not None:
                self._poll.unregister(self._polled_fd)
            self._poll.register(fd, select.POLLIN)
            self._polled_fd = fd
        deadline = time.monotonic() + timeout
        while ready := self._poll.poll(max(timeout, 0) * 1000):
            for ready_fd, events in ready:
                if ready_fd == fd:
                    return True
                if events & select.POLLIN and self._supervisor:
                    self._supervisor.answer()
                elif events & select.POLLHUP:  # no process is left to ask
                    self._poll.unregister(ready_fd)
            if timeout <= 0:
                break
            timeout = deadline - time.monotonic()
        return False

    def exceeded(self) -> Literal["memory", "scratch"] | None:
        members = self._supervisor.members() if self._supervisor else self._family.search()
        if isinstance(self._family, UnconfinedFamily):
            self._family.kill_youngest(spare=self._max_processes)
        return self._meter.exceeded(members)

    def members(self) -> list[int]:
        return self._family.search()

    def kill_descendants(self, keep: Collection[int] = ()) -> None:
        """Kill every process but the first and those in `keep`, and wait until they have ended."""
        if self._status is None:
            self._family.kill_descendants(keep)

    def close(self) -> int:
        """Kill everything and return the first process's wait status."""
        if self._status is None:
            self._family.kill_all()
            self._status = os.waitpid(self.pid, 0)[1]
            if self._supervisor:
                os.close(self._supervisor.listener)
        return self._status
