"""The texts among a module's constants: its keywords, and often examples of what it reads."""

import re

from winze.binary.elf import Elf
from winze.binary.instructions import Indexes

_MAX_LENGTH = 200
_TEXT = rb"[\t\n -~]{%d,%d}(?=\0)"
_POINTED_AT = re.compile(_TEXT % (1, _MAX_LENGTH))
_UNPROMPTED = re.compile(rb"(?<=\0)" + _TEXT % (3, _MAX_LENGTH))


def find_strings(elf: Elf, taken: Indexes) -> tuple[bytes, ...]:
    """In the order of `taken`, the addresses that code and data mention, so that a table's stay together.

    Going by address also finds the texts that the linker has merged with the end of another.
    """
    found: list[bytes] = []
    for start, end in elf.constant_ranges:
        content = bytes(elf.read(start, end - start))
        offsets = dict.fromkeys((taken[(taken >= start) & (taken < end)] - start).tolist())
        found += (text[0] for offset in offsets if (text := _POINTED_AT.match(content, offset)))
        if not elf.position_independent:  # its tables of addresses have no relocations
            found += _UNPROMPTED.findall(content)
    return tuple(dict.fromkeys(found))
