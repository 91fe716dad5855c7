"""Decoded instructions as columns, in terms that hold for any processor."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from functools import cached_property, reduce
from operator import or_

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indexes = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Flow(IntEnum):
    NEXT = 0
    PADDING = 1  # what compilers and linkers fill gaps with
    SYSTEM_CALL = 2
    CALL = 3
    INDIRECT_CALL = 4
    BRANCH = 5
    JUMP = 6
    INDIRECT_JUMP = 7
    RETURN = 8
    TRAP = 9
    UNSUPPORTED = 10  # not an instruction, or one that cannot run at another address


class FlagUse(IntFlag):
    READS = 1
    READS_ORDER = 2  # asks more than whether two values were equal
    WRITES = 4
    NEEDS_KEPT = 8  # reads a flag that a counter would change
    REPLACES = 16  # overwrites every flag that a counter would change


@dataclass(frozen=True)
class Instructions:
    """One row per instruction, by rising address."""

    address: Indexes
    size: NDArray[np.uint8]
    flow: NDArray[np.uint8]
    flags: NDArray[np.uint8]
    target: Indexes  # of a direct call, branch or jump; else 0
    reference: Indexes  # the address of a PC-relative operand; else 0
    constant: Indexes  # a number that may be an address, in code with fixed addresses; else 0

    def __len__(self) -> int:
        return len(self.address)

    def at(self, addresses: ArrayLike) -> Indexes:
        """The row of the instruction that starts at each address, or -1."""
        wanted = np.asarray(addresses, np.int64)
        rows = np.searchsorted(self.address, wanted).clip(max=len(self) - 1)
        return np.where(self.address[rows] == wanted, rows, -1)

    def flows(self, *kinds: Flow) -> Mask:
        return np.asarray(reduce(or_, (self.flow == np.uint8(kind) for kind in kinds)))

    def uses(self, use: FlagUse) -> Mask:
        return np.asarray(self.flags & np.uint8(use) != 0)

    def mask(self, rows: Indexes) -> Mask:
        """True at the given rows, ignoring -1."""
        mask = np.zeros(len(self), bool)
        mask[rows[rows >= 0]] = True
        return mask

    @cached_property
    def end(self) -> Indexes:
        return self.address + self.size

    @cached_property
    def target_row(self) -> Indexes:
        rows = np.full(len(self), -1)
        direct = np.flatnonzero(self.target)
        rows[direct] = self.at(self.target[direct])
        return rows

    @cached_property
    def falls_through(self) -> Mask:
        return np.asarray(self.flow <= Flow.BRANCH)

    @cached_property
    def fallen_into(self) -> Mask:
        """Whether the instruction before leads here. Padding behind a jump leads nowhere."""
        before = previous(~self.flows(Flow.PADDING))
        adjacent = np.append(False, self.end[:-1] == self.address[1:])
        return np.asarray(adjacent & (before >= 0) & self.falls_through[before])


def previous(mask: Mask) -> Indexes:
    """For each row, the nearest earlier row where the mask holds, or -1."""
    latest = np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -1))
    return np.append(-1, latest[:-1])


def following(mask: Mask) -> Indexes:
    """For each row, the nearest row from there on where the mask holds, or the number of rows."""
    return np.minimum.accumulate(np.where(mask, np.arange(len(mask)), len(mask))[::-1])[::-1]
