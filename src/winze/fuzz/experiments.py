"""Runs with compares on: an input's own, and those of small changes to it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winze.fuzz.batches import Batches, Origin
from winze.fuzz.edits import EDIT, apply_edits
from winze.fuzz.influence import INFLUENCE, find_influences, link_records
from winze.run.runner import COMPARE, FORK_WORK
from winze.run.server import Role

_MAX_INFLUENCES = 1 << 15
_FILLER = ord("A")
_SPARE_FUEL = 64


class Log(NamedTuple):
    """An input's compares, as the kernels that match other runs to them take it."""

    records: np.ndarray
    texts: np.ndarray
    next_of_site: np.ndarray
    cursors: np.ndarray
    sites: np.ndarray


class Experiments:
    def __init__(self, batches: Batches) -> None:
        self._batches, self._memory = batches, batches.runner.memory
        self._sites = batches.runner.modules.sites
        self._cursors, self._linked = np.full(len(self._sites), -1, np.int32), np.zeros(0, np.uint32)
        self._influences = np.zeros(_MAX_INFLUENCES, INFLUENCE)
        self._fuel_used = 0

    def log(self, data: bytes, origin: Origin) -> Log:
        """Only the latest log can be matched with other runs."""
        memory = self._memory
        self._batches.run_all(COMPARE, memory.load([data]), origin)
        self._fuel_used = int(memory.runs[0]["fuel_used"])
        records, texts = memory.first_compares(self._sites)
        log = Log(records, texts, np.zeros(len(records), np.int32), self._cursors, self._sites)
        self._cursors[self._linked], self._linked = -1, records["site"]
        link_records(records, self._cursors, log.next_of_site)
        return log

    def run_edits(
        self,
        role: Role,
        content: np.ndarray,
        rows: np.ndarray,
        texts: np.ndarray,
        origin: Origin,
        asks: int = 0,
    ) -> Iterator[tuple[slice, slice]]:
        """Yield each stretch as its edits and its runs."""
        done = 0
        while done < len(rows):
            count = apply_edits(content, rows[done:], texts[done:], self._memory.runs, self._memory.inputs)
            for first, stop in self._batches.run(role, count, origin, asks):
                yield slice(done + first, done + stop), slice(first, stop)
            done += count

    def nudge(
        self, content: np.ndarray, places: np.ndarray, bit: int, log: Log, origin: Origin
    ) -> np.ndarray:
        """Flip a bit at each place, and add a byte at the end. Return what that does to the compares."""
        memory, filled = self._memory, 0
        if self._batches.runner.cut_work < FORK_WORK:  # what lies beyond the logged run is of no use
            origin = origin._replace(fuel=min(2 * self._fuel_used + _SPARE_FUEL, origin.fuel))
        nudged = content[places] ^ np.uint8(1 << bit)
        nudged[nudged == 0] = (3 << bit) % 255  # zero so often means "stop" that the rest would not be seen
        steps = np.append(nudged - content[places].astype(int), 1)
        nudges = np.stack([np.append(places, len(content)), steps, np.append(content[places], -1)], axis=1)
        rows = np.zeros(len(nudges), EDIT)
        rows["at"], rows["replaced"], rows["length"] = nudges[:, 0], 1, 1
        texts = np.append(nudged, np.uint8(_FILLER)).reshape(-1, 1)
        for edits, runs in self.run_edits(COMPARE, content, rows, texts, origin):
            reports = (memory.runs[runs], memory.compares, memory.texts)
            filled += find_influences(*log, nudges[edits], *reports, self._influences[filled:])
        return self._influences[:filled]
