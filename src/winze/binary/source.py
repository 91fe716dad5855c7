"""Symbols and source lines of a binary, from its own debug information or from a separate debug file."""

import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from symbolic.debuginfo import Archive, Object
from symbolic.exceptions import SymbolicError
from symbolic.symcache import SymCache

from winze import cache

DEBUG_PATH = "WINZE_DEBUG_PATH"


class Line(NamedTuple):
    symbol: str
    file: str
    number: int


class SourceMap:
    def __init__(self, path: Path) -> None:
        self.symbols: dict[int, list[str]] = {}  # by address
        self._lines: Any = None
        self._base = 0
        if debug := debug_file(path):
            folder = cache.entry(f"{cache.content_key(debug)}-source", lambda folder: _index(debug, folder))
            self._base, self.symbols = pickle.loads((folder / "symbols.pickle").read_bytes())
            if (folder / "lines").exists():
                self._lines = SymCache.open(str(folder / "lines"))  # type: ignore[no-untyped-call]

    @property
    def has_lines(self) -> bool:
        return self._lines is not None

    def lines(self, address: int) -> list[Line]:
        """The line of an instruction, then each call that it was inlined into. Empty if unknown."""
        if self._lines is None or address < self._base:
            return []
        found = self._lines.lookup(address - self._base)
        return [
            Line(each.symbol, each.full_path, each.line) for each in found if each.full_path and each.line
        ]


def debug_file(path: Path) -> Path | None:
    """The binary itself if it has debug information, else a file with the same build id."""
    binary = _open(path)
    if binary is None:
        return None
    if "debug" in binary.features:
        return path
    if build_id := binary.code_id:
        for candidate in _candidates(path.resolve(), build_id):
            if (found := _open(candidate)) and found.code_id == build_id:
                return candidate
    return None


def _candidates(path: Path, build_id: str) -> Iterator[Path]:
    for folder in [*filter(None, os.environ.get(DEBUG_PATH, "").split(":")), "/usr/lib/debug"]:
        yield Path(folder, ".build-id", build_id[:2], f"{build_id[2:]}.debug")
    yield platformdirs.user_cache_path("debuginfod_client") / build_id / "debuginfo"
    for folder_beside in (path.parent, path.parent / ".debug"):
        yield folder_beside / f"{path.name}.debug"


def _open(path: Path) -> Object | None:
    try:
        return next(Archive.open(os.fsencode(path)).iter_objects(), None)
    except SymbolicError:
        return None


def _index(debug: Path, folder: Path) -> None:
    from winze.binary.elf import Elf  # slow to import

    elf = Elf(debug)
    symbols: dict[int, list[str]] = {}
    for symbol in elf.functions:
        symbols.setdefault(symbol.address, []).append(symbol.name)
    (folder / "symbols.pickle").write_bytes(pickle.dumps((elf.base, symbols)))
    # Damaged debug information costs the lines, and nothing else.
    with suppress(SymbolicError):
        if binary := _open(debug):
            lines: Any = binary.make_symcache()
            with (folder / "lines").open("wb") as file:
                lines.dump_into(file)
