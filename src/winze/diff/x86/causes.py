"""What an example's bytes say: which prefixes cause a disagreement, and whether processors differ too."""

import numpy as np

from winze.diff.verdicts import ADDRESS, CONTENT, CRASHED, LENGTH, MNEMONIC, SEGMENT, VALIDITY
from winze.diff.x86.encoding import (
    LOCK,
    ONE_BYTE,
    OPERAND_SIZE,
    PREFIX_NAMES,
    REP,
    REPNE,
    REX,
    REX_W,
    SPACE_3A,
    SPACE_38,
    STRAY_REX,
    TWO_BYTES,
)

_NEAR_BRANCHES = {
    0xE8,
    0xE9,
    0xEB,
    0xC2,
    0xC3,
    *range(0x70, 0x80),
    *range(0xE0, 0xE4),
    *range(0x0F80, 0x0F90),
}
_FAR_POINTER_LOADS = {0x0FB2, 0x0FB4, 0x0FB5}
_HINTS = range(0x0F18, 0x0F20)
_SELECTORS = (OPERAND_SIZE, REP, REPNE)


def prefixes_at_fault(verdict: np.void) -> str:
    """Those of a minimal example, unless they merely select its instruction. Empty if there are none."""
    prefixes, space = int(verdict["prefixes"]) & ~REX_W, int(verdict["opcode"]) >> 8
    is_legacy = space in (ONE_BYTE, TWO_BYTES, SPACE_38, SPACE_3A)
    if is_legacy:
        prefixes &= ~REX
        if space != ONE_BYTE and (prefixes & sum(_SELECTORS)).bit_count() == 1:
            prefixes &= ~sum(_SELECTORS)
    names = " + ".join(name for bit, name in PREFIX_NAMES.items() if prefixes & bit)
    return names and (names if is_legacy else f"{names} before VEX, XOP or EVEX")


def vendor_difference(verdict: np.void) -> str:
    """Why processors themselves differ on these bytes, by Intel's and AMD's manuals. Empty if they do not."""
    kind, opcode, prefixes = int(verdict["kind"]), int(verdict["opcode"]), int(verdict["prefixes"])
    group, is_wide = int(verdict["modrm"]) >> 3 & 7, bool(prefixes & REX_W)
    is_narrow = bool(prefixes & OPERAND_SIZE) and not is_wide
    renamed = kind == CONTENT and verdict["aspect"] == MNEMONIC
    if prefixes & LOCK and opcode in (0x0F20, 0x0F22) and group == 0:
        return "AMD reads lock on a move of cr0 as cr8, and Intel rejects it"
    if kind == CRASHED or prefixes & (LOCK | STRAY_REX) or verdict["aspect"] in (ADDRESS, SEGMENT):
        return ""
    is_near_branch = opcode in _NEAR_BRANCHES or (opcode == 0xFF and group in (2, 4))
    if is_near_branch and is_narrow and kind in (LENGTH, CONTENT) and not renamed:
        return "Intel ignores 66 on a near branch, and AMD obeys it"
    if (opcode in _FAR_POINTER_LOADS or (opcode == 0xFF and group in (3, 5))) and is_wide and kind == CONTENT:
        return "Intel obeys REX.W on a far pointer, and AMD ignores it"
    if opcode == 0x63 and is_narrow and kind == CONTENT:
        return "a 16-bit movsxd reads two bytes on Intel and four on AMD"
    if opcode in (0x0FFF, 0x0FB9) and kind in (LENGTH, VALIDITY):
        return "processors differ on whether ud0 and ud1 have a ModRM byte"
    # With more prefixes, a decoder may have taken the wrong one to select the instruction.
    if renamed and prefixes & ~(REX | REX_W) in (0, *_SELECTORS) and verdict["prefix_count"] <= 1:
        if opcode in (0x0F09, 0x0FBC, 0x0FBD) and prefixes == REP:
            return "older processors ignore this f3"
        if opcode in _HINTS:
            return "this is a no-op on processors without the extension"
    if kind == VALIDITY and opcode in (0x0F3F, 0x0FA6, 0x0FA7):
        return "only VIA's processors have it"
    if kind == VALIDITY and opcode in (0x0F0E, 0x0F0F) and not prefixes:
        return "only AMD's older processors have 3DNow!"
    return ""
