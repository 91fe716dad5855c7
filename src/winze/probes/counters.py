"""Which edges have a counter, and the counters' numbers."""

from dataclasses import dataclass

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask

# The runtime scans counters a vector at a time, and only those of functions that ran.
COUNTERS_PER_VECTOR = 8


@dataclass(frozen=True)
class Counters:
    """Rows that count, each with its counter's number. A branch counts taken, then not taken."""

    entries: Indexes  # function starts and landing pads
    entry_counters: Indexes
    branches: Indexes
    branch_counters: Indexes
    landings: Indexes  # targets of indirect jumps
    landing_counters: Indexes
    group_of: Indexes  # by row: its function's number among the probed ones
    group_starts: Indexes  # the first counter of each probed function, and the total

    @property
    def edges(self) -> int:
        return len(self.entries) + 2 * len(self.branches) + len(self.landings)


def entries_and_landings(code_map: CodeMap, moved: Mask) -> tuple[Mask, Mask]:
    """Where control arrives from outside a function, and where its indirect jumps may lead."""
    code = code_map.instructions
    starts = code.mask(code_map.function_starts)
    guessed = code.mask(np.append(code_map.orphans, code_map.pointed_at))
    guessed &= code_map.functions_with(code_map.computed_jumps)[code_map.function_of]
    landings = moved & ~starts & (guessed | code.mask(code_map.table_targets))
    return moved & (starts | code.mask(code_map.landing_pads)), landings


def place_counters(code_map: CodeMap, probed: Mask) -> Counters:
    code = code_map.instructions
    moved = probed[code_map.function_of]
    entries, landings = entries_and_landings(code_map, moved)
    branches = moved & code.flows(Flow.BRANCH)

    per_row = entries.astype(np.int64) + landings + 2 * branches
    before = np.cumsum(per_row) - per_row
    per_function = np.add.reduceat(per_row, code_map.function_starts)
    padded = -(-per_function // COUNTERS_PER_VECTOR) * COUNTERS_PER_VECTOR
    function_first = np.cumsum(padded) - padded
    first = before + (function_first - before[code_map.function_starts])[code_map.function_of]
    return Counters(
        entries=np.flatnonzero(entries),
        entry_counters=first[entries],
        landings=np.flatnonzero(landings),
        landing_counters=(first + entries)[landings],
        branches=np.flatnonzero(branches),
        branch_counters=(first + entries + landings)[branches],
        group_of=(np.cumsum(probed) - 1)[code_map.function_of],
        group_starts=np.append(function_first[probed], padded.sum()),
    )
