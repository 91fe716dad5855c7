"""What the loader reads in an ELF file: the libraries it needs, its symbols, and the pointers in its data."""

import pickle
from pathlib import Path
from typing import NamedTuple

from winze import cache


class Segment(NamedTuple):
    address: int
    offset: int
    size: int  # in the file
    executable: bool
    writable: bool


class Export(NamedTuple):
    address: int
    size: int
    version: str
    chosen_at_load: bool  # an IFUNC: the address is that of a function which picks the real one


class Import(NamedTuple):
    name: str
    version: str


class Linkage(NamedTuple):
    machine: str
    position_independent: bool
    entry: int
    segments: list[Segment]
    sections: dict[str, range]
    interpreter: str
    soname: str
    needed: list[str]
    rpath: list[str]
    runpath: list[str]
    exports: dict[str, list[Export]]
    # A slot is read only by code that names it. An address stands for the function that picks an IFUNC.
    slots: dict[int, Import | int]
    pointers: dict[int, Import | int]  # the other words that the loader fills, or copies from a library
    called_by_loader: list[int]  # constructors, destructors, IFUNC pickers and exception personalities
    unwind_entries: list[tuple[int, int]]  # each function's start, and its record in .eh_frame
    far_pads: list[tuple[int, int]]  # a function, and a landing pad of its own that lies outside it


def linkage(path: Path) -> Linkage:
    def fill(folder: Path) -> None:
        from winze.binary.dynamic import DynamicElf  # its library is slow to import

        (folder / "linkage.pickle").write_bytes(pickle.dumps(DynamicElf(path).linkage()))

    folder = cache.entry(f"{cache.content_key(path)}-linkage", fill)
    loaded: Linkage = pickle.loads((folder / "linkage.pickle").read_bytes())
    return loaded


def read_at(content: memoryview, segments: list[Segment], address: int) -> memoryview:
    """The file's bytes from an address to the end of its segment."""
    for segment in segments:
        if 0 <= address - segment.address < segment.size:
            return content[segment.offset : segment.offset + segment.size][address - segment.address :]
    return memoryview(b"")
