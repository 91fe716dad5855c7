"""Looking at and steering a stopped thread (see ptrace(2))."""

import ctypes
import os
import struct
from typing import NamedTuple

from winze.binary.x86_64 import system

PEEK_REGISTER, POKE, CONTINUE, TO_NEXT_CALL, LISTEN, CALL_INFO = 3, 5, 7, 24, 0x4208, 0x420E
_GET_REGISTERS, _SET_REGISTERS, _EVENT_MESSAGE, _SEIZE = 12, 13, 0x4201, 0x4206
FORK, VFORK, CLONE, EXEC, SECCOMP, GROUP_STOP = 1, 2, 3, 4, 7, 128
CALL_STOP = 0x85  # SIGTRAP, marked
ALL_THREADS = 0x40000000
_MARK_CALL_STOPS, _KILL_ON_EXIT = 1, 1 << 20
_OPTIONS = _MARK_CALL_STOPS | _KILL_ON_EXIT | sum(1 << event for event in (FORK, VFORK, CLONE, EXEC, SECCOMP))
EXIT_STOP = 2

# The 64-bit words of struct ptrace_syscall_info.
KIND_AND_ARCH, ADDRESS, STACK, NUMBER, ARGUMENTS = range(5)
INFO_WORDS = 11
_INFO = struct.Struct(f"<{INFO_WORDS}q")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long
Registers = ctypes.c_int64 * system.REGISTER_COUNT
_Vector = ctypes.c_uint64 * 2


class Stop(NamedTuple):
    """A thread at a system call."""

    words: tuple[int, ...]

    @property
    def is_exit(self) -> bool:
        return self.words[KIND_AND_ARCH] & 0xFF == EXIT_STOP

    @property
    def is_native(self) -> bool:
        arch = self.words[KIND_AND_ARCH] >> 32 & 0xFFFFFFFF
        return arch == system.AUDIT_ARCH and (self.number < 0 or not self.number & system.OTHER_ABI_BIT)

    @property
    def address(self) -> int:
        return self.words[ADDRESS]

    @property
    def stack(self) -> int:
        return self.words[STACK]

    @property
    def number(self) -> int:
        """At an exit stop, the result."""
        return self.words[NUMBER]


def _ptrace(request: int, thread: int, address: int = 0, data: object = 0) -> None:
    """Raises ProcessLookupError if the thread has been killed meanwhile."""
    if _libc.ptrace(request, thread, address, data) == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def seize(process: int) -> None:
    _ptrace(_SEIZE, process, 0, _OPTIONS)


def resume(thread: int, how: int, signal: int = 0) -> None:
    _ptrace(how, thread, 0, signal)


def current_call(thread: int) -> Stop:
    buffer = ctypes.create_string_buffer(_INFO.size)
    _ptrace(CALL_INFO, thread, _INFO.size, buffer)
    return Stop(_INFO.unpack(buffer))


def event_message(thread: int) -> int:
    message = ctypes.c_ulong()
    _ptrace(_EVENT_MESSAGE, thread, 0, ctypes.byref(message))
    return message.value


def registers(thread: int) -> list[int]:
    values = Registers()
    _ptrace(_GET_REGISTERS, thread, 0, values)
    return list(values)


def is_stopped(thread: int) -> bool:
    try:
        registers(thread)
    except ProcessLookupError:
        return False
    return True


def set_registers(thread: int, values: list[int]) -> None:
    _ptrace(_SET_REGISTERS, thread, 0, Registers(*values))


def refuse_call(thread: int, error: int) -> None:
    """The kernel skips the call, and it returns this error."""
    values = registers(thread)
    values[system.PENDING_NUMBER], values[system.RESULT] = -1, -error
    set_registers(thread, values)


def read(thread: int, address: int, size: int) -> bytes:
    """As many of the bytes as can be read."""
    buffer = ctypes.create_string_buffer(size)
    local, remote = _Vector(ctypes.addressof(buffer), size), _Vector(address, size)
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    count = _libc.process_vm_readv(thread, local, one, remote, one, none)
    return buffer.raw[: max(count, 0)]


def write(thread: int, address: int, content: bytes) -> None:
    """Also into code. The content fills whole words."""
    for index, (word,) in enumerate(struct.iter_unpack("<Q", content)):
        _ptrace(POKE, thread, address + 8 * index, word)


def status_field(thread: int, name: str) -> str:
    try:
        with open(f"/proc/{thread}/status", "rb") as file:
            return file.read().partition(f"\n{name}:".encode())[2].split()[0].decode()
    except FileNotFoundError:
        raise ProcessLookupError from None
