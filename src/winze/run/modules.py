"""The modules of a running target, with their plans and one numbering of all their probes."""

import bisect
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from winze import cache
from winze.errors import MachineError, TargetError, UsageError
from winze.probes.choice import Choice, names_module
from winze.probes.plan import Facts, Plan, Probes, plan, plan_name
from winze.probes.selection import is_sanitizer_library, is_system_library
from winze.run.machine import usable_cores
from winze.run.protocol import CONSTANTS, FIRST_COUNTER, MAX_FORCED, STRUCTS, pack

_HARNESS, _INITIALIZE = "LLVMFuzzerTestOneInput", "LLVMFuzzerInitialize"
_MUTATORS = {
    "mutator": "LLVMFuzzerCustomMutator",
    "crosser": "LLVMFuzzerCustomCrossOver",
    "engine": "LLVMFuzzerMutate",
}
_MAX_NAMED = 4
DIE_WITH_PARENT = "import ctypes; ctypes.CDLL(None).prctl(1, 9); "  # PR_SET_PDEATHSIG, SIGKILL
MAX_PATHS_BYTES = CONSTANTS["MAX_MODULES"] * CONSTANTS["PATH_BYTES"]


def module_paths(message: bytes, program: Path) -> list[Path]:
    """Read the runtime's list of modules, in which the program has no name."""
    return [Path(os.fsdecode(name)) if name else program for name in message.split(b"\0")[:-1]]


class Modules:
    def __init__(
        self, paths: Sequence[Path], announce: Callable[[str], None], choice: Choice, libraries: Sequence[str]
    ) -> None:
        self.paths, self.choice = list(paths), choice
        for library in libraries:
            if not any(names_module(library, path) for path in paths):
                raise TargetError(
                    f"{paths[0].name} could not load the library {library}.\n"
                    "Give --lib its path, after a --lib for any library whose symbols it needs."
                )
        names = {path: plan_name(path, choice) for path in paths if not is_sanitizer_library(path)}
        missing = {path: name for path, name in names.items() if not cache.entry_path(name).exists()}
        _plan_in_other_processes(missing, choice, announce)
        self.plans = [
            plan(path, names[path], choice) if path in names else _unplanned(path) for path in paths
        ]
        facts = [each.facts for each in self.plans]
        *self.first_counters, self.counters = np.cumsum(
            [FIRST_COUNTER, *(f.counters for f in facts)]
        ).tolist()
        *self.first_sites, sites = np.cumsum([0, *(len(f.sites) for f in facts)]).tolist()
        self.edges = sum(f.edges for f in facts)
        entry_points = {name for f in facts for name in f.entry_points}
        self.has_harness = _HARNESS in entry_points
        self.has_mutator = bool(entry_points & {_MUTATORS["mutator"], _MUTATORS["crosser"]})
        self.has_sanitizer = bool(entry_points - {_HARNESS, _INITIALIZE, *_MUTATORS.values()}) or any(
            is_sanitizer_library(path) and "ubsan" not in path.name
            for path in paths  # UBSan keeps no state
        )
        self.opens_libraries = any(f.opens_libraries for f in facts)
        if self.counters > CONSTANTS["MAX_COUNTERS"] or sites > CONSTANTS["MAX_SITES"]:
            raise TargetError(
                f"{paths[0]} and its libraries have {self.edges:,} edges and {sites:,} compares, more than "
                f"the {CONSTANTS['MAX_COUNTERS']:,} and {CONSTANTS['MAX_SITES']:,} that winze can watch.\n"
                "Fuzz a harness that links only the part under test."
            )

    def check_choice(self) -> None:
        for pattern in self.choice.patterns:
            if not any(pattern in each.facts.matched for each in self.plans):
                from winze.binary.functions import Functions, suggestion  # slow to import

                own = [path for path in self.paths if not is_system_library(path)]
                raise UsageError(
                    f"No library, source file or function matches {pattern}. "
                    f"The code with probes is in {', '.join(path.name for path in own)}.\n"
                    + suggestion(map(Functions, own), pattern)
                )
        if self.choice.patterns and not self.edges:
            raise UsageError("--only and --ignore leave no code to put probes in.\nChoose more.")

    def describe_unprobed(self) -> list[str]:
        """A line for each module with functions that could not be rewritten."""
        lines = []
        for path, each in zip(self.paths, self.plans, strict=True):
            if left := each.facts.left:
                more = f" and {len(left) - _MAX_NAMED:,} more" if len(left) > _MAX_NAMED else ""
                lines.append(
                    f"{path.name}: no probes in {', '.join(left[:_MAX_NAMED])}{more}, which cannot be "
                    "rewritten safely. The report of `winze trace` gives the reasons."
                )
        return lines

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

    def forcings(self, probes: Probes, sites: Sequence[int]) -> np.ndarray | None:
        """For each module, what makes these compares pass. None if one of them cannot be made to."""
        table = np.zeros((len(self.plans), MAX_FORCED), STRUCTS["forcing"])
        for slot, site in enumerate(sites):
            module = bisect.bisect_right(self.first_sites, site) - 1
            if not (forcing := self.plans[module].forcing(probes, site - self.first_sites[module])):
                return None
            table[module, slot] = forcing
        return table

    def placements(self, probes: Probes | None, forced: Sequence[int] = ()) -> list[bytes]:
        """What the runtime needs to know of each module."""
        forcings = self.forcings(probes or Probes.COUNTERS, forced)
        assert forcings is not None
        return [
            pack(
                "placement",
                first_counter=first_counter,
                first_site=first_site,
                forced=forcing,
                harness=each.facts.entry_points.get(_HARNESS, 0),
                initialize=each.facts.entry_points.get(_INITIALIZE, 0),
                **{field: each.facts.entry_points.get(name, 0) for field, name in _MUTATORS.items()},
                plan=os.fsencode(each.image(probes)) if probes and each.facts.has_image else b"",
            )
            for each, first_counter, first_site, forcing in zip(
                self.plans, self.first_counters, self.first_sites, forcings, strict=True
            )
        ]


def _unplanned(path: Path) -> Plan:
    return Plan(path.parent, Facts(path.name))


def _plan_in_other_processes(paths: dict[Path, str], choice: Choice, announce: Callable[[str], None]) -> None:
    if paths:
        announce(f"Mapping {', '.join(path.name for path in paths)} (first time only)")
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda path: fill_cache_apart(path, plan, path, paths[path], choice), paths))


def fill_cache_apart(binary: Path, function: Callable[..., object], *arguments: object) -> None:
    """Analysis takes far more memory than fuzzing, and Python would never give it back.

    If it fails, calling the function again in this process gives the error.
    """
    code = "import pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); function(*arguments)"
    code = DIE_WITH_PARENT + code
    call = pickle.dumps((function, arguments))
    if subprocess.run([sys.executable, "-P", "-c", code], input=call, capture_output=True).returncode < 0:
        raise MachineError(
            f"Mapping {binary} was killed, most likely for lack of memory.\nFree some and try again."
        )
