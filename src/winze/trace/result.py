"""What one traced run did. Addresses are those of the ELF file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    function: str
    file: str
    line: int


@dataclass(slots=True)
class Block:
    module: str
    function: str
    address: int
    places: list[Place]  # the line, then each call that it was inlined into
    count: int = 0
    first: int | None = None
    last: int | None = None
    first_seconds: float | None = None
    last_seconds: float | None = None


class Edge(NamedTuple):
    source: int | None  # None for an indirect jump that could be any of several
    target: int
    kind: str
    count: int  # type: ignore[assignment]
    leaves_to: str | None  # the name of the target, if it lies in another function


@dataclass
class Function:
    module: str
    name: str
    symbol: str
    address: int
    blocks: list[Block]
    edges: list[Edge]
    listing: Callable[[int], list[str]]  # the text of the block at an address

    @property
    def ran(self) -> bool:
        return any(block.count for block in self.blocks)


class Unwatched(NamedTuple):
    module: str
    function: str
    reason: str


@dataclass
class Trace:
    command: list[str]
    status: int  # the exit status, or minus the signal that ended the program
    seconds: float
    functions: list[Function]
    unwatched: list[Unwatched]

    @property
    def blocks(self) -> list[Block]:
        return [block for function in self.functions for block in function.blocks]
