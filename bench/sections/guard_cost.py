"""What the guard costs: building, starting, and watching a program that makes many calls."""

import os
import random
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench.fuzzers import WINZE_COMMAND
from bench.markdown import ratio, table
from bench.settings import Settings
from winze.guard.calls import KINDS

FILES, FILE_BYTES = 20_000, 10_000
QUICK_REPEATS, SLOW_REPEATS = 15, 3
GUARD = (WINZE_COMMAND, "guard")
AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}  # or Python would compile winze at each start


def measure(settings: Settings) -> str:
    return f"{starting()}\n\n{watching()}"


def seconds(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> float:
    started, nothing = time.perf_counter(), subprocess.DEVNULL
    subprocess.run(
        command,
        env={**os.environ, **AS_INSTALLED, **(environment or {})},
        stdout=nothing,
        stderr=nothing,
        check=True,
    )
    return time.perf_counter() - started


def starting() -> str:
    with TemporaryDirectory() as folder:
        caches = [{"XDG_CACHE_HOME": f"{folder}/{each}"} for each in range(SLOW_REPEATS)]
        times = {
            "build all four for gzip, empty cache": [
                seconds([*GUARD, "build", "gzip"], each) for each in caches
            ]
        }
        for kind in KINDS:
            command = [*GUARD, "run", "--model", kind, "--", "gzip", "--version"]
            times[f"`gzip --version` under `{kind}`"] = [
                seconds(command, caches[0]) for _ in range(QUICK_REPEATS)
            ]
    return table(
        ["what", "median seconds"], ([title, f"{median(each):.3f}"] for title, each in times.items())
    )


def watching() -> str:
    with TemporaryDirectory(dir="/dev/shm") as name:
        folder, content = Path(name), random.Random(1).randbytes(FILE_BYTES)
        for part in ("empty", "full"):
            (folder / part).mkdir()
        for number in range(FILES):
            (folder / "full" / str(number)).write_bytes(content)
        return _against_native(folder)


def _against_native(folder: Path) -> str:
    with TemporaryDirectory() as programs:
        bare = Path(programs, "bare_filter")
        subprocess.run(
            ["cc", "-O2", Path(__file__).parents[1] / "harnesses/bare_filter.c", "-o", bare], check=True
        )
        seconds([*GUARD, "build", "tar"])
        stack = [*GUARD, "run", "--model", "stack"]
        ways = {
            "native": ([], QUICK_REPEATS),
            "a bare site-checking filter": ([bare], QUICK_REPEATS),
            "`set`": ([*GUARD, "run", "--"], QUICK_REPEATS),
            "`stack --watch sensitive`": ([*stack, "--watch", "sensitive", "--"], QUICK_REPEATS),
            "`stack --watch all`": ([*stack, "--watch", "all", "--"], SLOW_REPEATS),
            "`strace -f -o /dev/null`": (["strace", "-f", "-o", os.devnull], SLOW_REPEATS),
        }
        times = {title: {"full": list[float](), "empty": list[float]()} for title in ways}
        for turn in range(QUICK_REPEATS):  # in turns, so that a change of load falls on all alike
            for title, (prefix, repeats) in ways.items():
                for part in ("full", "empty") if turn < repeats else ():
                    times[title][part].append(
                        seconds([*prefix, "tar", "cf", "/dev/zero", "-C", folder, part])
                    )
    whole = {title: min(each["full"]) for title, each in times.items()}
    net = {title: whole[title] - min(each["empty"]) for title, each in times.items()}
    rows = (
        [
            title,
            f"{whole[title]:.3f}",
            ratio(whole[title] / whole["native"]),
            f"{net[title]:.3f}",
            ratio(net[title] / net["native"]),
        ]
        for title in ways
    )
    heading = [
        f"`tar` of {FILES:,} files",
        "least seconds",
        "against native",
        "start-up aside",
        "against native",
    ]
    return table(heading, rows)
