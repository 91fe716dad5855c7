"""All that a verdict rests on is read through here, so that the fast loop can repeat the reading."""

from typing import NamedTuple

from winze.binary.x86_64 import system
from winze.guard.monitor import tracee

FIELD, WORD, FRAME, STATE, VERDICT = range(1, 6)
WINDOW = 4096  # bytes of memory that are read at a time


class Question(NamedTuple):
    """FIELD: a word of the call's record, and a mask. WORD: an address, and a mask.

    FRAME: the return address of the next frame, whose base is `second` past the stack pointer or, if `first`
    is set, the frame pointer. That is saved `third` from the base, if at all.
    """

    kind: int
    first: int = 0
    second: int = 0
    third: int = 0


class Evidence:
    def __init__(self, thread: int, stop: tracee.Stop) -> None:
        self.thread, self.stop = thread, stop
        self.trail: list[tuple[Question, int]] = []
        self.is_repeatable = True
        self._stack = stop.stack
        self._frame: int | None = None
        self._window_start, self._window = 0, b""
        for index in (tracee.KIND_AND_ARCH, tracee.ADDRESS, tracee.NUMBER):
            self._field(index, -1)

    def argument(self, position: int, mask: int = -1) -> int:
        return self._field(tracee.ARGUMENTS + position, mask)

    def holds(self, address: int, content: bytes) -> bool:
        """Memory that cannot be read is given the benefit of the doubt."""
        for offset in range(-(address % 8), len(content), 8):
            part = (bytes(max(-offset, 0)), content[max(offset, 0) : offset + 8])
            wanted = _signed(b"".join(part))
            mask = _signed(part[0] + b"\xff" * len(part[1]))
            if (word := self.word(address + offset)) is None:
                break
            self.trail.append((Question(WORD, address + offset, mask), word & mask))
            if word & mask != wanted:
                return False
        return True

    def caller(self, from_frame: bool, size: int, saved_frame: int) -> int | None:
        """Go up one frame, and return the address that it returns to."""
        if from_frame and self._frame is None:
            self._frame = tracee.registers(self.thread)[system.FRAME_POINTER]
        self._stack = size + ((self._frame or 0) if from_frame else self._stack)
        if saved_frame:
            self._frame = self.word(self._stack + saved_frame) or 0
        address = self.word(self._stack - 8)
        self.trail.append((Question(FRAME, from_frame, size, saved_frame), address or 0))
        return address

    def caller_in_register(self, register: int, size: int) -> int:
        """vfork keeps its return address off the stack, which its child will overwrite."""
        self.is_repeatable = False
        self._stack += size
        return tracee.registers(self.thread)[system.FROM_DWARF[register]]

    def word(self, address: int) -> int | None:
        if not 0 <= address - self._window_start <= len(self._window) - 8:
            self._window_start, self._window = address, tracee.read(self.thread, address, WINDOW)
        if len(self._window) < 8:
            self.is_repeatable = False
            return None
        return _signed(self._window[address - self._window_start : address - self._window_start + 8])

    def _field(self, index: int, mask: int) -> int:
        value = self.stop.words[index] & mask
        self.trail.append((Question(FIELD, index, mask), value))
        return value


def _signed(content: bytes) -> int:
    return int.from_bytes(content.ljust(8, b"\0"), "little", signed=True)
