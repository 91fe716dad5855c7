"""Where the original code is overwritten with jumps to the copy.

The rest of the original stays whole and may run, so a patch never covers a place that it can jump to.
"""

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.x86_64.decode import is_signal_return
from winze.binary.x86_64.probe_code import JUMP

PATCH_SIZE = len(JUMP.code)


def entry_patches(code_map: CodeMap, moved: Mask, calls_in_place: Indexes) -> Indexes:
    """The ways into moved code that have room for a jump."""
    code = code_map.instructions
    resumed = np.append(code_map.landing_pads, calls_in_place + 1)
    ways_in = code.mask(np.append(code_map.function_starts, resumed[resumed < len(code)]))
    interior = ~code.mask(code_map.function_starts)
    jumped_into = code.mask(code.target_row[~moved]) | code.mask(
        np.append(code_map.pointed_at, code_map.orphans)
    )
    original_may_run = code_map.functions_with((interior & (ways_in | jumped_into)) | code_map.computed_jumps)
    original_may_run = code_map.with_parts(original_may_run)

    reachable = code_map.jumped_to & original_may_run[code_map.function_of]
    after_gap = np.append(False, code.end[:-1] != code.address[1:])
    limits = np.concatenate(
        [
            code.address[ways_in | reachable | code.mask(calls_in_place)],
            code.end[np.roll(after_gap, -1)],
            code.end[-1:],
        ]
    )
    limits.sort()
    rows = np.flatnonzero(ways_in & moved & ~code.mask(calls_in_place))
    room = limits[np.searchsorted(limits, code.address[rows], "right")] - code.address[rows]
    return rows[room >= PATCH_SIZE]


def calls_with_room(code_map: CodeMap, moved: Mask, calls: Indexes) -> Indexes:
    """Those of the calls that can run in place: every way in before them, and their return, has its patch."""
    code = code_map.instructions
    ways_in = np.unique(np.concatenate([code_map.function_starts, code_map.landing_pads]))
    way_in = code.address[ways_in[np.searchsorted(ways_in, calls, "right") - 1]]
    calls = calls[code.address[calls] - way_in >= PATCH_SIZE]
    # A return to a place that is also jumped to could not tell its probe from the jumps' probes.
    returns = code.mask(entry_patches(code_map, moved, calls)) & ~code_map.jumped_to
    return np.asarray(calls[np.append(returns, False)[calls + 1]])


def system_call_windows(code_map: CodeMap, moved: Mask) -> tuple[Indexes, Indexes]:
    """First and last rows of the straight runs that move so that the runtime sees a system call."""
    code = code_map.instructions
    doubtful = np.zeros(len(code_map.function_starts), bool)
    doubtful[list(code_map.unsafe)] = True
    movable = (
        code.flows(Flow.NEXT, Flow.SYSTEM_CALL, Flow.PADDING, Flow.BRANCH, Flow.RETURN, Flow.TRAP) & ~moved
    )
    windows: list[tuple[int, int]] = []
    for row in np.flatnonzero(code.flows(Flow.SYSTEM_CALL) & ~moved).tolist():
        taken = windows[-1][1] if windows else -1
        before = code_map.bytes_of(np.array([row - 1]))[0]
        if row <= taken or is_signal_return(before):
            continue
        # Data among the code can look like the instruction, but hardly like the load of its number too.
        if doubtful[code_map.function_of[row]] and len(before) != PATCH_SIZE:
            continue
        first = last = row
        while code.end[last] - code.address[first] < PATCH_SIZE:
            if first - 1 > taken and not code_map.jumped_to[first] and code.flow[first - 1] == Flow.NEXT:
                first -= 1
            elif last + 1 < len(code) and movable[last + 1] and not code_map.jumped_to[last + 1]:
                last += 1
            else:
                break
        else:
            windows.append((first, last))
    firsts, lasts = np.array(windows, np.int64).reshape(-1, 2).T
    return firsts, lasts
