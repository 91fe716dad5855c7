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
from winze.fuzz.text import (
    MAX_INVENTED,
    invent_token,
    is_text,
    next_match,
    separate,
    skip_tokens,
    token_start,
)
from winze.run.target import MAX_INPUT_BYTES

FLIP, BYTE, SMALL, ADD, EDGE_VALUE, TRUNCATE, DELETE, FILL, OWN, OTHER, SEGMENT, TAIL, WORD, PIECE, QUOTE = (
    range(15)
)
_WEIGHTS = (
    (6, 8, 5, 5, 5, 1, 6, 4, 5, 4, 5, 2, 5, 8, 1),
    (2, 3, 0, 1, 0, 1, 9, 6, 6, 10, 6, 2, 10, 6, 4),
)  # for text
_OPERATIONS = np.concatenate([np.repeat(np.arange(len(weights)), weights) for weights in _WEIGHTS])
_FIRST_FOR_TEXT = sum(_WEIGHTS[0])
_STACK_SIZES = np.array([1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 6, 8, 16])
_BLOCK_LIMITS = np.array([1, 2, 4, 4, 8, 8, 8, 16, 16, 32, 32, 64, 128, 128, 512, 4096])
_MIN_GROWTH = 512
_SEARCH_LIMIT = 256
_LENGTH_ODDS = 5
_MAX_GAP = 8
_COMPOSING_ODDS = 12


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


@step
def _replace(
    data: np.ndarray, size: int, at: int, replaced: int, source: np.ndarray, start: int, length: int
) -> int:
    move(data, at + length, data, at + replaced, size - at - replaced)
    move(data, at, source, start, length)
    return size + length - replaced


@step
def _splice_bytes(
    state: np.ndarray,
    data: np.ndarray,
    size: int,
    limit: int,
    operation: int,
    source: np.ndarray,
    start: int,
    end: int,
) -> int:
    """Put a part of `source` into the input, beside what is there or in its place."""
    at = below(state, size + 1) if below(state, 5) else size
    if at == size and size + _MAX_GAP < limit and not below(state, 3):
        # Trimming leaves the last part of an input without the bytes that made no difference.
        size += 1 + below(state, _MAX_GAP)
        fill(data, at, size, below(state, 2))
        at = size
    length = end - start
    if operation <= FILL:
        start, length = 0, _block_size(state, limit)
    elif operation <= OTHER:
        length = _block_size(state, length)
        start += below(state, end - start - length + 1)
    elif operation <= TAIL:
        at, start = _line_up(state, data, size, source, start, end)
        if operation == SEGMENT and start < end and below(state, 3):
            end = _find(source, start + _block_size(state, end - start), end, source[start])
        length = end - start
    elif below(state, 4) < (3 if operation == PIECE else 1):
        at = _find(data, at, size, source[start])

    replaced = min(length, size - at) * below(state, 2)
    if operation == DELETE:
        at = below(state, size)
        length, replaced = 0, _block_size(state, size - at)
    elif operation == TAIL:
        replaced = size - at
    elif replaced and (operation == PIECE or operation == SEGMENT):  # noqa: SIM109
        replaced = (_find(data, at + 1, size, data[at]) - at) * below(state, 2)
    length = min(length, limit - size + replaced)
    if operation == FILL:
        byte = (0, 1, below(state, 256), whole(data[max(at - 1, 0)]) if size else 0)[below(state, 4)]
        move(data, at + length, data, at + replaced, size - at - replaced)
        fill(data, at, at + length, byte)
        size += length - replaced
    else:
        size = _replace(data, size, at, replaced, source, start, length)
    if length != replaced and operation != TAIL and not below(state, _LENGTH_ODDS):
        keep_lengths_true(state, data, size, at, length - replaced)
    return size


@step
def _splice_tokens(
    state: np.ndarray,
    data: np.ndarray,
    size: int,
    limit: int,
    operation: int,
    source: np.ndarray,
    start: int,
    end: int,
) -> int:
    """The same with whole tokens."""
    at = token_start(data, 0, size, below(state, size + 1) if below(state, 6) else size)
    tokens = _block_size(state, 16)
    replaced = skip_tokens(data, at, size, tokens if operation <= TAIL else 1) - at
    if operation == DELETE:
        end = start
    elif operation == FILL:
        source, start = data, limit  # in the spare room
        end = start + invent_token(state, data, start)
        replaced = min(replaced, end - start) * below(state, 2)
    elif operation <= OTHER:
        start = token_start(source, start, end, start + below(state, end - start))
        end = skip_tokens(source, start, end, tokens if below(state, 2) else _block_size(state, 32))
    if operation > FILL and below(state, 2):
        replaced = 0
    length = end - start
    # A name that is given a new one may be used again further on.
    while size + length + 2 <= limit:
        again = (
            next_match(data, size, at, replaced) if operation >= WORD and replaced and below(state, 2) else -1
        )
        growth = _replace(data, size, at, replaced, source, start, length) - size
        growth += separate(state, data, size + growth, at + length)
        growth += separate(state, data, size + growth, at) if length else 0
        size, at = size + growth, again + growth
        if again < 0:
            break
    return size


@step
def _compose(
    state: np.ndarray, data: np.ndarray, size: int, limit: int, source: np.ndarray, ends: np.ndarray
) -> int:
    """Put pieces beside and inside each other. Those learned together are often of one kind."""
    first, at = below(state, len(ends) - 1), size
    for _ in range(2 + below(state, 10)):
        chosen = min(first + below(state, 16), len(ends) - 2)
        length = min(ends[chosen + 1] - ends[chosen], limit - size)
        size = _replace(data, size, at, 0, source, ends[chosen], length)
        at = token_start(data, at, size, at + below(state, length)) if not below(state, 3) else size
    return size


@kernel
def havoc(
    state: RandomState,
    parent: Bytes,
    donors: Numbers,
    corpus: Strings,
    words: Strings,
    pieces: Strings,
    quotes: Strings,
    runs: Runs,
    inputs: Bytes,
) -> int:
    """Fill a batch with mutants of one input, and return how many fitted."""
    limit = min(MAX_INPUT_BYTES, len(parent) + max(_MIN_GROWTH, len(parent)))
    offset, text_odds = 0, 3 * is_text(parent)
    for index in range(len(runs)):
        if offset + limit + MAX_INVENTED > len(inputs):
            return index
        data, size = inputs[offset:], len(parent)
        move(data, 0, parent, 0, size)
        as_text = below(state, 4) < text_odds
        if as_text and len(pieces[1]) > 1 and not below(state, _COMPOSING_ODDS):
            size = _compose(state, data, size * below(state, 2), limit, pieces[0], pieces[1])
        first, last = (_FIRST_FOR_TEXT, len(_OPERATIONS)) if as_text else (0, _FIRST_FOR_TEXT)
        for _ in range(_STACK_SIZES[below(state, 16)]):
            operation = _OPERATIONS[first + below(state, last - first)] if size else FILL
            if operation < DELETE:
                size = _change_bytes(state, data, size, operation)
                continue
            source, ends = words if operation == WORD else pieces if operation == PIECE else quotes
            if operation >= WORD and len(ends) > 1:
                chosen = below(state, len(ends) - 1)
            else:
                source, ends = corpus
                chosen, operation = (
                    donors[below(state, len(donors))],
                    min(operation, OTHER if operation >= WORD else TAIL),
                )
            start, end = ends[chosen], ends[chosen + 1]
            if operation == OWN:
                source, start, end = parent, 0, len(parent)
            if start == end:
                operation = min(operation, FILL)
            if as_text and not SEGMENT <= operation <= TAIL:
                size = _splice_tokens(state, data, size, limit, operation, source, start, end)
            else:
                size = _splice_bytes(state, data, size, limit, operation, source, start, end)
        runs[index]["offset"], runs[index]["size"] = offset, size
        offset += size
    return len(runs)
