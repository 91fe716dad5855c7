"""The set model as a filter for a launcher to install: a container runtime, systemd, or one for BPF."""

import errno
import json
import textwrap
from collections.abc import Iterable

from winze.binary.x86_64.system import AUDIT_ARCH
from winze.guard import bpf, calls
from winze.guard.model import Model

# What each launcher calls between installing the filter and starting the program. Without
# no_new_privileges a container runtime installs it before it drops privileges, and runc is written in Go.
_LAUNCHERS = {
    "oci": """capget capset chdir close close_range epoll_ctl epoll_pwait execve exit_group faccessat2 fchown
        fcntl fstat fstatfs futex getcwd getdents64 getpid getppid gettid getuid madvise mmap nanosleep
        newfstatat openat prctl read rt_sigaction rt_sigprocmask rt_sigreturn sched_yield setgid setgroups
        setresgid setresuid setsid setuid tgkill write select pselect6""",
    "systemd": "execve exit_group write",
    "bpf": "execve",
}
_OCI_ACTIONS = {"enosys": "SCMP_ACT_ERRNO", "kill": "SCMP_ACT_KILL_PROCESS", "log": "SCMP_ACT_LOG"}
_BPF_ACTIONS = {"enosys": bpf.ERRNO | errno.ENOSYS, "kill": bpf.KILL, "log": bpf.LOG}


def needed(model: Model) -> set[str]:
    """A launcher's filter is in place before the loader runs."""
    return {*model.calls, *model.loading}


def exported(models: Iterable[Model], form: str, on_deny: str) -> tuple[bytes, int]:
    """The filter, and how many calls it allows."""
    machine, wanted = "", set(_LAUNCHERS[form].split())
    for model in models:
        machine, wanted = model.machine, wanted | needed(model)
    if form == "bpf":
        numbers = [number for name in wanted if (number := calls.number_of(name, machine)) is not None]
        return bpf.number_filter(AUDIT_ARCH, numbers, _BPF_ACTIONS[on_deny]), len(numbers)
    names = sorted(wanted.intersection(calls.names(machine).values()))
    text = _oci(names, machine, on_deny) if form == "oci" else _drop_in(names, on_deny)
    return text.encode(), len(names)


def _oci(names: list[str], machine: str, on_deny: str) -> str:
    profile = {
        "defaultAction": _OCI_ACTIONS[on_deny],
        **({"defaultErrnoRet": errno.ENOSYS} if on_deny == "enosys" else {}),
        "architectures": [f"SCMP_ARCH_{machine.upper()}"],
        "syscalls": [{"names": names, "action": "SCMP_ACT_ALLOW"}],
    }
    return json.dumps(profile, indent=2) + "\n"


def _drop_in(names: list[str], on_deny: str) -> str:
    """systemd merges lists, so each setting is first emptied."""
    setting = "SystemCallLog=~" if on_deny == "log" else "SystemCallFilter="
    lines = [
        "[Service]",
        "SystemCallFilter=",
        *(["SystemCallLog="] if on_deny == "log" else []),
        *(setting + part for part in textwrap.wrap(" ".join(names), 80)),
        f"SystemCallErrorNumber={'ENOSYS' if on_deny == 'enosys' else ''}",
        "SystemCallArchitectures=",
        "SystemCallArchitectures=native",
    ]
    return "\n".join(lines) + "\n"
