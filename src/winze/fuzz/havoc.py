"""Random mutation: stacked small changes, tokens, and pieces of other inputs."""

import numpy as np

from winze.fuzz.arrays import (
    Bytes,
    Numbers,
    RandomState,
    Runs,
    Strings,
)
from winze.fuzz.kernels import below, fill, kernel, move, step, whole
from winze.fuzz.lengths import keep_lengths_true, read_number, write_number
from winze.run.target import MAX_INPUT_BYTES

FLIP, BYTE, SMALL, ADD, EDGE_VALUE, DELETE, TRUNCATE, FILL, OWN, OTHER, WORD, PIECE, SEGMENT, TAIL = range(14)
_WEIGHTS = (6, 8, 5, 5, 5, 6, 1, 4, 5, 4, 6, 10, 5, 2)
_OPERATIONS = np.repeat(np.arange(len(_WEIGHTS)), _WEIGHTS)
_STACK_SIZES = np.array([1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 6, 8, 16])
_BLOCK_LIMITS = np.array([1, 2, 4, 4, 8, 8, 8, 16, 16, 32, 32, 64, 128, 128, 512, 4096])
_MIN_GROWTH = 512
_SEARCH_LIMIT = 256
_LENGTH_ODDS = 3
_MAX_GAP = 8


@step
def _block_size(state: np.ndarray, limit: int) -> int:
    return 1 + below(state, min(limit, _BLOCK_LIMITS[below(state, 16)]))


@step
def _find(content: np.ndarray, start: int, end: int, byte: int) -> int:
    for at in range(start, min(end, start + _SEARCH_LIMIT)):
        if content[at] == byte:
            return at
    return end


@step
def _change_number(state: np.ndarray, data: np.ndarray, size: int, adding: bool) -> None:
    width = 1 << below(state, 7) // 2
    while width > size:
        width >>= 1
    at, shape = below(state, size - width + 1), width * (2 * below(state, 2) - 1)
    if adding:
        value = (1 + below(state, 1 << below(state, 6))) * (2 * below(state, 2) - 1)
        value += read_number(data, at, shape)
    else:  # beside a power of two, which the ends of every range of integers are
        power = (8 * width - 1, 0, below(state, 8 * width), below(state, 8 * width))[below(state, 4)]
        value = (1 << power) + below(state, 4) - 2
    write_number(data, at, shape, value)


@step
def _change_bytes(state: np.ndarray, data: np.ndarray, size: int, operation: int) -> int:
    at = below(state, size)
    if operation == FLIP:
        data[at] ^= 1 << below(state, 8)
    elif operation == BYTE:
        data[at] = below(state, 256)
    elif operation == SMALL:
        data[at] = below(state, 1 << below(state, 6))
    elif operation == DELETE:
        length = _block_size(state, size - at)
        move(data, at, data, at + length, size - at - length)
        if not below(state, _LENGTH_ODDS):
            keep_lengths_true(state, data, size - length, at, -length)
        return size - length
    elif operation == TRUNCATE:
        return at + 1
    else:
        _change_number(state, data, size, operation == ADD)
    return size


@step
def _line_up(
    state: np.ndarray, data: np.ndarray, size: int, other: np.ndarray, start: int, end: int
) -> tuple[int, int]:
    """A place in each of two inputs where the same kind of thing may begin."""
    if below(state, 3):
        at = below(state, size)
        return at, _find(other, start + below(state, end - start), end, data[at])
    shared = 0
    while shared < min(size, end - start, _SEARCH_LIMIT) and data[shared] == other[start + shared]:
        shared += 1
    shared -= below(state, min(shared, 2) + 1)
    return (shared if below(state, 2) else size), start + shared


@kernel
def havoc(
    state: RandomState,
    parent: Bytes,
    donors: Numbers,
    corpus: Strings,
    words: Strings,
    pieces: Strings,
    runs: Runs,
    inputs: Bytes,
) -> int:
    """Fill a batch with mutants of one entry, and return how many fitted."""
    parent_size = len(parent)
    limit = min(MAX_INPUT_BYTES, parent_size + max(_MIN_GROWTH, parent_size))
    offset = 0
    for index in range(len(runs)):
        if offset + limit > len(inputs):
            return index
        data, size = inputs[offset:], parent_size
        move(data, 0, parent, 0, size)
        for _ in range(_STACK_SIZES[below(state, 16)]):
            operation = _OPERATIONS[below(state, len(_OPERATIONS))] if size else FILL
            if operation < FILL:
                size = _change_bytes(state, data, size, operation)
                continue
            # The rest put `length` bytes of `source` in the place of `replaced` bytes.
            source, ends = words if operation == WORD else pieces
            if WORD <= operation <= PIECE and len(ends) > 1:
                chosen = below(state, len(ends) - 1)
            else:
                source, ends = corpus
                chosen = donors[below(state, len(donors))]
                operation = OTHER if WORD <= operation <= PIECE else operation
            start, end = ends[chosen], ends[chosen + 1]
            if operation == OWN:
                source, start, end = parent, 0, parent_size
            at = below(state, size + 1) if below(state, 5) else size
            if at == size and size + _MAX_GAP < limit and not below(state, 3):
                # Trimming leaves the last part of an input without the bytes that made no difference.
                size += 1 + below(state, _MAX_GAP)
                fill(data, at, size, below(state, 2))
                at = size
            length = end - start
            if operation == FILL or not length:
                operation, length = FILL, _block_size(state, limit)
            elif operation >= SEGMENT:
                at, start = _line_up(state, data, size, source, start, end)
                if operation == SEGMENT and start < end and below(state, 3):
                    end = _find(source, start + _block_size(state, end - start), end, source[start])
                length = end - start
            elif operation == PIECE or (operation == WORD and not below(state, 3)):
                at = _find(data, at, size, source[start]) if below(state, 4) else at
            elif operation != WORD:
                length = _block_size(state, length)
                start += below(state, end - start - length + 1)
            replaced = min(length, size - at) * below(state, 2)
            if operation >= SEGMENT:
                replaced = size - at if operation == TAIL else 0
            elif operation == PIECE and replaced:
                replaced = (_find(data, at + 1, size, data[at]) - at) * below(state, 2)
            length = min(length, limit - size + replaced)
            move(data, at + length, data, at + replaced, size - at - replaced)
            if operation == FILL:
                byte = (0, 1, below(state, 256), whole(data[max(at - 1, 0)]) if size else 0)[below(state, 4)]
                fill(data, at, at + length, byte)
            else:
                move(data, at, source, start, length)
            size += length - replaced
            if length != replaced and operation != TAIL and not below(state, _LENGTH_ODDS):
                keep_lengths_true(state, data, size, at, length - replaced)
        runs[index]["offset"], runs[index]["size"] = offset, size
        offset += size
    return len(runs)
