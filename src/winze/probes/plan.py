"""A plan: one module's rewritten code, as the runtime loads it, and what Python knows of its probes."""

import hashlib
import mmap
import os
import pickle
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import numpy as np

from winze import cache
from winze.binary.codemap import CodeMap
from winze.binary.instructions import Mask
from winze.probes.choice import Choice, names_module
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
    has_image: bool = False
    counters: int = 0
    edges: int = 0
    sites: np.ndarray = field(default_factory=lambda: np.zeros(0, SITE))
    site_of_counter: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    site_offsets: dict[Probes, np.ndarray] = field(default_factory=dict)  # in each image's code
    strings: tuple[bytes, ...] = ()
    # Addresses of the harness and sanitizer functions that it defines.
    entry_points: dict[str, int] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)  # the functions that could not be moved
    matched: frozenset[str] = frozenset()  # patterns of the user's choice
    opens_libraries: bool = False


@dataclass(frozen=True)
class Plan:
    folder: Path
    facts: Facts

    def image(self, probes: Probes) -> Path:
        return self.folder / probes.value

    def forcing(self, probes: Probes, site: int) -> tuple[int, int, bytes] | None:
        """A `struct forcing` that makes a compare find its operands equal, if its instruction allows."""
        from winze.binary.x86_64 import probe_code  # its library is slow to import

        offset = int(self.facts.site_offsets[probes][site])
        with self.image(probes).open("rb") as image:
            code = probe_code.always_equal(os.pread(image.fileno(), 16, mmap.PAGESIZE + offset))
        return (offset, len(code), code) if code else None


def plan_name(path: Path, choice: Choice) -> str:
    variant = "system" if is_system_library(path) else "probed"
    if choice.patterns and variant == "probed":
        from winze.binary.source import debug_file  # its library is slow to import

        circumstances = (choice, [names_module(each, path) for each in choice.patterns], debug_file(path))
        variant = _digest(repr(circumstances).encode())
    return f"{cache.content_key(path)}-{variant}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def plan(path: Path, name: str, choice: Choice) -> Plan:
    """The plan that `plan_name` named, made now if it is not in the cache."""

    def fill(folder: Path) -> None:
        from winze.probes.rewrite import rewrite  # its libraries are slow to import

        facts, images = rewrite(path, name, choice)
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

    folder = cache.entry(f"{cache.content_key(path)}-trace-{_digest(wanted.tobytes())}", fill)
    return folder / "trace", pickle.loads((folder / "visits.pickle").read_bytes())
