"""Whether Debian's programs do the same with probes in them, and how much of them gets probes."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bench import probing, workloads
from bench.cache import progress
from bench.markdown import table
from bench.settings import Settings
from bench.workloads import Workload
from tests import callgrind, probed
from winze.binary.codemap import code_map
from winze.probes.selection import is_system_library, movable


class Verdict(NamedTuple):
    name: str
    kind: str
    differing: list[str]  # kinds of probe
    ran: int
    rewritten: int

    @property
    def share(self) -> float:
        return self.rewritten / self.ran


def measure(settings: Settings) -> str:
    return report([judge(workload) for workload in workloads.VARIED])


def judge(workload: Workload) -> Verdict:
    progress(f"Comparing {workload.name}")
    native = probing.native(workload)
    results = {kind: probing.with_probes(workload, kind) for kind in probed.KINDS}
    differing = [kind for kind, result in results.items() if result != native or not result.modules]
    return Verdict(workload.name, workload.kind, differing, *functions_that_ran(workload))


def report(verdicts: list[Verdict]) -> str:
    kinds = {kind: [each for each in verdicts if each.kind == kind] for _, kind, *_ in verdicts}
    heading = ["kind", "programs", "identical", "functions that ran", "95% or more rewritten", "lowest share"]
    faults = [
        f"\n\n{each.name} differs under {', '.join(each.differing)}." for each in verdicts if each.differing
    ]
    return (
        "Identical: the same exit status, standard output and standard error under counters, compares and "
        "trace as without. Callgrind says which functions ran, in the program and in every library but libc "
        "and its companions.\n\n"
        + table(heading, [summary(kind, group) for kind, group in (kinds | {"all": verdicts}).items()])
        + "".join(faults)
    )


def summary(kind: str, group: list[Verdict]) -> list[str]:
    lowest = min(group, key=lambda each: each.share)
    counts = (
        len(group),
        sum(not each.differing for each in group),
        sum(each.ran for each in group),
        sum(each.share >= 0.95 for each in group),
    )
    return [kind, *(f"{count:,}" for count in counts), f"{lowest.share:.1%} ({lowest.name})"]


def functions_that_ran(workload: Workload) -> tuple[int, int]:
    """How many, and how many of those are rewritten."""
    with TemporaryDirectory() as scratch:
        options = {"cwd": workloads.folder(), "env": probing.ENVIRONMENT, "stdin": subprocess.DEVNULL}
        counts = callgrind.instruction_counts(workload.words, Path(scratch, "profile"), **options)
    ran = rewritten = 0
    for path, addresses in counts.items():
        if path.is_file() and not is_system_library(path) and "valgrind" not in path.parts:
            found = code_map(path)
            rows = found.instructions.at(list(addresses))
            functions = found.functions_with(rows[rows >= 0]) & ~found.linker_stubs
            ran += int(functions.sum())
            rewritten += int(movable(found, functions).sum())
    return ran, rewritten
