"""Edits: the exact changes to an input that the solver tries."""

from typing import Annotated

import numpy as np

from winze.fuzz.arrays import (
    ByteRows,
    Bytes,
    Numbers,
    Runs,
)
from winze.fuzz.kernels import fill, kernel, move, step
from winze.run.protocol import TEXT_BYTES
from winze.run.target import MAX_INPUT_BYTES

# Put `length` bytes of its text in the place of `replaced` bytes at `at`; then `padding` zeros at `pad_at`.
# `aim` is the compare that it is to turn, as a row of the input's log.
EDIT = np.dtype([(name, "i8") for name in ("at", "replaced", "length", "pad_at", "padding", "aim")])
EditRows = Annotated[np.ndarray, EDIT, 1]
EDIT_TEXT_BYTES = TEXT_BYTES + 8
MAX_EDITS = 8192


class Edits:
    """A list of distinct edits. Kernels get `parts`, write a draft and call `propose`."""

    def __init__(self) -> None:
        self.rows = np.zeros(MAX_EDITS, EDIT)
        self.texts = np.zeros((MAX_EDITS, EDIT_TEXT_BYTES), np.uint8)
        self._count = np.zeros(1, np.int64)
        self._hashes = np.zeros(4 * MAX_EDITS, np.int64)
        self.parts = (np.zeros(EDIT_TEXT_BYTES, np.uint8), self.rows, self.texts, self._count, self._hashes)

    def __len__(self) -> int:
        return int(self._count[0])

    def clear(self) -> None:
        self._count[0] = 0
        self._hashes[:] = 0


Parts = tuple[Bytes, EditRows, ByteRows, Numbers, Numbers]
DRAFT = 0  # the part in which the next edit's text is written


@step
def propose(edits: Parts, aim: int, at: int, replaced: int, length: int, pad_at: int, padding: int) -> None:
    draft, rows, texts, count, hashes = edits
    if count[0] == MAX_EDITS:
        return
    key = (((at * 1009 + replaced) * 1009 + length) * 1009 + pad_at) * 100003 + padding
    for index in range(length):
        key = (key ^ draft[index]) * 0x100000001B3
    key = (key ^ key >> 29) * 0x2545F4914F6CDD1D | 1
    slot = key >> 40
    while hashes[slot & len(hashes) - 1] and hashes[slot & len(hashes) - 1] != key:
        slot += 1
    if hashes[slot & len(hashes) - 1] != key:
        hashes[slot & len(hashes) - 1] = key
        move(texts[count[0]], 0, draft, 0, length)
        row = rows[count[0]]
        row["at"], row["replaced"], row["length"] = at, replaced, length
        row["pad_at"], row["padding"], row["aim"] = pad_at, padding, aim
        count[0] += 1


@kernel
def apply_edits(data: Bytes, rows: EditRows, texts: ByteRows, runs: Runs, inputs: Bytes) -> int:
    """Fill a batch with one input for each edit, and return how many fitted."""
    offset = 0
    for index in range(min(len(rows), len(runs))):
        edit = rows[index]
        at = min(edit["at"], len(data))
        resume = min(at + edit["replaced"], len(data))
        size = len(data) - (resume - at) + edit["length"]
        if offset + size + edit["padding"] > len(inputs):
            return index
        move(inputs, offset, data, 0, at)
        move(inputs, offset + at, texts[index], 0, edit["length"])
        move(inputs, offset + at + edit["length"], data, resume, len(data) - resume)
        gap = offset + min(edit["pad_at"], size)
        move(inputs, gap + edit["padding"], inputs, gap, offset + size - gap)
        fill(inputs, gap, gap + edit["padding"], 0)
        size = min(size + edit["padding"], MAX_INPUT_BYTES)
        runs[index]["offset"], runs[index]["size"] = offset, size
        offset += size
    return min(len(rows), len(runs))
