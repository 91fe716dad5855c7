"""Machine code with holes, and what a compare probe reports."""

import re
from enum import IntEnum
from typing import NamedTuple

_HOLE = re.compile(r"([{\[])(\w+)(?:\+(\d))?[}\]]")


class Hole(NamedTuple):
    name: str
    offset: int
    anchor: int  # the offset that a relative hole counts from; 0 for a plain number


class Template:
    """Hex with 32-bit holes: `[name]` is a number, `{name}` the distance to a place.

    The distance counts from the end of the hole, or N bytes further for `{name+N}`.
    """

    def __init__(self, *parts: str) -> None:
        first, *rest = _HOLE.split(" ".join(parts))
        self.code = bytes.fromhex(first)
        self.holes: dict[str, Hole] = {}
        for bracket, name, further, literal in zip(*[iter(rest)] * 4, strict=True):
            anchor = len(self.code) + 4 + int(further or 0) if bracket == "{" else 0
            self.holes[name] = Hole(name, len(self.code), anchor)
            self.code += bytes(4) + bytes.fromhex(literal)


class Compare(IntEnum):
    """How to read the two values that a compare probe reports."""

    INTEGERS = 0
    MASK = 1  # a value and the bits of it that are tested
    BIT = 2  # a bit's number and the set that it is looked up in
    FLOATS = 3
    SWITCH = 4  # a case number and the highest one
    STRINGS = 5
    BOUNDED_STRINGS = 6
    MEMORY = 7


class CompareProbe(NamedTuple):
    code: Template  # holes: site, log, and operand for a PC-relative one
    kind: Compare
    width: int
    reads_result: bool  # goes after the instruction
