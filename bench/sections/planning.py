"""How long it takes to map a binary and plan its copies, the first time and from the cache."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.markdown import table
from bench.settings import Settings
from winze.binary.elf import Elf

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
BINARIES = [
    *(LIBRARIES / name for name in ("libjpeg.so.62", "libxml2.so.2")),
    *(Path("/usr/bin", name) for name in ("python3.11", "rg", "cmake")),
    LIBRARIES / "libLLVM-14.so.1",
]
HEADING = ["binary", "code, MB", "cold, s", "s per MB", "peak memory, MB", "cached, s"]

_PLAN = """
import pathlib, resource, sys, time
from winze.probes.choice import Choice
from winze.probes.plan import plan, plan_name
path, started = pathlib.Path(sys.argv[1]), time.monotonic()
plan(path, plan_name(path, Choice()), Choice())
print(time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""


def measure(settings: Settings) -> str:
    return (
        "Cold: from an empty cache to the code map and both copies for fuzzing, with the import of the "
        "libraries that make them. Cached: hashing the file and loading its plan, in a new process.\n\n"
        + table(HEADING, map(row, BINARIES))
    )


def row(path: Path) -> list[str]:
    megabytes = sum(end - start for start, end in Elf(path).code_ranges) / 1e6
    with TemporaryDirectory() as cache:
        (cold, memory), (cached, _) = plan(path, cache), plan(path, cache)
    return [
        path.name,
        f"{megabytes:.1f}",
        f"{cold:.2f}",
        f"{cold / megabytes:.2f}",
        f"{memory:,.0f}",
        f"{cached:.3f}",
    ]


def plan(path: Path, cache: str) -> list[float]:
    said = subprocess.check_output(
        [sys.executable, "-c", _PLAN, path], env=os.environ | {"XDG_CACHE_HOME": cache}
    )
    return [float(word) for word in said.split()]
