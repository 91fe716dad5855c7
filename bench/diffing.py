"""Run `winze diff` on one core, for the sections that measure it."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

from bench.campaign import FUZZING_CORE
from bench.errors import BenchError
from bench.fuzzers import WINZE_COMMAND


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    log: str


class Search(NamedTuple):
    cohorts_per_second: float
    in_decoders: str  # their share of the time
    groups: list[dict[str, Any]]

    @property
    def disagreements(self) -> int:
        return sum(group["count"] for group in self.groups)


def on_one_core(*command: object) -> Finished:
    started = time.monotonic()
    words = ["taskset", "-c", str(FUZZING_CORE), *map(str, command)]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        log = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchError(f"{' '.join(words)} failed:\n{log}")
    return Finished(time.monotonic() - started, usage.ru_maxrss / 1024, log)


def diff(*words: object) -> Finished:
    return on_one_core(WINZE_COMMAND, "diff", *words)


def groups_in(source: Path) -> list[dict[str, Any]]:
    return json.loads(subprocess.check_output([WINZE_COMMAND, "diff", "groups", source, "--json"]))


def search(command: str, folder: Path, *words: object) -> Search:
    log = diff(command, "-o", folder, "-j", 1, "-s", 1, *words).log
    rate, share = re.findall(r"\(([\d,]+)/s(?:, (\d+%))?", log)[-1]
    return Search(float(rate.replace(",", "")), share, groups_in(folder))
