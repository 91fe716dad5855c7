"""A campaign's distinct faults. They are stored, so that they can be followed from one build to the next."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from winze.errors import UsageError
from winze.files import whole_file
from winze.fuzz.triage.fault import Fault, Frame, family

FORMAT = 1
Status = Literal["failing", "stateful", "unrepeatable", "fixed"]
STATUSES: tuple[Status, ...] = ("failing", "stateful", "unrepeatable", "fixed")


@dataclass
class Entry:
    fault: Fault  # as the smallest input shows it, with the marks and ids of all
    status: Status
    program: str
    is_harness: bool
    sizes: dict[str, int]  # of its inputs, by their paths in the campaign
    id: str = ""

    @property
    def smallest(self) -> str:
        return min(self.sizes, key=self.sizes.__getitem__)

    @property
    def ids(self) -> set[str]:
        return {self.id} if "-" in self.id else {self.id, *self.fault.ids}


@dataclass
class Ledger:
    build: str = ""  # tells whether the entries were made with the programs as they are now
    entries: list[Entry] = field(default_factory=list)
    earlier: list[Entry] = field(default_factory=list)  # from other builds

    def start_again(self, build: str) -> None:
        self.build, self.earlier, self.entries = build, self.listing(), []

    def examined(self) -> set[str]:
        return {name for entry in self.entries for name in entry.sizes}

    def alike(self, fault: Fault, status: Status) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == status and entry.fault.is_like(fault)]

    def add(self, new: Entry) -> None:
        """It may join several entries into one, as a recursion through two cycles does."""
        alike = self.alike(new.fault, new.status)
        group = [*alike, new]
        best = min(group, key=lambda entry: entry.sizes[entry.smallest])
        marks = frozenset(mark for entry in group for mark in entry.fault.marks)
        ids = tuple(dict.fromkeys(each for entry in group for each in entry.fault.ids))
        sizes = {name: size for entry in group for name, size in entry.sizes.items()}
        fault = dataclasses.replace(best.fault, marks=marks, ids=ids)
        self.entries = [entry for entry in self.entries if all(entry is not each for each in alike)]
        self.entries.append(dataclasses.replace(best, fault=fault, sizes=sizes, id=group[0].id))

    def listing(self) -> list[Entry]:
        """Every fault under its id: those that fail now, and those that once did."""
        live = sorted((entry for entry in self.entries if entry.status != "unrepeatable"), key=_order)
        gone = [entry for entry in self.earlier if entry.status != "unrepeatable"]
        for entry in live:
            heir_of = next((old for old in gone if _continues(entry, old)), None)
            entry.id = heir_of.id if heir_of else entry.id
            gone = [old for old in gone if not _continues(entry, old)]
        explained = {name for old in gone for name in old.sizes}
        listed = [*live, *(dataclasses.replace(old, status="fixed") for old in gone)]
        for entry in self.entries:
            sizes = {name: size for name, size in entry.sizes.items() if name not in explained}
            if entry.status == "unrepeatable" and sizes:
                listed.append(dataclasses.replace(entry, sizes=sizes))
        _name_the_nameless(listed)
        return sorted(listed, key=lambda entry: STATUSES.index(entry.status))


def _continues(new: Entry, old: Entry) -> bool:
    """An edit may change the faulty line itself, and a rebuild moves all of a stripped program."""
    functions = {entry.fault.place and entry.fault.place.function for entry in (new, old)}
    is_similar = len(functions) == 1 and family(new.fault.kind) == family(old.fault.kind)
    shares_id = not set(new.fault.ids).isdisjoint(old.fault.ids)
    return (is_similar or shares_id) and not new.sizes.keys().isdisjoint(old.sizes)


def _order(entry: Entry) -> tuple[str, int, int]:
    place = entry.fault.place
    return (place.file or place.module, place.line or 0, place.address) if place else ("", 0, 0)


def _name_the_nameless(entries: Iterable[Entry]) -> None:
    taken: set[str] = set()
    for entry in sorted(entries, key=lambda entry: not entry.id):
        number = 1
        entry.id = entry.id or entry.fault.ids[0]
        while entry.id in taken:
            number += 1
            entry.id = f"{entry.fault.ids[0]}-{number}"
        taken.add(entry.id)


def read_ledger(path: Path) -> Ledger:
    """A damaged one costs only the history: the inputs are examined again."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise UsageError(f"A newer winze wrote {path}.\nUpgrade winze.")
        return Ledger(stored["build"], *([*map(_entry, stored[key])] for key in ("entries", "earlier")))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return Ledger()


def _entry(stored: dict[str, Any]) -> Entry:
    fault = stored["fault"]
    typed = {
        "stack": tuple(Frame(*frame) for frame in fault["stack"]),
        "place": fault["place"] and Frame(*fault["place"]),
        "marks": frozenset(fault["marks"]),
        "ids": tuple(fault["ids"]),
    }
    stored["fault"] = Fault(**fault | typed)
    return Entry(**stored)


def write_ledger(path: Path, ledger: Ledger) -> None:
    """In a folder that cannot be written to, the faults are still listed."""
    with contextlib.suppress(OSError), whole_file(path) as file:
        file.write(json.dumps({"format": FORMAT, **dataclasses.asdict(ledger)}, default=sorted).encode())
