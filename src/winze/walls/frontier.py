"""Where a corpus's coverage ends: the edges that it reaches but never takes, and what each hides."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from winze.binary.dominators import adjacency, dominance
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.source import Line
from winze.walls.code import Module, Program
from winze.walls.noise import is_inserted_check

_MAX_JOINS = 64


@dataclass(eq=False)
class Gate:
    """An edge that no input takes, from a branch or jump that some do reach."""

    module: Module
    node: int
    row: int
    target: int
    beside: list[int]  # the nodes of the edges that inputs take instead, the most common first
    inputs: int  # that reach it. For a switch, those of its most common case

    @property
    def is_case(self) -> bool:
        return bool(self.module.code.flow[self.row] != Flow.BRANCH)

    @cached_property
    def lines(self) -> list[Line]:
        return self.module.nearest_lines(self.row)

    @cached_property
    def target_lines(self) -> list[Line]:
        rows = range(self.target, self.module.block_ends[self.module.block_of(self.target)])
        return next(filter(None, map(self.module.lines, rows)), [])


@dataclass(eq=False)
class Barrier:
    """The gates that one condition in the source has become, by unrolling, threading or an `||`."""

    gates: list[Gate]
    behind: int = 0
    hidden: Indexes = field(default_factory=lambda: np.zeros(0, np.int64))  # the nodes of those blocks


class Frontier:
    def __init__(self, program: Program, inputs: Indexes, reached: Mask, passed_elsewhere: Mask) -> None:
        """The arrays are by node, and hold counters. `reached` has those of start-up too."""
        self._inputs = inputs
        self.program, self.own = program, _with_blocks(program, reached)
        self.ran = _with_blocks(program, reached | passed_elsewhere) if passed_elsewhere.any() else self.own
        self.gates = {gate.node: gate for module in program.modules for gate in self._find_gates(module)}
        same: defaultdict[object, list[Gate]] = defaultdict(list)
        for gate in self.gates.values():
            if not self.ran[gate.module.node_of(gate.target)]:
                stays_inlined = gate.lines[1:] == gate.target_lines[1:]
                lines = gate.lines[:1] if stays_inlined else gate.lines
                place = (*lines, None, *gate.target_lines[:1]) if lines else gate.target
                same[gate.module, place].append(gate)
        self.barriers = [Barrier(sorted(gates, key=lambda gate: -gate.inputs)) for gates in same.values()]
        self._measure()
        self._gates_before: dict[int, list[Gate]] = {}

    def _find_gates(self, module: Module) -> list[Gate]:
        graph, first = module.graph, module.first_node
        counters = np.flatnonzero((graph.counter_source >= 0) & (graph.counter_target >= 0))
        rows = graph.counter_source[counters]
        is_branch = module.code.flow[rows] == Flow.BRANCH
        # Several jumps may share a table, and a counter knows only one of them.
        is_landing = np.isin(graph.counter_target[counters], module.map.table_targets) & ~is_branch
        landings = dict(
            zip(
                graph.counter_target[counters[is_landing]].tolist(),
                counters[is_landing].tolist(),
                strict=True,
            )
        )
        reached = np.isin(rows, rows[self.own[first + counters]]) & is_branch
        ways: defaultdict[int, list[int]] = defaultdict(list)
        for row, counter in zip(rows[reached].tolist(), counters[reached].tolist(), strict=True):
            ways[row].append(first + counter)
        ran = self.own[first + graph.node_of(module.map.table_jumps)]
        for row, target in zip(
            module.map.table_jumps[ran].tolist(), module.map.table_targets[ran].tolist(), strict=True
        ):
            if target in landings:
                ways[row].append(first + landings[target])
        gates = [
            Gate(
                module,
                node,
                row,
                int(graph.counter_target[node - first]),
                beside,
                int(self._inputs[beside[0]]),
            )
            for row, nodes in ways.items()
            if (
                beside := sorted(
                    (node for node in nodes if self.own[node]), key=lambda node: -self._inputs[node]
                )
            )
            for node in nodes
            if not self.ran[node]
        ]
        return [gate for gate in gates if not is_inserted_check(module, gate.row, gate.target)]

    def _measure(self) -> None:
        """A root leads to each barrier, and they into the code that has not run."""
        graph, ran = self.program.graph, self.ran
        root = len(ran)
        entered = [
            (root + 1 + number, gate.node) for number, each in enumerate(self.barriers) for gate in each.gates
        ]
        entered += [(root, root + 1 + number) for number in range(len(self.barriers))]
        unseen = ~ran[graph.sources] & ~ran[graph.targets]
        edges = [
            np.stack([graph.sources[unseen], graph.targets[unseen]]),
            np.array(entered + self._dispatches() + self._returns(), np.int64).reshape(-1, 2).T,
        ]
        weights = np.append(graph.weights, np.zeros(1 + len(self.barriers), np.int64))
        sources, targets = np.hstack(edges)
        found = dominance(sources, targets, np.array([root]), weights)

        # Each node's highest dominator: a barrier, or a place where the ways from several barriers join.
        top = np.where((found.parent < 0) | (found.parent == root), np.arange(len(weights)), found.parent)
        while (top != (higher := top[top])).any():
            top = higher
        self._top, self._root = np.where(found.root < 0, -1, top), root
        dominated = np.flatnonzero(found.parent >= 0)
        self._weight, self._children = (
            found.weight,
            adjacency(found.parent[dominated], dominated, len(weights)),
        )
        crossing = (self._top[sources] >= 0) & (top[sources] != top[targets]) & (targets < root)
        self._joins = adjacency(top[targets[crossing]], top[sources[crossing]], len(weights))
        blocks = np.flatnonzero((self._top > root) & (weights > 0))
        starts, hidden = adjacency(top[blocks] - root - 1, blocks, len(self.barriers))
        for number, barrier in enumerate(self.barriers):
            barrier.hidden = hidden[starts[number] : starts[number + 1]]
            barrier.behind = len(barrier.hidden)

    def ways_past(self, barrier: Barrier) -> list[int]:
        """The edges that mean its whole line is passed: in `a && b`, a wall at `a` needs `b` too."""
        lines, last = barrier.gates[0].lines, [gate.node for gate in barrier.gates]
        node, (starts, children) = self._root + 1 + self.barriers.index(barrier), self._children
        while lines and len(below := children[starts[node] : starts[node + 1]]):
            node = int(below[self._weight[below].argmax()])
            module = self.program.module_of(node)
            if 2 * self._weight[node] < barrier.behind:
                break
            if node < module.first_block_node and node not in self.gates:
                if module.nearest_lines(int(module.graph.counter_source[node - module.first_node])) != lines:
                    break
                last = [node]
        return last

    def _dispatches(self) -> list[tuple[int, int]]:
        """An indirect call that has not run may lead into any table that its function reads."""
        edges: list[tuple[int, int]] = []
        for module in self.program.modules:
            graph, code, first = module.graph, module.code, module.first_node
            is_table = graph.targets >= graph.first_block + len(graph.blocks) + len(module.functions)
            reads = is_table & self.ran[first + graph.sources]
            readers = module.map.function_of[graph.blocks[graph.sources[reads] - graph.first_block]]
            calls = np.flatnonzero(code.flows(Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP) & (code.reference == 0))
            calls = np.setdiff1d(calls, module.map.table_jumps)
            calls = calls[
                ~self.ran[first + graph.node_of(calls)] & np.isin(module.map.function_of[calls], readers)
            ]
            for call in calls.tolist():
                tables = graph.targets[reads][readers == module.map.function_of[call]]
                edges += [(module.node_of(call), first + table) for table in set(tables.tolist())]
        return edges

    def _returns(self) -> list[tuple[int, int]]:
        """A function that has never returned, but always left by longjmp, hides what follows its calls."""
        program, edges = self.program, []
        for module in program.modules:
            for entry in module.map.function_starts[
                self.ran[module.first_node + module.graph.node_of(module.map.function_starts)]
            ].tolist():
                exits = [module.node_of(row) for row in module.exits(entry)]
                if exits and not self.ran[exits].any():
                    calls = [caller.node_of(row) for caller, row in program.callers(module, entry)]
                    starts, targets = self._successors
                    following = {
                        node
                        for call in calls
                        if self.ran[call]
                        for node in targets[starts[call] : starts[call + 1]].tolist()
                    }
                    edges += [
                        (exit_, node)
                        for exit_ in exits
                        for node in following
                        if not self.ran[node] and node not in self.gates
                    ]
        return edges

    @cached_property
    def _successors(self) -> tuple[Indexes, Indexes]:
        return adjacency(self.program.graph.sources, self.program.graph.targets, len(self.ran))

    def is_dead(self, node: int) -> bool:
        """Whether no path at all leads there from code that has run."""
        return bool(self._rooted[node] < 0)

    @cached_property
    def _rooted(self) -> Indexes:
        graph = self.program.graph
        return dominance(graph.sources, graph.targets, np.flatnonzero(self.ran), graph.weights).root

    def gates_before(self, node: int) -> list[Gate]:
        """Those that are known to lead to a node which has not run."""
        if node in self.gates:
            return [self.gates[node]]
        if (top := int(self._top[node])) < 0:
            return []
        if top not in self._gates_before:
            tops, (starts, earlier) = [top], self._joins
            for each in tops:
                if len(tops) < _MAX_JOINS:
                    tops += set(earlier[starts[each] : starts[each + 1]].tolist()).difference(tops)
            barriers = [self.barriers[each - self._root - 1] for each in tops if each > self._root]
            self._gates_before[top] = [barrier.gates[0] for barrier in barriers]
        return self._gates_before[top]


def _with_blocks(program: Program, taken: Mask) -> Mask:
    """Add the blocks that must have run."""
    ran = taken.copy()
    for module in program.modules:
        graph = module.graph
        counted = taken[module.first_node : module.first_block_node]
        blocks = ran[module.first_block_node :][: len(graph.blocks)]
        for rows in (graph.counter_source[counted], graph.counter_target[counted]):
            blocks[graph.node_of(rows[rows >= 0]) - graph.first_block] = True
        # A call may never come back, as after a longjmp. The silence of the next branch shows that.
        branches = graph.counter_source[graph.counter_source >= 0]
        branches = branches[module.code.flow[branches] == Flow.BRANCH]
        silent = np.zeros(len(blocks) + 1, bool)
        silent[graph.node_of(branches) - graph.first_block] = True
        silent[:-1] &= ~blocks
        while (more := silent[graph.onward] & ~silent[:-1] & ~blocks).any():
            silent[:-1] |= more
        following = graph.onward[blocks]
        while len(following := following[(following >= 0) & ~blocks[following] & ~silent[following]]):
            blocks[following] = True
            following = graph.onward[following]
    return ran
