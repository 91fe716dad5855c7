"""Where the trace probes go: on every way into a block, so that one visit runs exactly one probe.

A probe counts, and stamps its record with a shared clock. Between two ticks of that clock control only
moves on in the flow order, so stamp and order together rank all visits, and most probes need no tick.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask, following, previous
from winze.probes.counters import entries_and_landings
from winze.probes.loops import closes_loop_indirectly, flow_order
from winze.probes.selection import coverage_callbacks

# What every visit writes. A count starts at -1, so that the first visit makes it zero.
VISITS = np.dtype([("count", "<i8"), ("stamp", "<i8")])
FIRST_VISIT = np.dtype([("seconds", "<i8"), ("nanoseconds", "<i8"), ("rank", "<i8")])


class Way(IntEnum):
    ENTRY = 0  # sits inside its block, and so sees every other way in too
    TAKEN = 1
    NOT_TAKEN = 2
    JUMP = 3
    NEXT = 4
    INDIRECT = 5


@dataclass(frozen=True)
class Visits:
    """Two columns for the blocks, and then one entry for each probe."""

    blocks: Indexes  # first rows
    order: Indexes
    way: Indexes
    source: Indexes  # the row that control leaves, or -1
    target: Indexes  # -1 if it is no instruction of this module
    ticks: Mask

    def __len__(self) -> int:
        return len(self.way)

    @property
    def record_bytes(self) -> int:
        """Every probe's VISITS, then every probe's FIRST_VISIT."""
        return len(self) * (VISITS.itemsize + FIRST_VISIT.itemsize)


def place_visits(code_map: CodeMap, watched: Mask) -> Visits:
    code, function_of = code_map.instructions, code_map.function_of
    moved = watched[function_of]
    calls = code.flows(Flow.CALL, Flow.INDIRECT_CALL)
    # A call may never return, so it ends its block. A fuzzer's callbacks would only clutter the graph.
    ends_block = code.flows(Flow.BRANCH) | (calls & ~code.mask(coverage_callbacks(code_map)))
    real = ~code.flows(Flow.PADDING) | code_map.jumped_to
    before = previous(real)
    is_block = code_map.jumped_to | (real & ends_block[before])
    next_real = np.append(following(real)[1:], len(code))
    next_real[next_real == len(code)] = -1

    entries, landings = map(np.flatnonzero, entries_and_landings(code_map, moved))
    branches, jumps = (np.flatnonzero(moved & code.flows(flow)) for flow in (Flow.BRANCH, Flow.JUMP))
    steps = moved & real & code.falls_through & ~code.flows(Flow.BRANCH) & is_block[next_real]
    stepping = np.flatnonzero(steps & (next_real >= 0) & (function_of[next_real] == function_of))
    ways = [
        (Way.ENTRY, np.full(len(entries), -1), entries),
        (Way.TAKEN, branches, code.target_row[branches]),
        (Way.NOT_TAKEN, branches, next_real[branches]),
        (Way.JUMP, jumps, code.target_row[jumps]),
        (Way.NEXT, stepping, next_real[stepping]),
        (Way.INDIRECT, np.full(len(landings), -1), landings),
    ]
    way, source, target = np.concatenate([[np.full(len(to), way), by, to] for way, by, to in ways], axis=1)
    block_of = np.cumsum(is_block) - 1
    leaves = np.bincount(block_of[calls | code.flows(Flow.SYSTEM_CALL)], minlength=block_of[-1] + 1) > 0
    order, blocks = flow_order(code_map, moved), np.flatnonzero(is_block & moved)
    ticks = (source < 0) | (order[target] <= order[source]) | leaves[block_of[source]]
    ticks[way == Way.INDIRECT] = closes_loop_indirectly(code_map, order, landings)
    return Visits(blocks, order[blocks], way, source, target, ticks)
