"""Function bounds and exception landing pads, from .eh_frame and the tables that it points to.

No library exposes the language-specific tables. The formats are those of the Linux Standard Base
("Exception Frames") and of the Itanium C++ ABI.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

_OMITTED = 0xFF
_FIXED_SIZES = {0: 8, 2: 2, 3: 4, 4: 8}
_SIGNED, _LEB128, _PC_RELATIVE = 0x08, 0x01, 0x10

Read = Callable[[int], memoryview]


class Frame(NamedTuple):
    start: int
    end: int
    landing_pads: list[int]
    entry: int  # the address of its record
    personality: int  # the routine that runs its exception handlers, or a pointer to that; else 0


class CommonEntry(NamedTuple):
    address: int
    table: int
    augmented: bool
    signal_frame: bool
    personality: int
    code_alignment: int
    data_alignment: int
    return_column: int


class Cursor:
    """Reads encoded values. Running off the end of the segment raises IndexError."""

    def __init__(self, read: Read, address: int) -> None:
        self.data, self.base, self.offset = read(address), address, 0

    def byte(self) -> int:
        self.offset += 1
        return self.data[self.offset - 1]

    def fixed(self, size: int, signed: bool = False) -> int:
        self.offset += size
        if self.offset > len(self.data):
            raise IndexError
        return int.from_bytes(self.data[self.offset - size : self.offset], "little", signed=signed)

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift if signed and byte & 0x40 else 0)
        raise IndexError

    def number(self, encoding: int) -> int:
        signed = bool(encoding & _SIGNED)
        if encoding & 7 == _LEB128:
            return self.leb128(signed)
        return self.fixed(_FIXED_SIZES[encoding & 7], signed)

    def pointer(self, encoding: int) -> int:
        place = self.base + self.offset
        value = self.number(encoding)
        return value + place if value and encoding & 0x70 == _PC_RELATIVE else value


def frames(read: Read, index_address: int | None, section: int | None) -> list[Frame]:
    """Every function that has an unwind entry. A damaged table gives the entries before the damage."""
    found: list[Frame] = []
    try:
        if index_address:
            index = Cursor(read, index_address)
            _version, frame_encoding, *_ = (index.byte() for _ in range(4))
            section = index.pointer(frame_encoding)
        if section:
            found.extend(_entries(read, section))
    except LookupError:
        pass
    return found


def _entries(read: Read, address: int) -> Iterator[Frame]:
    cursor = Cursor(read, address)
    common: dict[int, CommonEntry] = {}
    while length := cursor.fixed(4):
        body = cursor.offset
        if distance := cursor.fixed(4):
            encodings = common[body - distance]
            start = cursor.pointer(encodings.address)
            size = cursor.number(encodings.address)
            table = 0
            if encodings.augmented and cursor.leb128() and encodings.table != _OMITTED:
                table = cursor.pointer(encodings.table)
            # The entry for the return from a signal handler starts inside the instruction before.
            if not encodings.signal_frame:
                pads = _landing_pads(read, table, start) if table else []
                yield Frame(start, start + size, pads, address + body - 4, encodings.personality)
        else:
            common[body - 4] = common_entry(cursor)
        cursor.offset = body + length


def common_entry(cursor: Cursor) -> CommonEntry:
    version = cursor.byte()
    augmentation = bytes(iter(cursor.byte, 0))
    alignments = cursor.leb128(), cursor.leb128(signed=True)
    return_column = cursor.byte() if version == 1 else cursor.leb128()
    address, table, personality = 0, _OMITTED, 0
    for letter in augmentation.decode("latin-1"):
        if letter == "z":
            cursor.leb128()
        elif letter == "R":
            address = cursor.byte()
        elif letter == "L":
            table = cursor.byte()
        elif letter == "P":
            personality = cursor.pointer(cursor.byte())
    kind = augmentation.startswith(b"z"), b"S" in augmentation
    return CommonEntry(address, table, *kind, personality, *alignments, return_column)


def _landing_pads(read: Read, table: int, function: int) -> list[int]:
    cursor = Cursor(read, table)
    base_encoding = cursor.byte()
    base = function if base_encoding == _OMITTED else cursor.pointer(base_encoding)
    if cursor.byte() != _OMITTED:
        cursor.leb128()
    encoding = cursor.byte()
    end = cursor.leb128() + cursor.offset
    pads = []
    while cursor.offset < end:
        _start, _length, pad = (cursor.number(encoding) for _ in range(3))
        cursor.leb128()  # action
        if pad:
            pads.append(base + pad)
    return pads
