"""How much of this machine winze may use, which in a container is less than it can see."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

_OWN_PROCESS = Path("/proc/self")


def usable_cores(process: Path = _OWN_PROCESS) -> int:
    """A fraction of a core is rounded down, since throttled workers see false time-outs."""
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups(process, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.floor(quota / period))
    return max(cores, 1)


def usable_memory_mb(process: Path = _OWN_PROCESS) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(process, "memory"):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits) >> 20


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those of the files that exist. "max" and -1, which mean no limit, are left out."""
    files = (group / name for name in names if os.access(group / name, os.R_OK))
    return [int(word) for file in files for word in file.read_text().split() if word.isdigit()]


def _control_groups(process: Path, controller: str) -> Iterator[Path]:
    """The folder of the process's group and of each visible group above it, in cgroup v1 and v2."""
    if not (process / "cgroup").exists():
        return
    own = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            own["cgroup2"] = Path(path)
        elif controller in controllers.split(","):
            own["cgroup"] = Path(path)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).split("\n")[:-1]:
        mount, _, filesystem = line.partition(" - ")
        kind, _, options = filesystem.split(" ")[:3]
        if kind not in own or (kind == "cgroup" and controller not in options.split(",")):
            continue
        root, mount_point = (Path(_unescape(field)) for field in mount.split(" ")[3:5])
        if own[kind].is_relative_to(root):
            inside = own[kind].relative_to(root)
            yield from (mount_point / group for group in (inside, *inside.parents))


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
