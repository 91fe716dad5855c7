"""A plan: one module's rewritten code, as the runtime loads it, and what Python knows of its probes."""

import hashlib
import pickle
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from winze import cache
from winze.binary.codemap import CodeMap
from winze.binary.instructions import Mask
from winze.probes.selection import is_system_library, movable
from winze.probes.visits import Visits, place_visits

# struct plan in run/runtime/protocol.h
PLAN_HEADER = np.dtype(
    [
        (name, "<u4")
        for name in (
            *("marks", "counters", "slots", "landings", "code", "code_size", "origins", "region_size"),
            *("original_start", "groups", "sites", "references", "patches", "landing_entries", "clock"),
        )
    ]
)
# struct slots: what the runtime fills in for the probes
SLOTS = np.dtype(
    [
        (name, "<u8")
        for name in ("region", "landings", "code_start", "first_site", "compare", "system_call", "cut")
    ]
)
SITE = np.dtype([("address", "<i8"), ("kind", "u1"), ("width", "u1"), ("ordered", "?")], align=True)
# The kind of a compare travels to the runtime above its site's number.
KIND_SHIFT = 28


class Probes(Enum):
    COUNTERS = "counters"
    COMPARES = "compares"  # and the same counters


@dataclass(frozen=True)
class Facts:
    key: str  # names the module by content
    counters: int
    edges: int
    sites: np.ndarray
    site_of_counter: np.ndarray
    entry_points: dict[str, int]  # addresses of the harness and sanitizer functions that it defines
    left: list[tuple[str, str]]  # name and reason for each function that could not be moved


@dataclass(frozen=True)
class Plan:
    folder: Path
    facts: Facts

    def image(self, probes: Probes) -> Path:
        return self.folder / probes.value


def plan_name(path: Path) -> str:
    return f"{cache.content_key(path)}-{'system' if is_system_library(path) else 'probed'}"


def plan(path: Path, name: str) -> Plan:
    """The plan that `plan_name` named, made now if it is not in the cache."""

    def fill(folder: Path) -> None:
        from winze.probes.rewrite import rewrite  # its libraries are slow to import

        facts, images = rewrite(path, name)
        for probes, image in images.items():
            (folder / probes.value).write_bytes(image)
        (folder / "facts.pickle").write_bytes(pickle.dumps(facts))

    folder = cache.entry(name, fill)
    return Plan(folder, pickle.loads((folder / "facts.pickle").read_bytes()))


def trace_plan(path: Path, found: CodeMap, wanted: Mask) -> tuple[Path, Visits]:
    """The image that traces these functions, and its probes."""

    def fill(folder: Path) -> None:
        from winze.probes.tracing import traced_image  # its libraries are slow to import

        watched = movable(found, wanted)
        visits = place_visits(found, watched)
        (folder / "trace").write_bytes(traced_image(found, watched, visits))
        (folder / "visits.pickle").write_bytes(pickle.dumps(visits))

    choice = hashlib.sha256(wanted.tobytes()).hexdigest()[:16]
    folder = cache.entry(f"{cache.content_key(path)}-trace-{choice}", fill)
    return folder / "trace", pickle.loads((folder / "visits.pickle").read_bytes())
