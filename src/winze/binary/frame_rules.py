"""How to get from an instruction to its caller's frame: DWARF's call frame instructions (section 6.4)."""

from typing import NamedTuple

from winze.binary.unwind import CommonEntry, Cursor, Read, common_entry

_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0  # these carry an operand in their low six bits
_ADVANCES = {0x02: 1, 0x03: 2, 0x04: 4}
_NOTHING, _OFFSET_EXTENDED, _RESTORE_EXTENDED, _UNDEFINED, _SAME, _REGISTER = 0x00, *range(0x05, 0x0A)
_REMEMBER, _RECALL, _BASE_AND_OFFSET, _BASE, _BASE_OFFSET, _BASE_EXPRESSION, _EXPRESSION = range(0x0A, 0x11)
_SIGNED_OFFSET, _ARGUMENTS_SIZE = 0x11, 0x2E


class Saved(NamedTuple):
    """Where the caller's value of a register is. With neither field, it cannot be known."""

    offset: int | None = None  # from the frame's base
    register: int | None = None


OUTERMOST = Saved(register=-1)  # the return address of a thread's first frame


class FrameRule(NamedTuple):
    """The frame's base, which is the caller's stack pointer, is a register plus an offset."""

    register: int | None
    offset: int
    saved: dict[int, Saved]  # by DWARF's register number; the others are unchanged


def frame_rule(read: Read, entry: int, address: int) -> tuple[FrameRule, Saved] | None:
    """The rule at an address, and the place of the return address. None if the entry does not say."""
    try:
        cursor = Cursor(read, entry)
        end = cursor.fixed(4) + 4
        shared = Cursor(read, entry + 4 - cursor.fixed(4))
        shared_end = shared.fixed(4) + 4
        shared.fixed(4)
        common = common_entry(shared)
        distance, size = address - cursor.pointer(common.address), cursor.number(common.address)
        if not 0 <= distance < size:
            return None
        if common.augmented:
            _skip_block(cursor)
        initial = _run(shared, shared_end, common, FrameRule(None, 0, {}), distance)
        rule = _run(cursor, end, common, initial, distance)
    except LookupError:
        return None
    return rule, rule.saved.get(common.return_column, Saved(register=common.return_column))


def _run(cursor: Cursor, end: int, common: CommonEntry, initial: FrameRule, distance: int) -> FrameRule:
    base, offset, saved = initial.register, initial.offset, dict(initial.saved)
    remembered = []
    while cursor.offset < end and distance >= 0:
        code = cursor.byte()
        short, operand = code & 0xC0, code & 0x3F
        if short == _ADVANCE or code in _ADVANCES:
            distance -= (operand if short else cursor.fixed(_ADVANCES[code])) * common.code_alignment
        elif short == _OFFSET or code in (_OFFSET_EXTENDED, _SIGNED_OFFSET):
            register = operand if short else cursor.leb128()
            saved[register] = Saved(cursor.leb128(code == _SIGNED_OFFSET) * common.data_alignment)
        elif short == _RESTORE or code in (_RESTORE_EXTENDED, _SAME):
            register = operand if short else cursor.leb128()
            saved.pop(register, None)
            if code != _SAME and register in initial.saved:
                saved[register] = initial.saved[register]
        elif code in (_UNDEFINED, _REGISTER, _EXPRESSION):
            register = cursor.leb128()
            if code == _EXPRESSION:
                _skip_block(cursor)
                saved[register] = Saved()
            else:
                saved[register] = OUTERMOST if code == _UNDEFINED else Saved(register=cursor.leb128())
        elif code == _REMEMBER:
            remembered.append((base, offset, dict(saved)))
        elif code == _RECALL:
            base, offset, saved = remembered.pop()
        elif code in (_BASE_AND_OFFSET, _BASE, _BASE_OFFSET):
            base = base if code == _BASE_OFFSET else cursor.leb128()
            offset = offset if code == _BASE else cursor.leb128()
        elif code == _BASE_EXPRESSION:
            _skip_block(cursor)
            base = None
        elif code == _ARGUMENTS_SIZE:
            cursor.leb128()
        elif code != _NOTHING:
            raise LookupError(code)
    return FrameRule(base, offset, saved)


def _skip_block(cursor: Cursor) -> None:
    size = cursor.leb128()
    cursor.offset += size
