"""Branches that are nobody's wall: what compilers, sanitizers and the standard library put in."""

import functools
import re
from collections.abc import Iterator

from winze.binary import names
from winze.binary.instructions import Flow
from winze.binary.source import Line
from winze.binary.steps import THREAD, Memory
from winze.binary.x86_64.steps import is_sanitizer_trap
from winze.walls.code import Module

_CHECK_FAILED = re.compile(
    r"__(hw)?asan_(report_|stack_(malloc|free)|tag_mismatch)|__ubsan_handle_|__msan_(warning|chain_origin)"
    r"|__stack_chk_fail|__chk_fail|__cxa_guard_"
)
# What ASan writes into the frames that it moves off the stack, as they are given up.
_RETIRED_FRAME = re.compile(rb"\xf5{4}|\x0e\x36\xe0\x45")
_MAX_START_UP_ROWS = 32
_START_UP = {"deregister_tm_clones", "register_tm_clones", "__do_global_dtors_aux", "_init"}
_START_UP_SLOTS = {
    "_ITM_deregisterTMCloneTable",
    "_ITM_registerTMCloneTable",
    "__cxa_finalize",
    "__gmon_start__",
}
_STANDARD_NAME = re.compile(r"<?&?(mut )?(std|__gnu_cxx|core|alloc)::")
_STANDARD_FILE = re.compile(
    r"/include/(\S+/)?c\+\+/|^/rustc/|^/usr/include/\S*\bbits/|/lib/(gcc|llvm\S*|clang)/\S+/include/"
)


def is_inserted_check(module: Module, row: int, target: int) -> bool:
    if module.code.flow[row] != Flow.BRANCH:
        return False
    setter = module.setter_of.get(row)
    if setter is not None and any(
        isinstance(each, Memory) and each.base == THREAD and (each.indexed or each.offset > 0)
        for each in module.step(setter).reads
    ):
        return True
    if is_start_up(module, row):
        return True
    sides = _sides(module, row)
    if any(_reports(module, side) for side in sides):
        return True
    # ASan tests a shadow byte for zero, and only then looks closer.
    for closer, onward in (sides, sides[::-1]):
        last = module.block_ends[closer] - 1
        if module.code.flow[last] == Flow.BRANCH and not module.calls_in(closer):
            ends = _sides(module, last)
            if any(_reports(module, one) and other == onward for one, other in (ends, ends[::-1])):
                return True
    blocks = map(module.block_of, (row, target)) if module.has_sanitizer else ()
    return any(
        _RETIRED_FRAME.search(module.content(module.blocks[each], module.block_ends[each])) for each in blocks
    )


def _sides(module: Module, branch: int) -> tuple[int, int]:
    rows = (int(module.code.target_row[branch]), min(branch + 1, len(module.code) - 1))
    taken, not_taken = (_past_jumps(module, module.block_of(max(row, 0))) for row in rows)
    return taken, not_taken


def _past_jumps(module: Module, block: int) -> int:
    for _ in range(4):
        if module.code.flow[module.blocks[block]] != Flow.JUMP or module.graph.onward[block] < 0:
            break
        block = int(module.graph.onward[block])
    return block


def _reports(module: Module, block: int) -> bool:
    if calls := module.calls_in(block):
        return bool(_CHECK_FAILED.match(module.callee_name(calls[0])))
    first = module.blocks[block]
    return bool(module.code.flow[first] == Flow.TRAP) and is_sanitizer_trap(module.content(first, first + 1))


def is_start_up(module: Module, row: int) -> bool:
    """The C runtime's small functions around `main`. They have no unwind entry, and may have no name."""
    rows = module.function_rows(row)
    if not _START_UP.isdisjoint(module.map.function_names(module.map.function_of[row])):
        return True
    if len(rows) > _MAX_START_UP_ROWS or module.address(rows.start) in module.unwindable:
        return False
    slots = module.code.reference[rows.start : rows.stop].tolist()
    follows_entry = 0 <= rows.start - module.graph.entry < 3 * _MAX_START_UP_ROWS and not module.lines(row)
    return follows_entry or any(
        not _START_UP_SLOTS.isdisjoint(module.map.names.get(slot, ())) for slot in slots
    )


@functools.cache
def is_standard(symbol: str, file: str = "") -> bool:
    return bool(_STANDARD_FILE.search(file) or _STANDARD_NAME.match(names.plain(symbol)))


def is_standard_library(module: Module) -> bool:
    return module.path.name.startswith(("libstdc++.", "libc++.", "libc++abi.", "libstd-"))


def own_lines(lines: list[Line]) -> Iterator[Line]:
    """Of an instruction's inlined calls, those outside the standard library."""
    return (line for line in lines if not is_standard(line.symbol, line.file))
