"""The outline of an instruction's bytes: its prefixes and its opcode."""

from typing import NamedTuple

import numpy as np

from winze.diff.answers import SIZE_AT
from winze.fuzz.kernels import step, whole

LEGACY_PREFIXES = b"\xf0\xf2\xf3\x66\x67\x2e\x36\x3e\x26\x64\x65"
# A stray REX is one that another prefix follows, so that it does nothing.
LOCK, REPNE, REP, OPERAND_SIZE, ADDRESS_SIZE, NULL_SEGMENT, FS_GS, STRAY_REX, REX, REX_W = (
    1 << bit for bit in range(10)
)
PREFIX_NAMES = {
    LOCK: "lock",
    REPNE: "f2",
    REP: "f3",
    OPERAND_SIZE: "66",
    ADDRESS_SIZE: "67",
    NULL_SEGMENT: "cs/ds/es/ss",
    FS_GS: "fs/gs",
    STRAY_REX: "stray REX",
    REX: "REX",
}
_PREFIX_OF = np.zeros(256, np.int64)
_PREFIX_OF[list(LEGACY_PREFIXES)] = [
    LOCK,
    REPNE,
    REP,
    OPERAND_SIZE,
    ADDRESS_SIZE,
    *[NULL_SEGMENT] * 4,
    FS_GS,
    FS_GS,
]
_PREFIX_OF[0x40:0x48], _PREFIX_OF[0x48:0x50] = REX, REX | REX_W

# An opcode is a byte, with its space above it: 0x0F84 is the second byte of jz.
ONE_BYTE, TWO_BYTES, SPACE_38, SPACE_3A, VEX, XOP, EVEX = 0x00, 0x0F, 0x38, 0x3A, 0xC4, 0x8F, 0x62

# What an EVEX prefix can ask for. Each instruction allows some of these, so each can be a fault of its own.
# An option is on if these bits, of the byte at this offset, are not plain. The last are the likeliest causes.
_OPTIONS = {
    "W": (2, 0x80, 0x00),
    "long vector": (3, 0x60, 0x00),
    "second source": (2, 0x78, 0x78),
    "high register": (1, 0xF0, 0xF0),
    "high second source": (3, 0x08, 0x08),
    "mask": (3, 0x07, 0x00),
    "reserved vector length": (3, 0x20, 0x00),
    "broadcast": (3, 0x10, 0x00),
    "rounding": (3, 0x10, 0x00),
    "zeroing": (3, 0x80, 0x00),
    "zeroing without a mask": (3, 0x80, 0x00),
}
OPTION_NAMES, OPTION_FIELDS = list(_OPTIONS), np.array(list(_OPTIONS.values()))
_LONG, _, _, _, _MASK, _RESERVED_LENGTH, _BROADCAST, _ROUNDING, _ZEROING, _UNMASKED = (
    1 << bit for bit in range(1, len(_OPTIONS))
)


class Outline(NamedTuple):
    prefixes: int
    prefix_count: int
    opcode: int
    after_opcode: int  # the place of the next byte
    modrm: int  # that byte
    options: int


@step
def outline(code: np.ndarray) -> Outline:
    prefixes = count = 0
    while count < code[SIZE_AT] and _PREFIX_OF[code[count]]:
        if prefixes & REX:
            prefixes = prefixes & ~(REX | REX_W) | STRAY_REX
        prefixes |= _PREFIX_OF[code[count]]
        count += 1
    first, second = _byte(code, count), _byte(code, count + 1)
    space, skipped = ONE_BYTE, 0
    if first == TWO_BYTES:
        space, skipped = (second, 2) if second in (SPACE_38, SPACE_3A) else (TWO_BYTES, 1)
    elif first in (VEX, 0xC5):
        space, skipped = VEX, 3 if first == VEX else 2
    elif first == XOP and second & 31 >= 8:
        space, skipped = XOP, 3
    elif first == EVEX:
        space, skipped = EVEX, 4
    at = count + skipped
    modrm = _byte(code, at + 1)
    options = _options(code, count, modrm) if space == EVEX else 0
    return Outline(prefixes, count, space << 8 | _byte(code, at), at + 1, modrm, options)


@step
def _options(code: np.ndarray, start: int, modrm: int) -> int:
    options = 0
    for bit in range(len(OPTION_FIELDS)):
        if _byte(code, start + OPTION_FIELDS[bit, 0]) & OPTION_FIELDS[bit, 1] != OPTION_FIELDS[bit, 2]:
            options |= 1 << bit
    options &= ~(_ROUNDING if modrm >> 6 != 3 else _BROADCAST) & ~(_UNMASKED if options & _MASK else _ZEROING)
    if options & _ROUNDING:  # its mode takes the place of the length
        return options & ~(_LONG | _RESERVED_LENGTH)
    return options if _byte(code, start + 3) & 0x40 else options & ~_RESERVED_LENGTH


@step
def _byte(code: np.ndarray, at: int) -> int:
    return whole(code[at]) if at < SIZE_AT else 0
