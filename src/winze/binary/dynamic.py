"""Derive a file's linkage from its dynamic section and relocations."""

import lief

from winze.binary.elf import Elf
from winze.binary.linkage import Export, Import, Linkage, Segment

_TAG = lief.ELF.DynamicEntry.TAG
_FLAGS = lief.ELF.Segment.FLAGS
_SYMBOL = lief.ELF.Symbol.TYPE
_SLOT_KINDS = ("GLOB_DAT", "JUMP_SLOT")
_FOR_THE_LOADER = (lief.ELF.Relocation.PURPOSE.DYNAMIC, lief.ELF.Relocation.PURPOSE.PLTGOT)
_ARRAYS = {
    _TAG.PREINIT_ARRAY: _TAG.PREINIT_ARRAYSZ,
    _TAG.INIT_ARRAY: _TAG.INIT_ARRAYSZ,
    _TAG.FINI_ARRAY: _TAG.FINI_ARRAYSZ,
}


class DynamicElf(Elf):
    def linkage(self) -> Linkage:
        binary = self._binary
        slots, pointers = self._relocated()
        return Linkage(
            binary.header.machine_type.name.lower(),
            self.position_independent,
            self.entry,
            [
                Segment(s.virtual_address, s.file_offset, s.physical_size, s.has(_FLAGS.X), s.has(_FLAGS.W))
                for s in self._segments
            ],
            {str(s.name): range(s.virtual_address, s.virtual_address + s.size) for s in binary.sections},
            binary.interpreter,
            "".join(self._texts(_TAG.SONAME, "name")),
            self._texts(_TAG.NEEDED, "name"),
            [folder for text in self._texts(_TAG.RPATH, "rpath") for folder in text.split(":")],
            [folder for text in self._texts(_TAG.RUNPATH, "runpath") for folder in text.split(":")],
            self._exports(),
            slots,
            pointers,
            sorted(self._called_by_loader(slots)),
            sorted((frame.start, frame.entry) for frame in self.frames),
            [(f.start, pad) for f in self.frames for pad in f.landing_pads if not f.start <= pad < f.end],
        )

    def _texts(self, tag: lief.ELF.DynamicEntry.TAG, field: str) -> list[str]:
        return [str(getattr(entry, field)) for entry in self._binary.dynamic_entries if entry.tag == tag]

    def _exports(self) -> dict[str, list[Export]]:
        exports: dict[str, list[Export]] = {}
        for symbol in self._binary.dynamic_symbols:
            if symbol.shndx and symbol.value and symbol.type != _SYMBOL.TLS:
                export = Export(symbol.value, symbol.size, _version(symbol), symbol.type == _SYMBOL.GNU_IFUNC)
                exports.setdefault(str(symbol.name), []).append(export)
        return exports

    def _relocated(self) -> tuple[dict[int, Import | int], dict[int, Import | int]]:
        slots: dict[int, Import | int] = {}
        pointers: dict[int, Import | int] = {}
        for relocation in self._binary.relocations:
            kind, symbol = relocation.type.name, relocation.symbol
            if kind.endswith("IRELATIVE"):
                slots[relocation.address] = relocation.addend
            elif relocation.encoding == lief.ELF.Relocation.ENCODING.RELR:
                pointers[relocation.address] = int.from_bytes(self.read(relocation.address, 8), "little")
            elif kind.endswith("RELATIVE"):
                pointers[relocation.address] = relocation.addend
            elif symbol is not None and symbol.name and relocation.purpose in _FOR_THE_LOADER:
                table = slots if kind.endswith(_SLOT_KINDS) else pointers
                table[relocation.address] = Import(str(symbol.name), _version(symbol))
        return slots, pointers

    def _called_by_loader(self, slots: dict[int, Import | int]) -> set[int]:
        """Functions, and words of data that point to functions."""
        values = {entry.tag: entry.value for entry in self._binary.dynamic_entries}
        called = {values.get(_TAG.INIT, 0), values.get(_TAG.FINI, 0)}
        for array, size in _ARRAYS.items():
            called.update(range(values.get(array, 0), values.get(array, 0) + values.get(size, 0), 8))
        called.update(picker for picker in slots.values() if isinstance(picker, int))
        called.update(frame.personality for frame in self.frames)
        return called - {0}


def _version(symbol: lief.ELF.Symbol) -> str:
    version = symbol.symbol_version
    named = version.symbol_version_auxiliary if version else None
    return str(named.name) if named else ""
