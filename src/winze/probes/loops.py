"""An order of the instructions in which only the edges that close a loop lead backwards.

Those edges pay for fuel and for the trace's clock. By address, about twice as many would: compilers put
rare blocks at the end of a function and jump back from there.
"""

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask, previous


def flow_order(found: CodeMap, moved: Mask) -> Indexes:
    """By row, a number that rises along the reverse postorder of the moved blocks."""
    code, starts = found.instructions, found.block_starts
    block_of = np.cumsum(code.mask(starts)) - 1
    jumps = np.flatnonzero(code.flows(Flow.BRANCH, Flow.JUMP) & (code.target_row >= 0))
    before = previous(~code.flows(Flow.PADDING) | found.jumped_to)[starts]
    falls = code.falls_through[before] & (found.function_of[before] == found.function_of[starts])
    sources = np.concatenate([before[falls], jumps, found.table_jumps])
    targets = np.concatenate([starts[falls], code.target_row[jumps], found.table_targets])
    edges = np.flatnonzero(moved[sources] & moved[targets])
    edges = edges[np.argsort(sources[edges], kind="stable")]
    bounds = np.searchsorted(block_of[sources[edges]], np.arange(len(starts) + 1))
    roots = np.flatnonzero(moved[starts])
    finished = _postorder(roots.tolist(), bounds.tolist(), block_of[targets[edges]].tolist())
    rank = np.zeros(len(starts), np.int64)
    rank[finished[::-1]] = np.arange(len(finished))
    return np.asarray(rank[block_of] << 32 | np.arange(len(code)))


def closes_loop_indirectly(found: CodeMap, order: Indexes, landings: Indexes) -> Mask:
    """Whether an indirect jump to each landing may lead backwards."""
    latest_jump = np.maximum.reduceat(np.where(found.computed_jumps, order, -1), found.function_starts)
    np.maximum.at(latest_jump, found.function_of[found.table_targets], order[found.table_jumps])
    return np.asarray(order[landings] <= latest_jump[found.function_of[landings]])


def _postorder(roots: list[int], bounds: list[int], successors: list[int]) -> list[int]:
    """A block's successors are those from its bound to the next. On the stack, ~block is its end."""
    seen, finished = [False] * len(bounds), []
    stack = roots[::-1]
    while stack:
        block = stack.pop()
        if block < 0:
            finished.append(~block)
        elif not seen[block]:
            seen[block] = True
            stack.append(~block)
            stack += successors[bounds[block] : bounds[block + 1]]
    return finished
