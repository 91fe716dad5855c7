"""A fault, and what makes two of them the same."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

HANG, LEAK, OUT_OF_MEMORY, STACK_OVERFLOW = "hang", "leak", "out-of-memory", "stack-overflow"
UNDEFINED = "undefined-behavior"

# Which of these a bad access causes depends on what happens to lie at the address.
_BAD_ACCESS = re.compile(r"SIGSEGV|SIGBUS|unknown-crash|.*-(over|under)flow|.*use-after-.*")
_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_NAME = re.compile(r"[A-Za-z_]\w*")
_ID_DIGITS = 12


class Frame(NamedTuple):
    module: str
    address: int  # in the ELF file
    start: int  # of the function around it; 0 if unknown
    function: str | None
    file: str | None
    line: int | None
    is_own: bool  # not part of libc, a sanitizer, or a language's standard library

    @property
    def routine(self) -> str:
        return self.function or f"{self.module}+{self.start:#x}"

    @property
    def spot(self) -> str:
        """Equal for all copies that a compiler has made of one line."""
        return f"{self.file}:{self.line}" if self.line else f"{self.module}+{self.address:#x}"


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str
    stack: tuple[Frame, ...]
    place: Frame | None
    marks: frozenset[str]  # two faults that share one are the same
    ids: tuple[str, ...]  # the same in other builds; a recursion has one for each of its functions
    by_sanitizer: bool = False

    def is_like(self, other: "Fault") -> bool:
        return not self.marks.isdisjoint(other.marks)


def family(kind: str) -> str:
    return "access" if kind != STACK_OVERFLOW and _BAD_ACCESS.fullmatch(kind) else kind


def lasting_id(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_ID_DIGITS]


def lasting_place(frame: Frame) -> tuple[str, ...]:
    """Names a line by its text, which stays when the line moves. Without source, by its offset."""
    try:
        if frame.file and frame.line and Path(frame.file).is_file():
            lines = Path(frame.file).read_text("latin-1").split("\n")[: frame.line]
            *before, text = ("".join(_COMMENT.sub("", line).split()) for line in lines)
            if len(_NAME.findall(text)) < 2:  # as bare as `abort();`, so its condition tells more
                text += next(filter(_NAME.search, reversed(before)), "")
            return frame.routine, text
    except (OSError, ValueError):
        pass
    return frame.routine, hex(frame.address - frame.start)
