"""From what moves a compare to the edits that should turn it. Nothing here knows any file format."""

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.arrays import (
    Bytes,
    Compares,
    Record,
    Sites,
    Texts,
)
from winze.fuzz.edits import DRAFT, Parts, propose
from winze.fuzz.influence import Influences
from winze.fuzz.kernels import kernel, move, signed, step, whole

_MASK, _BIT, _SWITCH = int(Compare.MASK), int(Compare.BIT), int(Compare.SWITCH)
_STRINGS, _MEMORY = int(Compare.STRINGS), int(Compare.MEMORY)
_MAX_PADDING = 1 << 16
_MAX_CASES = 256
_MAX_DIGITS = 18
_ZERO = ord("0")
_END = 1 << 40


@step
def _carry(
    edits: Parts, aim: int, data: np.ndarray, at: int, change: int, direction: int, width: int
) -> None:
    """Add to a number whose lowest byte is at `at`. Its higher ones follow in `direction`."""
    text, length, rest = edits[DRAFT], 0, change
    while rest and length < width and at + length * direction >= 0:
        place = at + length * direction
        rest += data[place] if place < len(data) else 0
        text[length] = rest
        rest >>= 8
        length += 1
    if direction < 0:
        for index in range(length // 2):
            text[index], text[length - 1 - index] = text[length - 1 - index], text[index]
    start = at if direction > 0 else at - length + 1
    _propose_with_room(edits, aim, start, length, length, change)


@step
def _propose_with_room(edits: Parts, aim: int, at: int, replaced: int, length: int, growth: int) -> None:
    """The number may be a length, so also try it with the bytes that it has grown by."""
    propose(edits, aim, at, replaced, length, 0, 0)
    if 1 < growth <= _MAX_PADDING // 16:
        propose(edits, aim, at, replaced, length, _END, growth)


@step
def _add_to_digits(edits: Parts, aim: int, data: np.ndarray, at: int, change: int) -> None:
    start, number, scale = at + 1, change, 1
    while start > 0 and at - start < _MAX_DIGITS and 0 <= whole(data[start - 1]) - _ZERO <= 9:
        start -= 1
        number += (whole(data[start]) - _ZERO) * scale
        scale *= 10
    if start > at:
        return
    text, length, rest = edits[DRAFT], 1 + (number < 0), abs(number) // 10
    while rest > 0:
        length, rest = length + 1, rest // 10
    rest = abs(number)
    for index in range(length - 1, -1, -1):
        text[index], rest = _ZERO + rest % 10, rest // 10
    if number < 0:
        text[0] = ord("-")
    _propose_with_room(edits, aim, start, at + 1 - start, length, change)


@step
def _add(edits: Parts, aim: int, data: np.ndarray, at: int, change: int, width: int) -> None:
    """Change the quantity that was nudged: a number that ends or starts at `at`, or the input's size."""
    if at == len(data):
        if -len(data) <= change <= _MAX_PADDING:
            propose(edits, aim, at + min(change, 0), max(-change, 0), 0, _END, max(change, 0))
    elif change:
        _carry(edits, aim, data, at, change, 1, width)
        _carry(edits, aim, data, at, change, -1, width)
        _add_to_digits(edits, aim, data, at, change)


@step
def _flip(edits: Parts, aim: int, data: np.ndarray, at: int, pattern: int, shift: int) -> None:
    """Flip the input's bits that arrive in an operand as `pattern`, given that byte `at` arrives shifted."""
    low = high = 0
    while shift + 8 * low > 0 and pattern & (1 << shift + 8 * low) - 1:
        low -= 1
    while shift + 8 * high < 56 and pattern >> shift + 8 * high + 8:
        high += 1
    for direction in (1, -1):
        start = at + (low if direction > 0 else -high)
        if start >= 0 and start + high - low < len(data):
            for byte in range(low, high + 1):
                bits, place = shift + 8 * byte, at + byte * direction
                edits[DRAFT][place - start] = data[place] ^ (
                    pattern >> bits if bits >= 0 else pattern << -bits
                )
            propose(edits, aim, start, high - low + 1, high - low + 1, 0, 0)


@step
def _bit_number(value: int) -> int:
    number = 0
    while value >> number & 1 == 0:
        number += 1
    return number


@step
def _reach(
    edits: Parts,
    aim: int,
    data: np.ndarray,
    row: Record,
    value: int,
    moved: int,
    wanted: int,
    width: int,
) -> None:
    """Bring an operand from `value` to `wanted`. The nudge in `row` took it to `moved`."""
    at, nudge = row["at"], row["step"]
    rise, gap = signed(moved - value, width), signed(wanted - value, width)
    if not gap or not rise:
        return
    if rise % nudge == 0:
        slope = rise // nudge
        if gap != -1 << 63 and gap % slope == 0:
            _add(edits, aim, data, at, gap // slope, width)
        elif at == len(data) or (gap != -1 << 63 and abs(gap // slope) < 256):
            _add(edits, aim, data, at, gap // slope + (gap > 0) * (slope > 0), 1)
    elif nudge % rise == 0:
        _add(edits, aim, data, at, gap * (nudge // rise), width)
    bit = (moved ^ value) & (-1 if width == 8 else (1 << 8 * width) - 1)
    if at < len(data) and bit & bit - 1 == 0:
        pattern = (wanted ^ value) & (-1 if width == 8 else (1 << 8 * width) - 1)
        shift = _bit_number(bit) - _bit_number(abs(nudge))
        # The operand's lowest byte speaks for all of it.
        if shift < 8 or (pattern >> shift << shift == pattern and pattern >> shift < 256):
            _flip(edits, aim, data, at, pattern, shift)


@step
def _replace_text(
    edits: Parts, aim: int, at: int, old_length: int, text: np.ndarray, length: int, kind: int
) -> None:
    for ending in range(1 if kind == _MEMORY else 2):
        for replaced in (length + ending, old_length):
            move(edits[DRAFT], 0, text, 0, length)
            edits[DRAFT][length] = 0
            propose(edits, aim, at, replaced, length + ending, 0, 0)


@kernel
def propose_from_influences(
    edits: Parts,
    data: Bytes,
    influences: Influences,
    base: Compares,
    base_texts: Texts,
    sites: Sites,
) -> None:
    for index in range(len(influences)):
        row = influences[index]
        record = base[row["record"]]
        site = whole(record["site"])
        kind, width = whole(sites[site]["kind"]), whole(sites[site]["width"])
        value, other = whole(record["left"]), whole(record["right"])
        moved, other_moved = row["left"], row["right"]
        if kind >= _STRINGS:
            if other_moved:
                value, other = other, value
            if row["at"] >= moved:
                _replace_text(
                    edits,
                    row["record"],
                    row["at"] - moved,
                    value,
                    base_texts[record["text"], 1 - other_moved],
                    other,
                    kind,
                )
            continue
        if signed(moved - value, width) == 0:
            value, other, moved = other, value, other_moved
            kind = _MASK if kind == _BIT else kind
        elif signed(other_moved - other, width):
            value, other, moved = value - other, 0, moved - other_moved
        if width == 8 and other == 0 and value >> 44 >= 5 and value >> 47 == 0:
            continue  # a pointer, checked for null
        # Each kind wants a run of values, from `first` for `count`.
        first, count = other, 1
        if kind == _MASK:
            first = value & ~other if signed(value & other, width) else value | other & -other
        elif kind == _BIT:
            first, count = value & -8 * width, 8 * width
        elif kind == _SWITCH:
            first, count = 0, min(signed(other, width) & 0xFFFF, _MAX_CASES) + 2
        elif sites[site]["ordered"]:
            first, count = other - 1, 3
        elif not signed(value | other, width):
            first = 1
        for offset in range(count):
            if kind != _BIT or (other >> offset ^ other >> (value & 8 * width - 1)) & 1:
                _reach(edits, row["record"], data, row, value, moved, first + offset, width)
