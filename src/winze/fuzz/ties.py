"""Ties: two fields that an equality holds together, such as a count and a length.

Nudging either alone ends the run at that equality, so what the field does later is never seen.
"""

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.arrays import (
    Bytes,
    Compares,
    Record,
    Sites,
)
from winze.fuzz.edits import DRAFT, Parts, propose
from winze.fuzz.influence import Influences
from winze.fuzz.kernels import kernel, move, signed, step, whole

_INTEGERS = int(Compare.INTEGERS)
_MAX_BYTES = 8  # what more bytes move is a checksum
_MAX_DISTANCE = _MAX_GROWTH = 32


@step
def _slope(row: Record, width: int) -> int:
    """By how much one more in the nudged byte parts the two sides. They were equal."""
    rise = signed(row["left"] - row["right"], width)
    return int(rise // row["step"] if rise % row["step"] == 0 else 0)


@step
def _propose_pair(
    edits: Parts, aim: int, data: np.ndarray, count_at: int, count: int, low: int, high: int, change: int
) -> None:
    """Set a count, and add to the number whose two lowest bytes are at `low` and `high`."""
    number = data[low] + change + (256 * whole(data[high]) if high != low else 0)
    if not 0 <= number < (256 if high == low else 65536):
        return
    text, start, end = edits[DRAFT], min(count_at, low, high), max(count_at, low, high) + 1
    move(text, 0, data, start, end - start)
    text[high - start] = number >> 8
    text[low - start], text[count_at - start] = number, count
    propose(edits, aim, start, end - start, end - start, 0, 0)
    # The number may be a length, and what is counted then follows. New items repeat the first.
    if change <= _MAX_GROWTH and end < len(data):
        item = max(change // max(count - whole(data[count_at]), 1), 1)
        for index in range(change):
            text[end - start + index] = data[min(end + index % item, len(data) - 1)]
        propose(edits, aim, start, end - start - min(change, 0), end - start + max(change, 0), 0, 0)


@kernel
def propose_from_ties(
    edits: Parts, data: Bytes, influences: Influences, base: Compares, sites: Sites
) -> None:
    """The influences on each compare must lie together."""
    end = 0
    while end < len(influences):
        start, aim = end, influences[end]["record"]
        while end < len(influences) and influences[end]["record"] == aim:
            end += 1
        record = base[aim]
        site = sites[record["site"]]
        width = whole(site["width"])
        if (
            site["kind"] != _INTEGERS
            or signed(record["left"] - record["right"], width)
            or end - start > _MAX_BYTES
        ):
            continue
        for second in range(start, end):
            low, fine = influences[second]["at"], _slope(influences[second], width)
            high = low
            for other in range(start, end):
                if abs(influences[other]["at"] - low) == 1 and _slope(influences[other], width) == 256 * fine:
                    high = influences[other]["at"]
            for first in range(start, end if fine else start):
                at, coarse = influences[first]["at"], _slope(influences[first], width)
                if (
                    at == low
                    or max(at, low, high) >= len(data)
                    or abs(at - low) > _MAX_DISTANCE
                    or coarse % fine
                    or not 0 < abs(coarse // fine) < 256
                ):
                    continue
                old = whole(data[at])
                for count in (1, 2, 3, 4, 0, old + 1, old - 1):
                    if 0 <= count < 256 and count != old:
                        _propose_pair(
                            edits, aim, data, at, count, low, high, (old - count) * (coarse // fine)
                        )
