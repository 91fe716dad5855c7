"""What `winze walls` reports."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

Shown = int | float | str


class Cause(StrEnum):
    MAGIC = "magic"
    LENGTH = "length"
    CHECKSUM = "checksum"
    RANGE = "range"
    STATE = "state"
    OPTION = "option"
    RESOURCE = "resource"
    UNKNOWN = "unknown"

    @property
    def is_passable(self) -> bool:
        return self not in (Cause.OPTION, Cause.RESOURCE)


@dataclass(frozen=True)
class Location:
    function: str
    file: str | None
    line: int | None
    module: str
    address: int

    def __str__(self) -> str:
        if self.file:
            return f"{Path(self.file).name}:{self.line}"
        return f"{self.module}+{self.address:#x}"


@dataclass(frozen=True)
class Values:
    """Of the compare that decides a wall. Numbers are as the source has them, and texts are Latin-1."""

    seen: list[Shown] = field(default_factory=list)
    wanted: Shown | None = None  # one value that passes
    demand: str = ""  # all that would, in words
    seen_in_words: str = ""
    offsets: list[int] = field(default_factory=list)
    token: bytes = b""
    guess: bytes | None = None  # the example, with the token in its place; it has not been run


@dataclass(eq=False)
class Wall:
    location: Location
    inlined_into: list[Location]
    context: dict[int, str]  # lines of source by their number, or else instructions by their address
    cause: Cause
    behind: int
    inputs: int
    hides: list[str]  # functions, the largest first
    says: str  # a message in the code right behind it
    values: Values
    advice: str
    example: str  # the input that the offsets are of
    counters: frozenset[int]  # an input has passed if it takes one of these
    reached_by: frozenset[int]
    witnesses: list[bytes]
    target: int = 0  # its index among the targets
    fix: Path | None = None
    fix_crashes: bool = False


@dataclass(frozen=True)
class Unreached:
    location: Location
    blocks: int
