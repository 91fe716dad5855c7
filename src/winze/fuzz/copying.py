"""Where nudging each byte would cost too much: look for one operand in the input, and put the other there."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from winze.binary.template import Compare
from winze.run.target import MAX_INPUT_BYTES

Pair = tuple[bytes, bytes]

_MAX_MATCHES = 4
_BYTE_ORDERS: tuple[Literal["little", "big"], ...] = ("little", "big")


def copy_wanted_values(data: bytes, pairs: Iterable[Pair]) -> Iterator[bytes]:
    for seen, wanted in dict.fromkeys(pairs):
        at = -1
        for _ in range(_MAX_MATCHES if seen and seen != wanted else 0):
            if (at := data.find(seen, at + 1)) < 0:
                break
            yield (data[:at] + wanted + data[at + len(wanted) :])[:MAX_INPUT_BYTES]


def operand_pairs(records: np.ndarray, texts: np.ndarray, sites: np.ndarray) -> Iterator[Pair]:
    """The operands as an input might hold them, each way round."""
    described = sites[records["site"]][["kind", "width"]].tolist()
    for (_, text, left, right), (kind, width) in zip(records.tolist(), described, strict=True):
        if kind >= Compare.STRINGS:
            left, right = texts[text, 0, :left].tobytes(), texts[text, 1, :right].tobytes()
            end = b"\0" * (kind == Compare.STRINGS)
            yield from ((left, right + end), (right, left + end))
            continue
        left, right = left % 256**width, right % 256**width
        if min(left, right) >> 32 == 0xFFFFFFFF:  # a narrower number, with its sign spread
            left, right = left & 0xFFFFFFFF, right & 0xFFFFFFFF
        size = max(2, -(-max(left, right).bit_length() // 8))
        for order in _BYTE_ORDERS:
            pair = left.to_bytes(size, order), right.to_bytes(size, order)
            yield from (pair, pair[::-1])
