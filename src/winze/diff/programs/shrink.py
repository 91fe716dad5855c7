"""Make an input as small and as plain as it can be while the programs still differ on it in the same way."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

_FORMS_AT_ONCE = 256
_MAX_ROUNDS = 64
# Every stretch of an input up to this size is tried. In a longer one, only aligned blocks are.
_SHORT = 20
_PLAINEST_FIRST = bytes(dict.fromkeys(b"0a1A " + bytes(range(33, 127)) + bytes(range(256))))
_RANKS = bytes(map(_PLAINEST_FIRST.index, range(256)))


def shrink(data: bytes, holds: Callable[[Sequence[bytes]], np.ndarray], tries: int, is_quick: bool) -> bytes:
    """`holds` tells which inputs still show the disagreement. Slow programs are spared the fine steps."""
    for _ in range(_MAX_ROUNDS):
        forms = _simpler(data, is_quick)
        while batch := list(islice(forms, min(tries, _FORMS_AT_ONCE if is_quick else _FORMS_AT_ONCE // 32))):
            tries -= len(batch)
            if good := [form for form, kept in zip(batch, holds(batch), strict=False) if kept]:
                data = min(good, key=lambda form: (len(form), form.translate(_RANKS)))
                break
        else:
            break
    return data


def _simpler(data: bytes, is_quick: bool) -> Iterator[bytes]:
    size = len(data)
    is_short = size <= _SHORT and is_quick
    lengths = range(size, 0, -1) if is_short else [1 << power for power in reversed(range(size.bit_length()))]
    for length in lengths:
        for start in islice(range(0, size, 1 if is_short else length), _FORMS_AT_ONCE):
            head, tail = data[:start], data[start + length :]
            yield head + tail
            if length < size:
                yield data[start : start + length]
            if length > 1 and start + length <= size:
                yield head + b"0" + tail
    for at in range(min(size, _FORMS_AT_ONCE)):
        for byte in _PLAINEST_FIRST[: min(_RANKS[data[at]], 256 if is_short else 2)]:
            yield data[:at] + bytes([byte]) + data[at + 1 :]
