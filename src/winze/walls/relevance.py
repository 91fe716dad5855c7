"""Which barriers are walls in the source's terms, and not only in the machine code's."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from winze.binary.instructions import Flow
from winze.binary.steps import Number
from winze.walls.code import Module
from winze.walls.frontier import Barrier, Frontier
from winze.walls.noise import is_standard, is_standard_library, own_lines

SourceLine = tuple[str, int]
_MAX_INSPECTED = 200


class Covered:
    """The source lines and inlined functions of the blocks that have run, as their ends name them."""

    def __init__(self, frontier: Frontier) -> None:
        self.lines: set[SourceLine] = set()
        self.symbols: set[str] = set()
        for module in frontier.program.modules:
            if module.functions.source.has_lines:
                ran = frontier.own[module.first_block_node :][: len(module.blocks)]
                for block in np.flatnonzero(ran).tolist():
                    for row in _telling_rows(module, block):
                        lines = module.lines(row)
                        self.lines.update((line.file, line.number) for line in lines[:1])
                        self.symbols.update(line.symbol for line in lines)


def _telling_rows(module: Module, block: int) -> set[int]:
    return {module.blocks[block], module.block_ends[block] - 1, *module.calls_in(block)}


class Relevance:
    def __init__(self, frontier: Frontier, covered: list[Covered], with_std: bool) -> None:
        self._frontier, self._with_std = frontier, with_std
        self._covered = set[SourceLine]().union(*(each.lines for each in covered))

    def is_wall(self, barrier: Barrier) -> bool:
        return (self._with_std or not self._is_standard(barrier)) and not self._is_copy(barrier)

    def _hidden_rows(self, barrier: Barrier) -> Iterator[tuple[Module, int]]:
        gate, program = barrier.gates[0], self._frontier.program
        for node in dict.fromkeys(
            [gate.module.node_of(gate.target), *barrier.hidden[:_MAX_INSPECTED].tolist()]
        ):
            module = program.module_of(node)
            block = node - module.first_block_node
            rows = range(module.blocks[block], module.block_ends[block])
            yield from (
                (module, row) for row in (rows if barrier.behind <= 2 else _telling_rows(module, block))
            )

    def _is_standard(self, barrier: Barrier) -> bool:
        """A check of the library that is inlined counts if it decides what the user's code does next."""
        gate = barrier.gates[0]
        if is_standard_library(gate.module):
            return True
        if not gate.lines:
            return is_standard(gate.module.functions.symbols(gate.module.function_of(gate.row))[0])
        if not (own := list(own_lines(gate.lines))):
            return True
        if own[0] is gate.lines[0]:
            return False
        rows = gate.module.function_rows(gate.row)
        hidden = (
            module.lines(row)
            for module, row in self._hidden_rows(barrier)
            if row in rows and module is gate.module
        )
        return not any(
            lines and not is_standard(*lines[0][:2]) and lines[0][1:] not in self._covered for lines in hidden
        )

    def _is_copy(self, barrier: Barrier) -> bool:
        """Inlining and unrolling copy branches. One whose lines have all run elsewhere hides nothing."""
        gate = barrier.gates[0]
        if not gate.lines:
            return False
        own, has_own_line = gate.lines[0][1:], False
        for module, row in self._hidden_rows(barrier):
            lines = module.lines(row)
            if module.code.flow[row] == Flow.PADDING or not lines:
                continue
            if lines[0][1:] not in self._covered:
                return False
            has_own_line |= lines[0][1:] == own
        # Lines cannot tell whether the body of a one-line `if` has run.
        return not has_own_line or _shape(gate.module, gate.row) in self._turned

    @cached_property
    def _turned(self) -> set[object]:
        """The shapes of the branches that have gone both ways."""
        shapes = set()
        for module in self._frontier.program.modules:
            if module.functions.source.has_lines:
                graph = module.graph
                rows = graph.counter_source[self._frontier.own[module.first_node : module.first_block_node]]
                rows, counts = np.unique(rows[rows >= 0], return_counts=True)
                shapes |= {_shape(module, row) for row in rows[counts > 1].tolist()}
        return shapes


def _shape(module: Module, branch: int) -> object:
    """Copies of a condition share their line and their constant. Without one, two on a line look alike."""
    reads = module.step(module.setter_of[branch]).reads if branch in module.setter_of else ()
    return *(line[1:] for line in module.lines(branch)[:1]), *(
        each for each in reads if isinstance(each, Number)
    )
