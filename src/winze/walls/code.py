"""A target's code as the analysis of walls reads it: each module's names, lines, data and instructions."""

import bisect
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np

from winze import cache
from winze.binary.elf import Elf
from winze.binary.functions import Functions
from winze.binary.instructions import Flow, Indexes
from winze.binary.linkage import Linkage, linkage
from winze.binary.source import Line
from winze.binary.steps import FIXED, Relation, Step, Writes, writes
from winze.binary.x86_64 import steps
from winze.binary.x86_64.decode import table_entries
from winze.probes.graph import Graph
from winze.probes.program_graph import ProgramGraph
from winze.probes.selection import uses_sanitizer
from winze.run.hidden import probed_parts
from winze.run.modules import Modules
from winze.run.protocol import FIRST_COUNTER

_WIDEST_STORE, _ROWS_BACK = 32, 24
_TEXT = re.compile(rb"[\t\n -~]{1,200}(?=\0)")


class Module:
    """Rows and blocks are the module's own. Nodes and sites are numbered across the program."""

    def __init__(self, path: Path, graph: Graph, first_node: int, sites: np.ndarray, first_site: int) -> None:
        self.path, self.graph, self.first_node = path, graph, first_node
        self.first_block_node = first_node + graph.first_block
        self.functions = Functions(path)
        self.map, self.code = self.functions.map, self.functions.map.instructions
        self.blocks: list[int] = graph.blocks.tolist()
        self.block_ends: list[int] = [*self.blocks[1:], len(self.code)]
        self.site_at = {
            row: first_site + site for site, row in enumerate(self.code.at(sites["address"]).tolist())
        }
        self.setter_of = dict(zip(*(rows.tolist() for rows in self.map.conditions), strict=True))
        self._steps: dict[int, Step] = {}
        self._lines: dict[int, list[Line]] = {}

    @cached_property
    def key(self) -> str:
        return cache.content_key(self.path)

    @cached_property
    def elf(self) -> Elf:
        return Elf(self.path)

    @cached_property
    def linkage(self) -> Linkage:
        return linkage(self.path)

    @cached_property
    def unwindable(self) -> set[int]:
        return {start for start, _ in self.linkage.unwind_entries}

    @cached_property
    def writes(self) -> Writes:
        return writes(self.path, self.map)

    @cached_property
    def has_sanitizer(self) -> bool:
        return uses_sanitizer(self.map)

    def block_of(self, row: int) -> int:
        return bisect.bisect(self.blocks, row) - 1

    def node_of(self, row: int) -> int:
        return self.first_block_node + self.block_of(row)

    def address(self, row: int) -> int:
        return int(self.code.address[row])

    def content(self, first: int, stop: int) -> bytes:
        start = self.address(0)
        return self.map.content[self.address(first) - start : self.code.end[stop - 1] - start].tobytes()

    def step(self, row: int) -> Step:
        if row not in self._steps:
            self._steps[row] = steps.step(self.content(row, row + 1), self.address(row))
        return self._steps[row]

    def relation(self, row: int) -> Relation | None:
        return steps.relation(self.content(row, row + 1))

    def lines(self, row: int) -> list[Line]:
        if row not in self._lines:
            self._lines[row] = self.functions.source.lines(self.address(row))
        return self._lines[row]

    def nearest_lines(self, row: int) -> list[Line]:
        """Optimised code has instructions with no line. A branch's compare, or the code before, has one."""
        earlier = range(row - 1, max(row - _ROWS_BACK, self.function_rows(row).start - 1), -1)
        rows = (row, self.setter_of.get(row, row), *earlier) if self.functions.source.has_lines else ()
        return next(filter(None, map(self.lines, rows)), [])

    def function_of(self, row: int) -> int:
        """A part that the compiler split off counts as its owner."""
        return self.functions.owners[int(self.map.function_of[row])]

    def function_rows(self, row: int) -> range:
        function = self.map.function_of[row]
        return range(self.map.function_starts[function], self.map.function_ends[function])

    def is_probed(self, row: int) -> bool:
        return bool(self.graph.probed[self.block_of(row)])

    def is_harness(self, entry: int) -> bool:
        return "LLVMFuzzerTestOneInput" in self.map.names.get(self.address(entry), ())

    def takes_command_line(self, entry: int) -> bool:
        """A stripped program's `main` is known by the start-up code, which hands its address to libc."""
        names = self.map.names.get(self.address(entry), ())
        return "main" in names or "LLVMFuzzerInitialize" in names or self.address(entry) in self._started

    def exits(self, entry: int) -> list[int]:
        """A function's returns and tail calls."""
        rows = self.function_rows(entry)
        return self._exits[
            bisect.bisect_left(self._exits, rows.start) : bisect.bisect_left(self._exits, rows.stop)
        ]

    def stores_near(self, offset: int) -> np.ndarray:
        """Those that start at this offset or address, or close enough below it to cover it."""
        stores, offsets = self._stores_by_offset
        return stores[
            offsets.searchsorted(offset - _WIDEST_STORE, "right") : offsets.searchsorted(offset, "right")
        ]

    def case_numbers(self, jump: int, target: int) -> list[int]:
        """The entries of a jump's table that lead to a row."""
        code, count = self.code, self.map.table_sizes.get(jump, 0)
        rows = np.array(self.function_rows(jump))
        rows = rows[(code.reference | code.constant)[rows] != 0]
        targets = self.map.table_targets[self.map.table_jumps == jump]
        for row in rows[np.abs(rows - jump).argsort()].tolist():
            entries = table_entries(
                self.elf, int(code.reference[row] | code.constant[row]), 8 * count, bool(code.reference[row])
            )
            if len(entries) and np.isin(entries[:count], code.address[targets]).all():
                return [int(number) for number in np.flatnonzero(entries[:count] == self.address(target))]
        return []

    def callee_name(self, row: int) -> str:
        """Of a call or jump, direct or through a named slot; else empty."""
        names = self.map.names.get(int(self.code.target[row] or self.code.reference[row]), [""])
        return min(names, key=len)

    def calls_in(self, block: int) -> list[int]:
        calls = self._calls
        return calls[
            bisect.bisect_left(calls, self.blocks[block]) : bisect.bisect_left(calls, self.block_ends[block])
        ]

    def text_at(self, address: int) -> str:
        """A string in the module's data, or empty."""
        if address <= self.code.end[-1] and address >= self.address(0):
            return ""
        found = _TEXT.match(self.elf.read(address, 256))
        return found[0].decode() if found else ""

    def texts_in(self, first: int, stop: int) -> list[str]:
        addresses = self.code.reference[first:stop] | self.code.constant[first:stop]
        return [text for address in addresses.tolist() if address > 4096 and (text := self.text_at(address))]

    @cached_property
    def fixed_addresses(self) -> Indexes:
        """Those that the code computes."""
        addresses = self.writes.addresses
        return np.unique(addresses["offset"][addresses["base"] == FIXED])

    @cached_property
    def _stores_by_offset(self) -> tuple[np.ndarray, Indexes]:
        stores = self.writes.stores[self.writes.stores["offset"].argsort(kind="stable")]
        return stores, stores["offset"].copy()

    @cached_property
    def _started(self) -> set[int]:
        rows = self.function_rows(self.graph.entry) if self.graph.entry >= 0 else range(0)
        return {int(self.code.reference[row] | self.code.constant[row]) for row in rows}

    @cached_property
    def _exits(self) -> list[int]:
        code = self.code
        to_start = code.flows(Flow.JUMP) & code.mask(self.map.function_starts)[code.target_row]
        leaves = code.flows(Flow.RETURN, Flow.INDIRECT_JUMP) & ~code.mask(self.map.table_jumps)
        rows: list[int] = np.flatnonzero(leaves | to_start).tolist()
        return rows

    @cached_property
    def _calls(self) -> list[int]:
        rows: list[int] = np.flatnonzero(self.code.flows(Flow.CALL, Flow.INDIRECT_CALL)).tolist()
        return rows


class Program:
    def __init__(self, modules: Modules) -> None:
        parts = probed_parts(modules)
        self.graph, self.sites = ProgramGraph(parts), modules.sites
        self.counters = modules.counters
        numbers = [modules.paths.index(part.path) for part in parts]
        self.modules = [
            Module(
                modules.paths[number],
                graph,
                first,
                modules.plans[number].facts.sites,
                modules.first_sites[number],
            )
            for number, graph, first in zip(numbers, self.graph.graphs, self.graph.first_nodes, strict=True)
        ]

    def module_of(self, node: int) -> Module:
        return self.modules[bisect.bisect(self.graph.first_nodes, node) - 1]

    def by_node(self, by_counter: np.ndarray) -> np.ndarray:
        values = np.zeros(len(self.graph.weights), by_counter.dtype)
        values[self.graph.counter_nodes] = by_counter[FIRST_COUNTER:]
        return values

    def counter_of(self, node: int) -> int:
        return FIRST_COUNTER + int(self.graph.counter_nodes.searchsorted(node))

    def callee(self, module: Module, row: int) -> tuple[Module, int] | None:
        """The first row of the function that a call or tail call enters, if that has probes."""
        target = int(module.code.target_row[row])
        if target >= 0 and module.graph.probed[module.block_of(target)]:
            return module, target
        name = module.callee_name(row)
        for each in self.modules:
            if name in each.graph.exports:
                block = each.graph.exports[name] - each.graph.first_block
                return (each, each.blocks[block]) if each.graph.probed[block] else None
        return None

    def callers(self, module: Module, entry: int) -> list[tuple[Module, int]]:
        """Direct calls and tail calls."""
        names = set(module.map.function_names(module.map.function_of[entry]))
        found = [(module, row) for row in self._calls_by_address[module].get(module.address(entry), ())]
        for each in self.modules:
            for address in (address for name in names for address in self._imports[each].get(name, ())):
                found += [(each, row) for row in self._calls_by_address[each].get(address, ())]
        return found

    @cached_property
    def _calls_by_address(self) -> dict[Module, dict[int, list[int]]]:
        index: dict[Module, dict[int, list[int]]] = {}
        for module in self.modules:
            code, found = module.code, module.map
            enters = code.flows(Flow.JUMP) & code.mask(found.function_starts)[code.target_row]
            enters |= code.flows(Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP) & (code.reference != 0)
            rows = np.flatnonzero((enters | code.flows(Flow.CALL)) & ~found.linker_stubs[found.function_of])
            calls = index[module] = defaultdict(list)
            for row, address in zip(
                rows.tolist(), (code.target | code.reference)[rows].tolist(), strict=True
            ):
                calls[address].append(row)
        return index

    @cached_property
    def _imports(self) -> dict[Module, dict[str, list[int]]]:
        """The addresses of stubs and slots, by name."""
        index: dict[Module, dict[str, list[int]]] = {}
        for module in self.modules:
            found = module.map
            defined = set(module.code.address[found.function_starts[~found.linker_stubs]].tolist())
            imports = index[module] = defaultdict(list)
            for address in found.names.keys() - defined:
                imports[found.names[address][0]].append(address)
        return index
