"""The loop that lets through, without waking Python, each call for which there is a precedent.

Precedents form a tree. Each node asks one question of the stopped thread, and the answer leads to the next
node, down to a verdict. The loop knows nothing of models: it gives up at the first answer that is new.
"""

import signal
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from winze.binary.x86_64.system import FRAME_POINTER
from winze.guard.monitor.evidence import FIELD, FRAME, STATE, VERDICT, WINDOW, WORD
from winze.guard.monitor.tracee import (
    ALL_THREADS,
    CALL_INFO,
    CALL_STOP,
    CONTINUE,
    EXIT_STOP,
    INFO_WORDS,
    KIND_AND_ARCH,
    PEEK_REGISTER,
    SECCOMP,
    STACK,
    TO_NEXT_CALL,
)

Table = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., int])
# Columns of `nodes`: a question's four fields, where a verdict has its new state and its branching.
NEW_STATE, BRANCHING, USES = 1, 2, 4
NODE_WIDTH = 5
THREAD, ROOT, THREAD_STATE, IS_STEPPED = range(4)  # columns of `threads`
PARENT, ANSWER, CHILD = range(3)  # columns of `links`, a hash table
# Words of `scratch`, which holds the call's record, the wait status, two iovecs and a window of memory.
STATUS, _LOCAL, _REMOTE, _WINDOW_SIZE, _WINDOW = (INFO_WORDS + each for each in (0, 1, 3, 5, 6))
SCRATCH_WORDS = _WINDOW + WINDOW // 8
_FILTER_STOP, _STEP_STOP = SECCOMP << 16 | signal.SIGTRAP << 8 | 0x7F, CALL_STOP << 8 | 0x7F
_UNREADABLE = -1

_long = types.int64
_waitpid = types.ExternalFunction("waitpid", types.int32(_long, _long, _long))
_ptrace = types.ExternalFunction("ptrace", _long(_long, _long, _long, _long))
_read = types.ExternalFunction("process_vm_readv", _long(_long, _long, _long, _long, _long, _long))


def _compiled(function: Function) -> Function:
    """It lets go of the GIL, so that signals are relayed while it waits."""
    return cast(Function, numba.njit(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)(function))


@_compiled
def link_of(links: Table, parent: int, answer: int) -> int:
    """The row that holds this link, or the free one where it belongs."""
    row = (answer + parent * 0x2545F4914F6CDD1D) * 0x5851F42D4C957F2D >> 32
    while True:
        row &= len(links) - 1
        if not links[row, CHILD] or (links[row, PARENT] == parent and links[row, ANSWER] == answer):
            return row
        row += 1


@_compiled
def _word(scratch: Table, at: int, thread: int, address: int) -> int:
    offset = address - scratch[_REMOTE]
    if offset < 0 or offset + 8 > scratch[_WINDOW_SIZE] or offset & 7:
        scratch[_LOCAL], scratch[_LOCAL + 1] = at + 8 * _WINDOW, WINDOW
        scratch[_REMOTE], scratch[_REMOTE + 1], offset = address, WINDOW, 0
        scratch[_WINDOW_SIZE] = _read(thread, at + 8 * _LOCAL, 1, at + 8 * _REMOTE, 1, 0)
    return int(scratch[_WINDOW + (offset >> 3)]) if scratch[_WINDOW_SIZE] >= 8 else _UNREADABLE


@_compiled
def follow(threads: Table, nodes: Table, links: Table, scratch: Table, at: int) -> int:
    """Return the first thread whose stop has no precedent, or -1. `at` is the address of `scratch`."""
    while True:
        thread = _waitpid(-1, at + 8 * STATUS, ALL_THREADS)
        slot = thread & len(threads) - 1
        stop, onward = (_STEP_STOP, TO_NEXT_CALL) if threads[slot, IS_STEPPED] else (_FILTER_STOP, CONTINUE)
        if thread < 0 or scratch[STATUS] != stop or threads[slot, THREAD] != thread:
            return int(thread)
        if _ptrace(CALL_INFO, thread, 8 * INFO_WORDS, at) < 0:
            return int(thread)
        if scratch[KIND_AND_ARCH] & 0xFF == EXIT_STOP:
            _ptrace(onward, thread, 0, 0)
            continue
        node, stack, frame, has_frame = threads[slot, ROOT], scratch[STACK], 0, False
        scratch[_WINDOW_SIZE] = 0
        while node and nodes[node, 0] != VERDICT:
            kind, first, second, third = nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3]
            answer = 0
            if kind == FIELD:
                answer = scratch[first] & second
            elif kind == FRAME:
                if first and not has_frame:
                    frame, has_frame = _ptrace(PEEK_REGISTER, thread, 8 * FRAME_POINTER, 0), True
                stack = second + (frame if first else stack)
                if third:
                    frame, has_frame = _word(scratch, at, thread, stack + third), True
                answer = _word(scratch, at, thread, stack - 8)
            elif kind == STATE:
                answer = threads[slot, THREAD_STATE]
            elif kind == WORD:
                answer = _word(scratch, at, thread, first) & second
            node = links[link_of(links, node, answer), CHILD]
        if not node:
            return int(thread)
        nodes[node, USES] += 1
        if nodes[node, NEW_STATE]:
            threads[slot, THREAD_STATE] = nodes[node, NEW_STATE]
        _ptrace(onward, thread, 0, 0)
