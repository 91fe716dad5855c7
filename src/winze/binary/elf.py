"""What the code map needs from an ELF file, as plain values."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import lief

from winze.binary import unwind
from winze.errors import TargetError

lief.logging.disable()

_FUNCTION_TYPES = (lief.ELF.Symbol.TYPE.FUNC, lief.ELF.Symbol.TYPE.GNU_IFUNC)


class Symbol(NamedTuple):
    address: int
    size: int
    name: str


class Elf:
    def __init__(self, path: Path) -> None:
        binary = lief.ELF.parse(str(path))
        if binary is None:
            raise TargetError(f"{path} is not a readable ELF file. Check that it was copied whole.")
        self._binary = binary
        self.position_independent = binary.header.file_type == lief.ELF.Header.FILE_TYPE.DYN
        self.entry = binary.entrypoint
        self._segments = [s for s in binary.segments if s.type == lief.ELF.Segment.TYPE.LOAD]
        self.segment_starts: list[int] = [s.virtual_address for s in self._segments]
        self.base = min(self.segment_starts, default=0)
        content = memoryview(path.read_bytes())
        self._loaded = [
            (s.virtual_address, content[s.file_offset : s.file_offset + s.physical_size])
            for s in self._segments
        ]

    def read(self, address: int, size: int | None = None) -> memoryview:
        """The bytes at an address: fewer at the end of a segment, none outside the file."""
        for start, content in self._loaded:
            if start <= address < start + len(content):
                return content[address - start :][:size]
        return memoryview(b"")

    @cached_property
    def code_ranges(self) -> list[tuple[int, int]]:
        sections = [s for s in self._binary.sections if s.has(lief.ELF.Section.FLAGS.EXECINSTR)]
        if sections:
            return sorted((s.virtual_address, s.virtual_address + s.size) for s in sections)
        return [
            (s.virtual_address, s.virtual_address + s.physical_size)
            for s in self._segments
            if s.has(lief.ELF.Segment.FLAGS.X)
        ]

    @cached_property
    def constant_ranges(self) -> list[tuple[int, int]]:
        constants = [s for s in self._binary.sections if str(s.name).startswith(".rodata")]
        return [(s.virtual_address, s.virtual_address + s.size) for s in constants]

    @cached_property
    def stub_ranges(self) -> list[tuple[int, int]]:
        """The linker's stubs, through which calls reach other modules."""
        stubs = [s for s in self._binary.sections if str(s.name).startswith((".plt", ".iplt"))]
        return [(s.virtual_address, s.virtual_address + s.size) for s in stubs]

    @cached_property
    def frames(self) -> list[unwind.Frame]:
        """A static program has the unwind table, but no index that leads to it."""
        indexes = [s for s in self._binary.segments if s.type == lief.ELF.Segment.TYPE.GNU_EH_FRAME]
        index = indexes[0].virtual_address if indexes else None
        section = self._binary.get_section(".eh_frame")
        return unwind.frames(self.read, index, section.virtual_address if section else None)

    @cached_property
    def functions(self) -> list[Symbol]:
        return [
            Symbol(s.value, s.size, _unversioned(s))
            for s in self._binary.symbols
            if s.type in _FUNCTION_TYPES and s.shndx and s.value
        ]

    @cached_property
    def loader_calls(self) -> list[int]:
        """The entry point, and the start-up and exit functions that the dynamic section names."""
        tags = (lief.ELF.DynamicEntry.TAG.INIT, lief.ELF.DynamicEntry.TAG.FINI)
        return [self.entry, *(each.value for each in self._binary.dynamic_entries if each.tag in tags)]

    @cached_property
    def slot_names(self) -> dict[int, str]:
        """The symbol that the loader stores at each address."""
        return {
            r.address: _unversioned(r.symbol)
            for r in self._relocations
            if r.symbol is not None and r.symbol.name
        }

    @cached_property
    def stored_pointers(self) -> dict[int, int]:
        """Addresses in this module that the loader writes into its data, by where it writes them."""
        packed = lief.ELF.Relocation.ENCODING.RELR
        return {
            r.address: int.from_bytes(self.read(r.address, 8), "little", signed=True)
            if r.encoding == packed
            else r.addend
            for r in self._relocations
            if r.address not in self.slot_names
        }

    @cached_property
    def stored_addresses(self) -> list[int]:
        return list(self.stored_pointers.values())

    @cached_property
    def _relocations(self) -> list[lief.ELF.Relocation]:
        return [*self._binary.dynamic_relocations, *self._binary.pltgot_relocations]

    @cached_property
    def has_text_relocations(self) -> bool:
        return self._binary.has(lief.ELF.DynamicEntry.TAG.TEXTREL)


def _unversioned(symbol: lief.ELF.Symbol) -> str:
    return str(symbol.name).partition("@")[0]
