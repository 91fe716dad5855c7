"""From exec to the program's entry point: the time of the loader, which ends with installing the filter."""

import os
import struct
from pathlib import Path

from winze.binary.x86_64 import system
from winze.errors import MachineError, TargetError
from winze.guard import bpf
from winze.guard.monitor import tracee
from winze.guard.monitor.layout import regions
from winze.guard.programs import gains_privileges, refusal_of_privileges

_AT_ENTRY, _ELF_64 = 9, 2
_SET_FILTER, _ALL_THREADS = 1, 1
_STACK_GAP = 256


class Start:
    """The thread stops at every call until it comes to a breakpoint at the entry point."""

    def __init__(self, thread: int) -> None:
        program = Path(f"/proc/{thread}/exe")
        try:
            vector = Path(f"/proc/{thread}/auxv").read_bytes()
            name = Path(os.readlink(program))
            with program.open("rb") as file:
                is_wide = file.read(5)[4] == _ELF_64
        except PermissionError:
            raise TargetError(
                f"Process {thread} started a program that winze may not read, so it cannot be modelled.\n"
                "Make the file readable, or run it outside the guard."
            ) from None
        if gains_privileges(program, even_own=False):
            raise refusal_of_privileges(name)
        if not is_wide:
            raise TargetError(
                f"{name} is a 32-bit program, which the guard cannot model.\nRun it outside the guard."
            )
        self.entry = dict(struct.iter_unpack("<2Q", vector)).get(_AT_ENTRY, 0)  # empty if just killed
        first = tracee.registers(thread)[system.PROGRAM_COUNTER]
        is_static = first == self.entry
        self._loader = [each for each in regions(thread) if each.start <= first < each.end and not is_static]
        self._code = tracee.read(thread, self.entry, 8)
        self._registers: list[int] | None = None
        self._patch(thread, system.BREAKPOINT)

    def is_in_loader(self, address: int) -> bool:
        return any(region.start < address <= region.end for region in self._loader)

    def has_arrived(self, thread: int) -> bool:
        """If the thread is at the breakpoint, remove that."""
        values = tracee.registers(thread)
        if values[system.PROGRAM_COUNTER] != self.entry + len(system.BREAKPOINT):
            return False
        values[system.PROGRAM_COUNTER] = self.entry
        tracee.set_registers(thread, values)
        self._patch(thread, b"")
        return True

    def install(self, thread: int, program: bytes) -> None:
        """Make the thread call seccomp itself. `finish` undoes the traces when that returns."""
        values = tracee.registers(thread)
        self._registers = values.copy()
        header = (values[system.STACK_POINTER] - _STACK_GAP - len(program) - 16) & -16
        tracee.write(
            thread, header, struct.pack("<2Q", len(program) // bpf.INSTRUCTION.size, header + 16) + program
        )
        values[system.STACK_POINTER], values[system.NUMBER] = header, system.SECCOMP
        for register, value in zip(system.ARGUMENTS, (_SET_FILTER, _ALL_THREADS, header), strict=False):
            values[register] = value
        tracee.set_registers(thread, values)
        self._patch(thread, system.SYSTEM_CALL)

    def is_installing(self, stop: tracee.Stop) -> bool:
        return self._registers is not None and stop.address == self.entry + len(system.SYSTEM_CALL)

    def finish(self, thread: int, result: int) -> None:
        if result:
            cause = os.strerror(-result) if result < 0 else "a thread already has a filter of its own"
            raise MachineError(
                f"The kernel refused the system-call filter: {cause}.\nIt needs CONFIG_SECCOMP_FILTER."
            )
        assert self._registers
        tracee.set_registers(thread, self._registers)
        self._patch(thread, b"")

    def _patch(self, thread: int, code: bytes) -> None:
        tracee.write(thread, self.entry, code + self._code[len(code) :])
