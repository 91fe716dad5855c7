"""Find a program's libraries as the loader would (see ld.so(8)), without running anything."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from winze.binary.linkage import Linkage, linkage
from winze.errors import TargetError

_MAX_INCLUDE_DEPTH = 8


class Search:
    def __init__(self, program: Path, mapped: Sequence[Path] = ()) -> None:
        """`mapped` are files that a process has really loaded. They win over any search."""
        self.program = program
        self.files: dict[Path, Linkage] = {program: linkage(program)}
        self._machine = self.files[program].machine
        self._library_path = os.environ.get("LD_LIBRARY_PATH", "").replace(";", ":")
        self._by_name = {name: path for path in mapped for name in (path.name, linkage(path).soname)}
        self._parents: dict[Path, Path] = {}

    def add_needed(self, required: bool = True) -> list[Path]:
        """Add the loader and what the program needs. Return all files so far."""
        link = self.files[self.program]
        for name in filter(None, [link.interpreter, *link.needed]):
            self.add(name, self.program, required)
        return list(self.files)

    def add(self, name: str, parent: Path, required: bool = True) -> list[Path]:
        """Add a library and all that it needs. Return the library, then the other new files."""
        first = self.find(name, parent)
        if first is None and required:
            raise TargetError(
                f"Cannot find the library {name}, which {parent} needs.\n"
                "Install it, or set LD_LIBRARY_PATH as you would to run the program."
            )
        if first is None or first in self.files:
            return [first] if first else []
        self.files[first], self._parents[first] = linkage(first), parent
        self._by_name.setdefault(self.files[first].soname, first)
        known = set(self.files)
        for needed in self.files[first].needed:
            self.add(needed, first, required)
        return [first, *(path for path in self.files if path not in known)]

    def find(self, name: str, parent: Path) -> Path | None:
        if name and name in self._by_name:
            return self._by_name[name]
        if "/" in name:
            candidates = iter([Path(self._expand(name, parent))])
        else:
            candidates = (Path(folder, name) for folder in self._folders(parent))
        return next((path.resolve() for path in candidates if self._fits(path)), None)

    def _folders(self, parent: Path) -> Iterator[str]:
        runpath = self.files[parent].runpath
        ancestor = None if runpath else parent
        while ancestor:
            yield from (self._expand(folder, ancestor) for folder in self.files[ancestor].rpath)
            ancestor = self._parents.get(ancestor)
        if self._library_path:
            yield from (self._expand(folder, self.program) for folder in self._library_path.split(":"))
        yield from (self._expand(folder, parent) for folder in runpath)
        yield from self._system_folders

    @cached_property
    def _system_folders(self) -> list[str]:
        usual = (f"lib/{self._machine}-linux-gnu", "lib64", "lib")
        configured = _configured(Path("/etc/ld.so.conf"), _MAX_INCLUDE_DEPTH)
        return [*configured, *(f"{top}/{folder}" for folder in usual for top in ("", "/usr"))]

    def _expand(self, text: str, owner: Path) -> str:
        values = {
            "ORIGIN": str(owner.parent),
            "LIB": f"lib/{self._machine}-linux-gnu",
            "PLATFORM": self._machine,
        }
        for name, value in values.items():
            text = text.replace(f"${{{name}}}", value).replace(f"${name}", value)
        return text

    def _fits(self, path: Path) -> bool:
        """The loader passes over a library for another processor."""
        return os.path.isfile(path) and os.access(path, os.R_OK) and _kind(path) == _kind(self.program)


def _kind(path: Path) -> bytes:
    with path.open("rb") as file:
        header = file.read(20)
    return header[:6] + header[18:]


def _configured(file: Path, depth: int) -> Iterator[str]:
    if not depth or not os.access(file, os.R_OK):
        return
    for line in os.fsdecode(file.read_bytes()).splitlines():
        words = line.partition("#")[0].split()
        if words[:1] != ["include"]:
            yield from words
            continue
        for pattern in (file.parent / word for word in words[1:]):
            for included in sorted(pattern.parent.glob(pattern.name)):
                yield from _configured(included, depth - 1)
