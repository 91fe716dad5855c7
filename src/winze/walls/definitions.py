"""Within a function: the instructions that last wrote a register or a place in memory."""

import bisect
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from winze.binary.dominators import adjacency
from winze.binary.instructions import Flow, Mask
from winze.binary.steps import FIXED, Memory
from winze.binary.x86_64.steps import FRAME, STACK
from winze.walls.code import Module

# In place of a row: the search came to the function's start, to a call that may write, or to its limit.
ENTRY, CALL, TOO_FAR = -1, -2, -3
RAN = -1
_MAX_BLOCKS, _MAX_UNSEEN_BLOCKS = 400, 60


class Definition(NamedTuple):
    row: int
    via: int  # a node on the way from there that has not run, or RAN


class Way(NamedTuple):
    """Into a block."""

    block: int
    node: int  # its counter, or the block that it comes from


class Definitions:
    def __init__(self, module: Module, ran: Mask) -> None:
        self._module, self._ran = module, ran
        graph, found, writes = module.graph, module.map, module.writes
        self._registers: list[int] = writes.registers.tolist()
        self._block_registers: list[int] = np.bitwise_or.reduceat(writes.registers, graph.blocks).tolist()
        self._store_rows: list[int] = writes.stores["row"].tolist()
        self._starts = set(found.function_starts.tolist())
        self._framed = found.functions_with(writes.frame_setups)[found.function_of]
        self._known: dict[tuple[int, int | Memory], list[Definition]] = {}

        counters = np.flatnonzero((graph.counter_source >= 0) & (graph.counter_target >= 0))
        plain = np.flatnonzero(graph.onward >= 0)
        plain = plain[~np.isin(graph.blocks[graph.onward[plain]], found.function_starts)]
        sources = np.append(graph.node_of(graph.counter_source[counters]) - graph.first_block, plain)
        targets = np.append(
            graph.node_of(graph.counter_target[counters]) - graph.first_block, graph.onward[plain]
        )
        nodes = np.append(module.first_node + counters, module.first_block_node + plain)
        first, order = adjacency(targets, np.arange(len(targets)), len(graph.blocks))
        self._first_way, self._ways = (
            first.tolist(),
            list(map(Way, sources[order].tolist(), nodes[order].tolist())),
        )

    def ways_into(self, block: int) -> list[Way]:
        return self._ways[self._first_way[block] : self._first_way[block + 1]]

    def is_frame(self, row: int, base: int) -> bool:
        return base == STACK or (base == FRAME and bool(self._framed[row]))

    def in_frame(self, accesses: np.ndarray) -> Mask:
        return np.asarray(
            (accesses["base"] == STACK) | (accesses["base"] == FRAME) & self._framed[accesses["row"]]
        )

    def of(self, row: int, place: int | Memory) -> list[Definition]:
        if (row, place) not in self._known:
            finder = self._last_store(row, place) if isinstance(place, Memory) else self._last_write(place)
            self._known[row, place] = self._walk(row, finder)
        return self._known[row, place]

    def _last_write(self, register: int) -> Callable[[int, int], int | None]:
        def find(block: int, stop: int) -> int | None:
            if self._block_registers[block] >> register & 1:
                for row in range(stop - 1, self._module.blocks[block] - 1, -1):
                    if self._registers[row] >> register & 1:
                        return row
            return None

        return find

    def _last_store(self, load: int, place: Memory) -> Callable[[int, int], int | None]:
        """Outside the frame, a store at the same offset from any pointer is taken for the same member."""
        module, rows = self._module, self._store_rows
        is_local = self.is_frame(load, place.base)

        def matches(row: int, base: int, offset: int, size: int) -> bool:
            if is_local or FIXED in (base, place.base):
                return base == place.base and offset <= place.offset < offset + size
            return (offset, size) == (place.offset, place.size) and not self.is_frame(row, base)

        def find(block: int, stop: int) -> int | None:
            calls = [] if is_local else [call for call in module.calls_in(block) if call < stop]
            start = calls[-1] if calls else module.blocks[block]
            stores = module.writes.stores[bisect.bisect_left(rows, start) : bisect.bisect_left(rows, stop)]
            found = (store[0] for store in reversed(stores.tolist()) if matches(*store))
            return next(found, CALL if calls else None)

        return find

    def _walk(self, row: int, find: Callable[[int, int], int | None]) -> list[Definition]:
        """Backwards, along the ways that have run before any other."""
        module, found, seen = self._module, dict[int, int](), set[int]()
        waiting, unseen = deque([(module.block_of(row), row, RAN)]), 0
        while waiting and unseen < _MAX_UNSEEN_BLOCKS:
            block, stop, via = waiting.popleft()
            unseen += via != RAN
            ways, last = self.ways_into(block), find(block, stop)
            if last is None and len(seen) > _MAX_BLOCKS:
                last = TOO_FAR
            elif last is None and not ways:
                start = module.blocks[block]
                if module.code.flow[start] == Flow.PADDING and start not in self._starts:
                    continue
                last = ENTRY if start in self._starts else TOO_FAR
            if last is not None:
                found.setdefault(last, via)
                continue
            for earlier, node in ways:
                # A block that has run may be met on a way that has not, and then still deserves its turn.
                is_real = via == RAN and bool(self._ran[node])
                if (2 * earlier + 1) not in seen and (2 * earlier + is_real) not in seen:
                    seen.add(2 * earlier + is_real)
                    step = (earlier, module.block_ends[earlier], via if self._ran[node] else node)
                    waiting.appendleft(step) if is_real else waiting.append(step)
        return [Definition(*each) for each in found.items()]
