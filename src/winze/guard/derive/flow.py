"""The flow graph of all the code that is reached."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from winze.binary.instructions import Flow, Indexes, Mask
from winze.guard import calls
from winze.guard.derive import glibc
from winze.guard.derive.failures import Silences, near_opens
from winze.guard.derive.module import Module
from winze.guard.derive.reach import ANY_POINTER, Reach, spot
from winze.guard.derive.sites import Sites
from winze.guard.derive.values import Values
from winze.guard.graph import (
    ANY_FUNCTION,
    CALL,
    EVENT,
    FIXED_NODES,
    LAZY_BINDING,
    NOWHERE,
    PLAIN,
    RETURN,
    SIGNAL,
    THROW,
    Event,
    Graph,
)
from winze.guard.model import Site, place

_AFTER_ALL_CODE = 1 << 62
_FINAL_CALLS = {"exit", "exit_group", calls.SIGNAL_RETURN}
_ONLY_FLOWS_ON = (Flow.NEXT, Flow.PADDING, Flow.BRANCH, Flow.UNSUPPORTED)


class Frames(NamedTuple):
    """What deriving an order needs beyond the stored graph."""

    owners: Indexes  # by node: a node that stands for its function
    handlers: list[int]  # where longjmp and exceptions resume
    names: dict[int, str]  # of calls, by number
    node_at: Callable[[int], int]
    silences: Callable[[Callable[[int], bool]], Silences]
    near_opens: set[int]


def flow_graph(reach: Reach, values: Values, sites: Sites) -> tuple[Graph, Frames]:
    return _Builder(reach, values, sites).build()


def column(code: str, numbers: ArrayLike) -> "array[int]":
    return array(code, np.asarray(numbers, np.dtype(code)).tobytes())


class _Builder:
    def __init__(self, reach: Reach, values: Values, sites: Sites) -> None:
        self._reach, self._values, self._sites = reach, values, sites
        self._lasts: list[Indexes] = []  # by module: the last row of each node
        self._node_of: list[Indexes] = []  # by module and row
        self._count = FIXED_NODES
        reached = np.array(list(reach.reached), np.int64)
        for module in reach.modules:
            self._divide(
                module, module.map.functions_with(reached[reached >> 32 == module.index] & 0xFFFFFFFF)
            )
        self._kinds, self._callees = [PLAIN] * self._count, [NOWHERE] * self._count
        self._edges: list[tuple[int, int]] = []
        self._bulk_edges: list[Indexes] = []
        self._junctions: dict[tuple[int, ...], int] = {}
        self._handlers: list[int] = []
        self._numbered: dict[int, list[Site]] = {}  # by the call to a function like syscall()
        self._numbered_rest: dict[int, list[Site]] = {}  # by that function's site: what other calls ask of it
        self._restorers: list[int] = []
        self._switches_stacks = any(module.is_go for module in reach.modules)
        starts = (NOWHERE, self._node(reach.entry), ANY_FUNCTION)
        self._events = [Event(NOWHERE, after, 0, [], False) for after in starts]
        self._main_callers = {
            function for start in reach.exported(glibc.START) for function in (start, *reach.callees(start))
        }

    def build(self) -> tuple[Graph, Frames]:
        reach = self._reach
        self._kinds[SIGNAL], self._callees[SIGNAL] = CALL, ANY_FUNCTION
        # The vDSO, and libraries that have not joined the model yet, are called through pointers too.
        self._edges += [(SIGNAL, NOWHERE), (ANY_FUNCTION, RETURN)]
        self._edges += [(ANY_FUNCTION, self._node(entry)) for entry in sorted(reach.taken)]
        self._find_numbered_calls()
        for module in reach.modules:
            self._connect(module)
        pairs = np.concatenate([np.array(self._edges, np.int64), *self._bulk_edges])
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        ends, owners = np.full(self._count, _AFTER_ALL_CODE), np.arange(self._count)
        ends[:FIXED_NODES] = 0
        for module, lasts, node_of in zip(reach.modules, self._lasts, self._node_of, strict=True):
            ends[node_of[lasts]] = place(module.index, 0) + module.code.end[lasts]
            owners[node_of[lasts]] = node_of[module.map.function_starts[module.map.function_of[lasts]]]
        unwound = [
            (place(m.index, start), entry) for m in reach.modules for start, entry in m.link.unwind_entries
        ]
        graph = Graph(
            column("q", ends),
            column("b", self._kinds),
            column("i", self._callees),
            column("i", np.searchsorted(pairs[:, 0], np.arange(self._count + 1))),
            column("i", pairs[:, 1]),
            column("q", [start for start, _ in unwound]),
            column("q", [entry for _, entry in unwound]),
            self._events,
            self._restorers,
            self._switches_stacks,
        )
        names, near = {site.number: site.call for site in self._sites.all()}, near_opens(reach, self._sites)
        silences = partial(Silences, reach, self._values, near)
        return graph, Frames(owners, self._handlers, names, self._node, silences, near)

    def _divide(self, module: Module, functions: Mask) -> None:
        inside = functions[module.map.function_of]
        after_transfer = np.append(True, ~module.code.flows(Flow.NEXT, Flow.PADDING)[:-1])
        starts = module.block_starts | module.ways_in | after_transfer
        self._node_of.append(np.where(inside, self._count - 1 + np.cumsum(starts & inside), NOWHERE))
        self._lasts.append(np.flatnonzero(np.append(starts[1:], True) & inside))
        self._count += len(self._lasts[-1])

    def _node(self, where: int) -> int:
        return ANY_FUNCTION if where == ANY_POINTER else int(self._node_of[where >> 32][where & 0xFFFFFFFF])

    def _junction(self, nodes: Iterable[int]) -> int:
        """A node that leads to any of these."""
        key = tuple(sorted(set(nodes)))
        if len(key) == 1:
            return key[0]
        if key not in self._junctions:
            self._junctions[key] = self._count
            self._edges += [(self._count, node) for node in key]
            self._kinds.append(PLAIN)
            self._callees.append(NOWHERE)
            self._count += 1
        return self._junctions[key]

    def _connect(self, module: Module) -> None:
        code, lasts, node_of = module.code, self._lasts[module.index], self._node_of[module.index]
        onward = np.append(node_of[1:], NOWHERE)
        # Padding after a function's last call is not a way into the next function.
        dead_ends = module.map.function_starts[
            (module.after_call | ~code.fallen_into)[module.map.function_starts]
        ]
        onward[dead_ends - 1] = NOWHERE

        numbered = [where & 0xFFFFFFFF for where in self._numbered if where >> 32 == module.index]
        for row in numbered:
            is_call = module.flow[row] in (Flow.CALL, Flow.INDIRECT_CALL)
            self._add_event(
                node_of[row], onward[row] if is_call else RETURN, self._numbered[spot(module, row)]
            )
        lasts = lasts[~np.isin(lasts, numbered)]

        def having(*flows: Flow) -> Indexes:
            return lasts[code.flows(*flows)[lasts]]

        rows = having(*_ONLY_FLOWS_ON)
        self._add_edges(node_of[rows], onward[rows])
        self._add_edges(node_of[having(Flow.RETURN)], RETURN)
        rows = having(Flow.JUMP, Flow.BRANCH)
        direct = (code.target_row[rows] >= 0) & ~np.isin(code.target_row[rows], list(module.stubs))
        self._add_edges(node_of[rows[direct]], node_of[code.target_row[rows[direct]]])
        for row in rows[~direct].tolist():
            self._edges += [(node_of[row], self._node(each)) for each in self._reach.targets(module, row)]
        for row in having(Flow.INDIRECT_JUMP).tolist():
            self._connect_indirect_jump(module, row)
        for row in having(Flow.SYSTEM_CALL).tolist():
            sites = self._numbered_rest.get(spot(module, row), self._sites.by_spot[spot(module, row)])
            self._add_event(node_of[row], onward[row], sites)
            if [site.call for site in sites] == [calls.SIGNAL_RETURN]:
                self._restorers.append(place(module.index, module.address[row - 1]))
        self._connect_calls(module, having(Flow.CALL, Flow.INDIRECT_CALL).tolist(), onward)
        for row in module.far_jumps:
            if (
                node_of[row] != NOWHERE
                and self._reach.function_at(spot(module, row)) not in self._reach.lazy_binders
            ):
                self._edges.append((node_of[row], THROW))
                self._switches_stacks |= module.switches_stacks(row)

    def _add_edges(self, sources: Indexes, targets: Indexes | int) -> None:
        self._bulk_edges.append(np.stack(np.broadcast_arrays(sources, targets), axis=1))

    def _connect_indirect_jump(self, module: Module, row: int) -> None:
        node_of = self._node_of[module.index]
        is_switch = module.is_switch(row)
        if not module.code.reference[row]:
            # A jump table has no stated length, so a switch may land anywhere in its function.
            rows = np.concatenate([module.rows_of(each) for each in module.group(module.function_of[row])])
            if is_switch or module.labels[rows].any():
                self._edges.append((node_of[row], self._junction(np.unique(node_of[rows]).tolist())))
                if is_switch and module.labels[rows].any():
                    return
        self._edges.append((node_of[row], self._callee(module, row)))

    def _callee(self, module: Module, row: int) -> int:
        targets = self._reach.targets(module, row)
        calls_main = self._reach.function_at(spot(module, row)) in self._main_callers
        if calls_main and targets == [ANY_POINTER] and self._reach.main is not None:
            targets = [ANY_POINTER, self._reach.main]
        return self._junction(map(self._node, targets))

    def _connect_calls(self, module: Module, rows: list[int], onward: Indexes) -> None:
        node_of, leaders = self._node_of[module.index], module.leaders[module.map.function_of]
        resumes: defaultdict[int, list[int]] = defaultdict(list)
        # __builtin_setjmp keeps the address of a label.
        labels = np.isin(np.arange(len(node_of)), module.code.at(module.mentions.numbers)) & module.labels
        for row in np.flatnonzero((module.pads | labels) & (node_of != NOWHERE)).tolist():
            resumes[leaders[row]].append(node_of[row])
        made = []
        for row, node, after in zip(rows, node_of[rows].tolist(), onward[rows].tolist(), strict=True):
            returns = self._values.returns(module, row)
            function = self._reach.function_at(spot(module, row))
            # The setjmp before main is for pthread_exit.
            if returns > 1 and (self._reach.uses_threads or function not in self._main_callers):
                resumes[leaders[row]].append(after)
            self._edges.append((node, after if returns else NOWHERE))
            if function in self._reach.lazy_binders:
                self._kinds[node] = LAZY_BINDING
            else:
                self._kinds[node], self._callees[node] = CALL, self._callee(module, row)
                made.append(row)
        # A longjmp can also come from a call in the function's cold part.
        called = module.code.mask(
            np.append(module.code.target_row[rows], list(module.stubs)).astype(np.int64)
        )
        sources, targets = (side[~called[module.crossings[1]]] for side in module.crossings)
        for source, target in set(zip(leaders[sources].tolist(), leaders[targets].tolist(), strict=True)):
            if source != target and source in resumes:
                resumes[target] += resumes[source]
        handlers = {leader: self._junction(nodes) for leader, nodes in resumes.items()}
        self._handlers += handlers.values()
        self._edges += [(node_of[row], handlers[leaders[row]]) for row in made if leaders[row] in handlers]

    def _find_numbered_calls(self) -> None:
        """A call like syscall(N) counts as the system call itself, so that each N has its own order."""
        for entry, (site, position) in self._sites.wrappers.items():
            sites, rest = self._sites.by_spot[site], set[int]()
            is_open = self._values.has_unknown_callers(entry)
            for caller in self._reach.callers.get(entry, ()):
                module, row = self._reach.at(caller)
                numbers = self._values.constants(caller, position, calls.NUMBER_LIMIT, is_number=True)
                is_plain = Flow.CALL <= module.flow[row] != Flow.BRANCH
                if numbers and is_plain and self._reach.targets(module, row) == [entry]:
                    self._numbered[caller] = [each for each in sites if each.number in numbers]
                else:
                    rest, is_open = rest | (numbers or set()), is_open or numbers is None
            self._numbered_rest[site] = [each for each in sites if is_open or each.number in rest]

    def _add_event(self, node: int, after: int, sites: list[Site]) -> None:
        made = {site.call for site in sites}
        if made <= _FINAL_CALLS:
            after = NOWHERE
        self._edges.append((node, after))
        self._kinds[node] = EVENT
        numbers = sorted(site.number for site in sites if site.call != calls.RESTART)
        repeats = not made <= calls.NEVER_REPEATED
        self._events.append(Event(int(node), int(after), sites[0].place if sites else 0, numbers, repeats))
