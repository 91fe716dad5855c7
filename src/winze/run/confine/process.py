"""A running target with all that it starts."""

import os
import select
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from winze.run.confine import landlock
from winze.run.confine.family import Family, UnconfinedFamily, proportional_bytes, resident_bytes
from winze.run.confine.launch import Confinement, Launch
from winze.run.confine.limits import MB, Limits
from winze.run.confine.scratch import holds_at_least
from winze.run.confine.supervisor import Supervisor
from winze.run.confine.syscalls import compile_filter


class ConfinedProcess:
    """The target's forks, new threads and signals are granted only during `wait_readable`."""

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
        confinement = None
        if limits.confined:
            abi = landlock.kernel_abi()
            call_filter = compile_filter()
            ruleset = landlock.make_ruleset((scratch, *limits.allow_write), min(abi, landlock_abi or abi))
            confinement = Confinement(ruleset, call_filter)
        try:
            self.pid, listener = Launch(
                executable, argv, env, fds, limits.scratch_mb * MB, confinement
            ).start()
        finally:
            if confinement:
                os.close(confinement.ruleset)

        self._scratch = scratch
        self._limits = limits
        self._status: int | None = None
        self._poll = select.poll()
        self._polled_fd: int | None = None
        self._supervisor: Supervisor | None = None
        self._family: Family
        if confinement and listener is not None:
            self._family = Family(self.pid)
            self._supervisor = Supervisor(listener, call_filter.supervised, self._family, limits.processes)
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
            self._family.kill_youngest(spare=self._limits.processes)
        cap = self._limits.memory_mb * MB
        # The cheap sum counts a page shared after fork once for each process, so it can only acquit.
        if cap and sum(map(resident_bytes, members)) > cap and sum(map(proportional_bytes, members)) > cap:
            return "memory"
        if self._limits.scratch_mb and holds_at_least(self._scratch, self._limits.scratch_mb * MB):
            return "scratch"
        return None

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
