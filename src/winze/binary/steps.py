"""What instructions read and write, in terms that hold for any processor."""

import pickle
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from winze import cache
from winze.binary.codemap import CodeMap
from winze.binary.instructions import Indexes

# Bases of an address, other than a register's number.
FIXED, THREAD = -1, -2


class Memory(NamedTuple):
    base: int
    offset: int
    size: int
    indexed: bool = False


class Number(NamedTuple):
    value: int


class Address(NamedTuple):
    of: Memory


Operand = int | Memory | Number | Address  # an int is a register's number


class Operation(Enum):
    COPY = auto()
    ADD = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    COMPARE = auto()
    CONDITION = auto()  # its result is that of the compare before it
    CHOOSE = auto()  # that compare picks one of its operands
    OTHER = auto()


class Step(NamedTuple):
    operation: Operation
    reads: tuple[Operand, ...]
    registers: int = 0  # a bit for each that it writes
    store: Memory | None = None


class Relation(NamedTuple):
    symbol: str  # as in C
    signed: bool = False

    def negated(self) -> "Relation":
        opposites = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
        return self._replace(symbol=opposites[self.symbol])

    def mirrored(self) -> "Relation":
        return self._replace(symbol=self.symbol.translate(str.maketrans("<>", "><")))

    @property
    def is_ordered(self) -> bool:
        return self.symbol not in ("==", "!=")


ACCESS = np.dtype([("row", "i8"), ("base", "i8"), ("offset", "i8"), ("size", "i8")])


@dataclass(frozen=True)
class Writes:
    """An index of a whole module. Accesses with an index register are left out."""

    registers: NDArray[np.uint64]  # by row
    stores: np.ndarray  # of ACCESS, by rising row
    addresses: np.ndarray  # of ACCESS: those that are computed, so that other code may write there
    frame_setups: Indexes  # rows that make the frame register point into the stack


def writes(path: Path, found: CodeMap) -> Writes:
    def fill(folder: Path) -> None:
        from winze.binary.x86_64.steps import index_writes  # its library is slow to import

        (folder / "writes.pickle").write_bytes(pickle.dumps(index_writes(found)))

    folder = cache.entry(f"{cache.content_key(path)}-writes", fill)
    loaded: Writes = pickle.loads((folder / "writes.pickle").read_bytes())
    return loaded
