"""Turn the probes' records into blocks and edges, with their names and lines."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from winze.binary.functions import Functions
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.names import demangled
from winze.binary.source import Line
from winze.probes.visits import Visits, Way
from winze.run.in_place import Ending
from winze.trace.listing import listing
from winze.trace.result import Block, Edge, Function, Place, Trace, Unwatched

_NEVER = np.iinfo(np.int64).max
_KINDS = [way.name.lower().replace("_", " ") for way in Way]


class Timeline(NamedTuple):
    """Samples of the probes' clock."""

    times: NDArray[np.float64]
    readings: Indexes


@dataclass(frozen=True)
class ModuleRecords:
    functions: Functions
    wanted: Mask
    visits: Visits
    records: np.ndarray  # of VISITS
    firsts: np.ndarray  # of FIRST_VISIT


def read_trace(command: list[str], ending: Ending, timeline: Timeline, modules: list[ModuleRecords]) -> Trace:
    trace = Trace(command, ending.status, ending.seconds, [], [])
    blocks: list[Block] = []
    columns = [np.zeros((5, 0), np.int64)]
    for module in modules:
        reader = _Reader(module)
        blocks += reader.blocks
        columns.append(reader.visit_columns())
        trace.functions += reader.functions()
        trace.unwatched += reader.unwatched()

    joined = np.concatenate(columns, axis=1)
    ran = np.flatnonzero(joined[0] > 0)
    counts, ranks, nanoseconds, stamps, order = joined[:, ran]
    first_seconds = (nanoseconds / 1e9 - ending.started).clip(0, ending.seconds)
    by_last = np.lexsort((order, stamps))
    # A last visit is known to lie before the next sample of the clock, and before every later visit.
    sampled = timeline.times[np.searchsorted(timeline.readings, stamps)] - ending.started
    last_seconds = np.where(counts == 1, first_seconds, sampled.clip(max=ending.seconds))
    last_seconds[by_last[::-1]] = np.minimum.accumulate(last_seconds[by_last[::-1]])
    figures = (
        counts,
        np.argsort(np.argsort(ranks, kind="stable")) + 1,
        np.argsort(by_last) + 1,
        first_seconds.round(9),
        np.maximum(last_seconds, first_seconds).round(9),
    )
    for index, *values in zip(ran.tolist(), *(each.tolist() for each in figures), strict=True):
        block = blocks[index]
        block.count, block.first, block.last, block.first_seconds, block.last_seconds = values
    return trace


class _Reader:
    def __init__(self, module: ModuleRecords) -> None:
        self._module, self._visits, self._functions = module, module.visits, module.functions
        self._map, self._name = module.functions.map, module.functions.path.name
        # The program could write here, and a process that it left behind still can.
        self._records, self._firsts = module.records.copy(), module.firsts.copy()
        self._counts = (self._records["count"] + 1).clip(min=0)
        self._owner_of = np.array(self._functions.owners)[self._map.function_of]
        rows = self._visits.blocks
        self._addresses = self._map.instructions.address[rows]
        self._owners: list[int] = self._owner_of[rows].tolist()
        self._names = {owner: self._functions.name(owner) for owner in set(self._owners)}
        self.blocks = [
            Block(
                self._name,
                self._names[owner],
                address,
                [Place(demangled(line.symbol), line.file, line.number) for line in lines],
            )
            for owner, address, lines in zip(
                self._owners, self._addresses.tolist(), self._lines(), strict=True
            )
        ]

    def _lines(self) -> list[list[Line]]:
        """For each block, those of its first instruction that has any. What a compiler makes up has none."""
        rows, source = self._visits.blocks, self._functions.source
        if not source.has_lines:
            return [[]] * len(rows)
        ends = np.minimum(np.append(rows[1:], _NEVER), self._map.function_ends[self._map.function_of[rows]])
        addresses = self._map.instructions.address.tolist()
        return [
            next(filter(None, map(source.lines, addresses[first:end])), [])
            for first, end in zip(rows.tolist(), ends.tolist(), strict=True)
        ]

    def visit_columns(self) -> Indexes:
        """For each block: its count, the rank and time of its first visit, its last stamp, its order."""
        visits, code = self._visits, self._map.instructions
        entries = visits.way == Way.ENTRY
        arrives = (visits.target >= 0) & code.mask(visits.blocks)[visits.target] & (self._counts > 0)
        probes = np.flatnonzero(arrives & (entries | ~code.mask(visits.target[entries])[visits.target]))
        blocks = np.searchsorted(visits.blocks, visits.target[probes])
        firsts = self._firsts[probes]
        nanoseconds = firsts["seconds"] * 1_000_000_000 + firsts["nanoseconds"]

        columns = np.repeat([[0], [_NEVER], [_NEVER], [0]], len(visits.blocks), axis=1)
        np.add.at(columns[0], blocks, self._counts[probes])
        # A program that is killed inside a probe leaves a count with no first visit.
        np.minimum.at(columns[1], blocks, np.where(firsts["rank"] > 0, firsts["rank"], _NEVER))
        np.minimum.at(columns[2], blocks, np.where(nanoseconds > 0, nanoseconds, _NEVER))
        np.maximum.at(columns[3], blocks, self._records["stamp"][probes])
        return np.vstack([columns, visits.order])

    def functions(self) -> list[Function]:
        blocks, edges = defaultdict(list), self._edges()
        for owner, block in zip(self._owners, self.blocks, strict=True):
            blocks[owner].append(block)
        return [
            Function(
                self._name,
                self._names[owner],
                self._functions.symbols(owner)[0],
                self._functions.addresses[owner],
                blocks[owner],
                edges[owner],
                partial(listing, self._functions, self._visits.blocks),
            )
            for owner in sorted(blocks)
        ]

    def unwatched(self) -> list[Unwatched]:
        return [
            Unwatched(self._name, self._functions.name(function), reason)
            for function, reason in sorted(self._map.unsafe.items())
            if self._module.wanted[function]
        ]

    def _edges(self) -> defaultdict[int, list[Edge]]:
        visits, code = self._visits, self._map.instructions
        sources = np.where(visits.way == Way.INDIRECT, self._indirect_sources()[visits.target], visits.source)
        # Code that follows a call is there by chance if that call never returns.
        shown = (visits.way != Way.ENTRY) & (visits.target >= 0)
        shown &= (self._counts > 0) | (visits.way != Way.NEXT) | ~self._follows_call_by_chance()
        probes = np.flatnonzero(shown)
        sources, targets = sources[probes], visits.target[probes]
        owners = self._owner_of[np.where(sources < 0, targets, sources)]
        starts = self._addresses[np.searchsorted(visits.blocks, sources, "right") - 1]
        columns = (
            *(owners, np.where(sources < 0, -1, starts), code.address[targets]),
            *(visits.way[probes], self._counts[probes], self._owner_of[targets]),
        )
        edges: defaultdict[int, list[Edge]] = defaultdict(list)
        for owner, source, target, way, count, reached in zip(*(c.tolist() for c in columns), strict=True):
            leaves_to = None if reached == owner else self._functions.name_at(target)
            edges[owner].append(Edge(None if source < 0 else source, target, _KINDS[way], count, leaves_to))
        return edges

    def _follows_call_by_chance(self) -> Mask:
        is_call = self._map.instructions.flows(Flow.CALL, Flow.INDIRECT_CALL)
        return np.asarray(is_call[self._visits.source] & self._map.jumped_to[self._visits.target])

    def _indirect_sources(self) -> Indexes:
        """By row: the only indirect jump that can lead there, or -1."""
        found, owner_of = self._map, self._owner_of
        jumps = np.flatnonzero(found.computed_jumps)
        only_jump = np.full(len(self._functions), -1)
        only_jump[owner_of[jumps]] = jumps
        only_jump[np.bincount(owner_of[jumps], minlength=len(only_jump)) > 1] = -1
        sources = np.full(len(owner_of), -1)
        sources[found.table_targets] = found.table_jumps
        sources[np.bincount(found.table_targets, minlength=len(sources)) > 1] = -1
        # Where the address of a table is loaded far from its jump, the pairing is a guess.
        guessed = found.functions_with(np.setdiff1d(jumps, found.table_jumps))[found.function_of]
        sources[guessed | (owner_of[sources] != owner_of)] = -1
        return np.where(only_jump[owner_of] >= 0, only_jump[owner_of], sources)
