"""What leads to what in one module: its counters, its blocks, and the data that holds function pointers.

A call leads to its callee and on past itself. Code that takes a function's address leads to that function,
since nobody could call it otherwise.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from winze import cache
from winze.binary.codemap import CodeMap, code_map
from winze.binary.instructions import Flow, Indexes, Mask, previous
from winze.probes.choice import Choice
from winze.probes.counters import place_counters
from winze.probes.selection import linked_runtime, movable, own_functions

_NEVER_RETURN = {
    *("abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "err", "errx", "verr", "verrx"),
    *("longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "__assert_fail", "__stack_chk_fail"),
    *("__chk_fail", "__cxa_throw", "__cxa_rethrow", "_Unwind_Resume", "_ZSt9terminatev"),
}
_NEVER_RETURN_PREFIXES = ("__asan_report_", "__cxa_throw_", "__cxa_bad_", "__msan_warning_noreturn")


@dataclass(frozen=True)
class Graph:
    """Nodes are the counters, then the blocks, then a few that stand for no code."""

    blocks: Indexes  # the row at which each starts
    onward: Indexes  # by block: the one that follows with no choice made, or -1
    probed: Mask  # by block
    counter_source: Indexes  # the row of its branch or jump, or -1
    counter_target: Indexes  # the row that it leads to, or -1
    weights: Indexes  # by node: 1 for a probed block
    sources: Indexes
    targets: Indexes
    imports: dict[int, str]  # nodes that lead to the function of this name, in whichever module
    exports: dict[str, int]
    entry: int  # the row at which a program starts, or -1

    @property
    def first_block(self) -> int:
        return len(self.counter_source)

    def node_of(self, rows: Indexes) -> Indexes:
        return self.first_block + self.blocks.searchsorted(rows, "right") - 1


def graph_name(plan_name: str) -> str:
    return f"{plan_name}-graph"


def module_graph(path: Path, plan_name: str, choice: Choice) -> Graph:
    def fill(folder: Path) -> None:
        (folder / "graph.pickle").write_bytes(pickle.dumps(_Builder(path, choice).graph()))

    loaded: Graph = pickle.loads((cache.entry(graph_name(plan_name), fill) / "graph.pickle").read_bytes())
    return loaded


class _Builder:
    def __init__(self, path: Path, choice: Choice) -> None:
        from winze.binary.elf import Elf  # slow to import

        self._elf, self._map = Elf(path), code_map(path)
        self._code, self._blocks = self._map.instructions, self._map.block_starts
        self._probed = movable(self._map, own_functions(path, self._map, choice)[0])
        self._counters = place_counters(self._map, self._probed)
        self._first_block = int(self._counters.group_starts[-1])
        self._node = self._first_block + np.cumsum(self._code.mask(self._blocks)) - 1  # by row
        self._nodes = self._first_block + len(self._blocks)
        self._followed = ~linked_runtime(self._map)[self._map.function_of]
        self._edges: list[tuple[Indexes, Indexes]] = []

    def graph(self) -> Graph:
        found, code = self._map, self._code
        real = ~code.flows(Flow.PADDING)
        onward = self._link_flow(real)
        counter_source, counter_target = self._link_counters()
        imports = self._link_addresses()
        probed = self._probed[found.function_of[self._blocks]]
        weights = np.zeros(self._nodes, np.int64)
        weights[self._node[self._blocks]] = probed & np.logical_or.reduceat(real, self._blocks)
        defined = found.function_starts[~found.linker_stubs]
        exports = {
            name: node
            for address, node in zip(
                code.address[defined].tolist(), self._node[defined].tolist(), strict=True
            )
            for name in found.names.get(address, ())
        }
        sources, targets = map(np.concatenate, zip(*self._edges, strict=True))
        return Graph(
            self._blocks, onward, probed, counter_source, counter_target, weights, sources, targets,
            imports, exports, int(code.at([self._elf.entry])[0]),
        )  # fmt: skip

    def _link(self, sources: Indexes, targets: Indexes) -> None:
        self._edges.append((sources, targets))

    def _new_nodes(self, count: int) -> Indexes:
        self._nodes += count
        return np.arange(self._nodes - count, self._nodes)

    def _link_flow(self, real: Mask) -> Indexes:
        """Calls, jumps, and branches that have no counter. Return each block's only successor."""
        code, node, starts = self._code, self._node, self._blocks
        counted = code.mask(self._counters.branches)
        direct = np.flatnonzero(self._followed & (code.target_row >= 0) & ~counted)
        self._link(node[direct], node[code.target_row[direct]])

        before = previous(real)[starts]
        inside = ~code.mask(self._map.function_starts)[starts]
        only_padding = before < np.append(0, starts[:-1])
        passes = code.fallen_into[starts] & ~_ends_for_good(self._map)[before] & ~counted[before]
        entered = starts[inside & (passes | only_padding) & self._followed[starts]]
        self._link(node[entered] - 1, node[entered])

        onward = np.full(len(starts), -1)
        entered = entered[code.flow[entered - 1] != Flow.BRANCH]
        onward[node[entered] - 1 - self._first_block] = node[entered] - self._first_block
        jumps = direct[code.flow[direct] == Flow.JUMP]
        onward[node[jumps] - self._first_block] = node[code.target_row[jumps]] - self._first_block
        return onward

    def _link_counters(self) -> tuple[Indexes, Indexes]:
        found, counters, node = self._map, self._counters, self._node
        source, target = np.full((2, self._first_block), -1)
        taken = counters.branch_counters
        source[taken] = source[taken + 1] = counters.branches
        target[taken] = self._code.target_row[counters.branches]
        target[taken + 1] = np.where(counters.branches + 1 < len(node), counters.branches + 1, -1)
        target[counters.landing_counters] = counters.landings
        for side in (taken, taken + 1):
            self._link(node[counters.branches], side)
        leading = np.flatnonzero(target >= 0)
        self._link(leading, node[target[leading]])
        target[counters.entry_counters] = counters.entries

        arrival = node.copy()
        arrival[counters.landings] = counters.landing_counters
        self._link(node[found.table_jumps], arrival[found.table_targets])
        counted = arrival[found.table_targets] < self._first_block
        source[arrival[found.table_targets[counted]]] = found.table_jumps[counted]
        # Where no table is known, any of a function's computed jumps may lead to any of its landings.
        hubs = self._new_nodes(len(found.function_starts))[found.function_of]
        jumps, guessed = (
            np.flatnonzero(found.computed_jumps),
            np.setdiff1d(counters.landings, found.table_targets),
        )
        self._link(node[jumps], hubs[jumps])
        self._link(hubs[guessed], arrival[guessed])
        return source, target

    def _link_addresses(self) -> dict[int, str]:
        """Follow the addresses that code mentions, through tables and import slots, to functions."""
        code, pointers, slots = self._code, self._elf.stored_pointers, self._elf.slot_names
        rows = np.flatnonzero(self._followed & ((code.reference | code.constant) != 0))
        addresses = np.append(
            (code.reference | code.constant)[rows], np.array([*pointers.values()], np.int64)
        )
        words = np.array([*pointers, *slots], np.int64)
        # Data has no bounds of its own: an object ends with its segment, or at the next address in use.
        bounds = np.unique(np.concatenate([addresses, [0, *self._elf.segment_starts]]))
        objects = self._new_nodes(len(bounds))
        holders = objects[bounds.searchsorted(words, "right") - 1]
        imported = self._new_nodes(len(slots))
        self._link(holders[len(pointers) :], imported)

        at = code.at(addresses)
        is_function = code.mask(self._map.function_starts)[at] & (at >= 0)
        targets = np.where(is_function, self._node[at], objects[bounds.searchsorted(addresses)])
        useful = is_function | np.isin(targets, holders)
        self._link(np.append(self._node[rows], holders[: len(pointers)])[useful], targets[useful])
        return dict(zip(imported.tolist(), slots.values(), strict=True))


def _ends_for_good(found: CodeMap) -> Mask:
    """Calls that never return. What follows them is there by chance."""
    code, function_of = found.instructions, found.function_of
    names = {
        name
        for known in found.names.values()
        for name in known
        if name in _NEVER_RETURN
        or name.startswith(_NEVER_RETURN_PREFIXES)
        or (name.startswith("_ZSt") and "__throw_" in name)
    }
    returns = found.functions_with(code.flows(Flow.RETURN, Flow.INDIRECT_JUMP))
    jumps = np.flatnonzero(code.flows(Flow.JUMP, Flow.BRANCH) & (code.target_row >= 0))
    jumps = np.setdiff1d(jumps, found.calls_to(names))
    while not returns[leaving := function_of[jumps[returns[function_of[code.target_row[jumps]]]]]].all():
        returns[leaving] = True
    # A library calls its own exported functions through stubs.
    names.update(
        name for function in np.flatnonzero(~returns).tolist() for name in found.function_names(function)
    )
    local = code.flows(Flow.CALL) & (code.target_row >= 0) & ~returns[function_of[code.target_row]]
    return np.asarray(local | code.mask(found.calls_to(names)))
