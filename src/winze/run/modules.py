"""The modules of a running target, with their plans and one numbering of all their probes."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from winze import cache
from winze.errors import MachineError, TargetError
from winze.probes.plan import Probes, plan, plan_name
from winze.run.machine import usable_cores
from winze.run.protocol import CONSTANTS, FIRST_COUNTER, pack

_HARNESS, _INITIALIZE = "LLVMFuzzerTestOneInput", "LLVMFuzzerInitialize"
MAX_PATHS_BYTES = CONSTANTS["MAX_MODULES"] * CONSTANTS["PATH_BYTES"]


def module_paths(message: bytes, program: Path) -> list[Path]:
    """Read the runtime's list of modules, in which the program has no name."""
    return [Path(os.fsdecode(name)) if name else program for name in message.split(b"\0")[:-1]]


class Modules:
    def __init__(self, paths: Sequence[Path], announce: Callable[[str], None]) -> None:
        self.paths = list(paths)
        names = [plan_name(path) for path in paths]
        _plan_in_other_processes(
            [p for p, n in zip(paths, names, strict=True) if not cache.entry_path(n).exists()], announce
        )
        self.plans = [plan(path, name) for path, name in zip(paths, names, strict=True)]
        facts = [each.facts for each in self.plans]
        *self.first_counters, self.counters = np.cumsum(
            [FIRST_COUNTER, *(f.counters for f in facts)]
        ).tolist()
        *self.first_sites, sites = np.cumsum([0, *(len(f.sites) for f in facts)]).tolist()
        self.edges = sum(f.edges for f in facts)
        entry_points = {name for f in facts for name in f.entry_points}
        self.has_harness = _HARNESS in entry_points
        self.has_sanitizer = bool(entry_points - {_HARNESS, _INITIALIZE})
        if self.counters > CONSTANTS["MAX_COUNTERS"] or sites > CONSTANTS["MAX_SITES"]:
            raise TargetError(
                f"{paths[0]} and its libraries have {self.edges:,} edges and {sites:,} compares, more than "
                f"the {CONSTANTS['MAX_COUNTERS']:,} and {CONSTANTS['MAX_SITES']:,} that winze can watch.\n"
                "Fuzz a harness that links only the part under test."
            )

    @cached_property
    def sites(self) -> np.ndarray:
        return np.concatenate([each.facts.sites for each in self.plans])

    @cached_property
    def site_of_counter(self) -> np.ndarray:
        """The compare that decides each counter's edge, or -1."""
        own = (each.facts.site_of_counter for each in self.plans)
        shifted = (
            np.where(sites < 0, -1, sites + first) for sites, first in zip(own, self.first_sites, strict=True)
        )
        return np.concatenate([np.full(FIRST_COUNTER, -1), *shifted])

    def placements(self, probes: Probes | None) -> list[bytes]:
        """What the runtime needs to know of each module."""
        return [
            pack(
                "placement",
                first_counter=first_counter,
                first_site=first_site,
                harness=each.facts.entry_points.get(_HARNESS, 0),
                initialize=each.facts.entry_points.get(_INITIALIZE, 0),
                plan=os.fsencode(each.image(probes)) if probes and each.image(probes).stat().st_size else b"",
            )
            for each, first_counter, first_site in zip(
                self.plans, self.first_counters, self.first_sites, strict=True
            )
        ]


def _plan_in_other_processes(paths: list[Path], announce: Callable[[str], None]) -> None:
    """Planning takes far more memory than fuzzing, and Python would never give it back."""

    def fill_cache(path: Path) -> None:
        code = "import sys, pathlib, winze.probes.plan as p; f = pathlib.Path(sys.argv[1]); "
        code += "p.plan(f, p.plan_name(f))"
        # If it fails, planning again in this process gives the error.
        if subprocess.run([sys.executable, "-P", "-c", code, path], capture_output=True).returncode < 0:
            raise MachineError(
                f"Mapping {path} was killed, most likely for lack of memory.\nFree some and try again."
            )

    if paths:
        announce(f"Mapping {', '.join(path.name for path in paths)} (first time only)")
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(fill_cache, paths))
