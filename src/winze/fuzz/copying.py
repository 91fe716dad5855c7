"""Where an input is too long to nudge byte by byte: look for one operand in it, and put the other there."""

import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from winze.binary.template import Compare

_MAX_RECORDS, _MAX_PAIRS, _MAX_MATCHES = 1024, 256, 4
_BYTE_ORDERS: tuple[Literal["little", "big"], ...] = ("little", "big")


def copy_wanted_values(
    data: bytes, records: np.ndarray, texts: np.ndarray, sites: np.ndarray
) -> Iterator[bytes]:
    for pair in itertools.islice(
        dict.fromkeys(_operands(records[::-1][:_MAX_RECORDS], texts, sites)), _MAX_PAIRS
    ):
        for seen, wanted in (pair, pair[::-1]):
            at = -1
            for _ in range(_MAX_MATCHES if seen and seen != wanted else 0):
                if (at := data.find(seen, at + 1)) < 0:
                    break
                yield data[:at] + wanted + data[at + len(wanted) :]


def _operands(records: np.ndarray, texts: np.ndarray, sites: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
    described = sites[records["site"]][["kind", "width"]].tolist()
    for (_, text, left, right), (kind, width) in zip(records.tolist(), described, strict=True):
        if kind >= Compare.STRINGS:
            yield (
                texts[text, 0, :left].tobytes(),
                texts[text, 1, :right].tobytes() + b"\0" * (kind == Compare.STRINGS),
            )
            continue
        left, right = left % 256**width, right % 256**width
        size = max(2, -(-max(left, right).bit_length() // 8))
        for order in _BYTE_ORDERS:
            yield left.to_bytes(size, order), right.to_bytes(size, order)
