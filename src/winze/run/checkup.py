"""The checks behind `winze doctor`. Where it can, each one tries the real thing."""

import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from winze.errors import WinzeError
from winze.run.confine import ConfinedProcess, Limits, Scratch, landlock
from winze.run.confine.limits import MB
from winze.run.confine.scratch import scratch_home
from winze.run.machine import usable_cores, usable_memory_mb

_RUNTIME = Path(__file__).with_name("libwinze.so")
_TRIAL_SECONDS = 10


class Result(NamedTuple):
    verdict: Literal["ok", "limited", "broken"]
    text: str  # what was found; further lines say what to do


def examine_machine() -> dict[str, Result]:
    checks = {
        "processor": _processor,
        "C library": _c_library,
        "runtime": _runtime,
        "Landlock": _landlock,
        "confinement": _confinement,
        "compilers": _compilers,
        "cores": _cores,
        "memory": _memory,
        "scratch space": _scratch_space,
    }
    return {subject: _attempt(check) for subject, check in checks.items()}


def _attempt(check: Callable[[], Result]) -> Result:
    try:
        return check()
    except (WinzeError, OSError) as error:
        return Result("broken", str(error))


def _processor() -> Result:
    name = platform.machine()
    if name != "x86_64":
        return Result("broken", f"{name}\nwinze can put probes only into x86-64 code. Use such a machine.")
    return Result("ok", "x86-64")


def _c_library() -> Result:
    name, version = platform.libc_ver()
    if name != "glibc":
        return Result("broken", "not glibc\nUse a system or container built on glibc, such as Debian.")
    return Result("ok", f"glibc {version}")


def _runtime() -> Result:
    if not _RUNTIME.is_file():
        return Result("broken", f"{_RUNTIME} is missing\nInstall winze again, with a C compiler on the PATH.")
    if os.statvfs(_RUNTIME).f_flag & os.ST_NOEXEC:
        return Result("broken", f"{_RUNTIME} is on a noexec mount\nInstall winze somewhere else.")
    return Result("ok", str(_RUNTIME))


def _landlock() -> Result:
    return Result("ok", f"ABI {landlock.kernel_abi()} on Linux {platform.release()}")


def _confinement() -> Result:
    try:
        landlock.kernel_abi()
    except WinzeError:
        return Result("broken", "not tried, for want of Landlock")
    # The parentheses fork, which takes an answer from the supervisor.
    script = '(: >"$1/file"); (: >"$2/file"); kill -0 $PPID || : >"$1/refused"'
    reader, writer = os.pipe()
    with Scratch() as inside, Scratch() as outside, open(reader), open(os.devnull, "w") as nowhere:
        argv = ["sh", "-c", script, "sh", str(inside.path), str(outside.path)]
        with open(writer):
            process = ConfinedProcess(
                "/bin/sh", argv, {}, {1: writer, 2: nowhere.fileno()}, inside.path, Limits()
            )
        with process:
            process.wait_readable(reader, _TRIAL_SECONDS)
        held = sorted(os.listdir(inside.path)) == ["file", "refused"] and not os.listdir(outside.path)
    if not held:
        return Result(
            "broken",
            "a test program did not behave as a confined one must\n"
            "Where the target can do no harm, such as in a throwaway machine, pass --unconfined.",
        )
    return Result("ok", "seccomp and libseccomp work: a test program could not write or signal outside")


def _compilers() -> Result:
    found = [name for name in ("gcc", "g++", "clang", "clang++") if shutil.which(name)]
    if not found:
        return Result("limited", "none\nOnly winze-cc and winze-c++ need one. Install gcc and g++, or clang.")
    return Result("ok", ", ".join(found))


def _cores() -> Result:
    return Result("ok", f"{usable_cores()} usable of {os.cpu_count()}")


def _memory() -> Result:
    usable, cap = usable_memory_mb(), Limits().memory_mb
    if usable < cap * usable_cores():
        return Result(
            "limited",
            f"{usable} MB usable\n"
            f"Each core's target may take {cap} MB. Lower -m or -j so that all of them fit.",
        )
    return Result("ok", f"{usable} MB usable")


def _scratch_space() -> Result:
    home, cap = scratch_home(), Limits().scratch_mb
    free = shutil.disk_usage(home).free // MB
    if free < cap:
        return Result(
            "limited",
            f"{free} MB free in {home}\n"
            f"A target may write {cap} MB. Free some space, or give a container a larger --shm-size.",
        )
    return Result("ok", f"{free} MB free in {home}")
