"""Name the places on a stack, and tell the target's own code from what it merely calls."""

import bisect
import re
from functools import cached_property
from pathlib import Path

from winze.binary import names
from winze.binary.functions import Functions
from winze.fuzz.triage.fault import Frame
from winze.probes.selection import is_sanitizer_library, is_system_library, linked_runtime
from winze.run.environment import RUNTIME
from winze.run.stacks import Place

_STANDARD_LIBRARY = re.compile(r"lib(stdc\+\+|c\+\+|c\+\+abi|std-\w+)\.so")
# Standard libraries end up inside the program too: templates, fortified wrappers, Rust's.
_STANDARD_FILE = re.compile(r"/include/c\+\+/|^/usr/include/(.*/)?bits/|^/rustc/|/rustc-[\d.]+/library/")
_STANDARD_FUNCTION = re.compile(r"<?(std|core|alloc|panic_abort|__gnu_cxx)::|_*rust_|__cxa_|__clang_call_t")
_FIXED_ADDRESS = b"\x02\x00"  # ET_EXEC


class _Module:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_system = is_system_library(path) or bool(_STANDARD_LIBRARY.match(path.name))
        with path.open("rb") as file:
            self.is_relocated = file.read(18)[16:] != _FIXED_ADDRESS

    @cached_property
    def _functions(self) -> Functions:
        return Functions(self.path)

    @cached_property
    def _is_runtime(self) -> list[bool]:
        return [bool(each) for each in linked_runtime(self._functions.map) | self._functions.map.linker_stubs]

    def frames(self, address: int) -> list[Frame]:
        functions = self._functions
        index = max(bisect.bisect(functions.addresses, address) - 1, 0)
        start, symbol = functions.addresses[index], functions.symbols(index)[0]
        outer = None if symbol == f"sub_{start:x}" else symbol
        found = []
        lines: list[tuple[str | None, str | None, int | None]] = [*functions.source.lines(address)]
        for name, file, line in lines or [(outer, None, None)]:
            function = names.demangled(names.without_clone_suffix(name)) if name else None
            is_standard = _STANDARD_FILE.search(file or "") or _STANDARD_FUNCTION.match(
                names.plain(name or "")
            )
            is_own = not (self.is_system or is_standard or self._is_runtime[index])
            found.append(Frame(self.path.name, address, start, function, file, line, is_own))
        return found


class Namer:
    def __init__(self, *, names_system: bool) -> None:
        """Naming libc's frames takes a moment, and only a reader needs them."""
        self._names_system = names_system
        self._modules: dict[Path, _Module] = {}
        self._frames: dict[Place, list[Frame]] = {}

    def frames(self, place: Place | None) -> list[Frame]:
        """An inlined function gets a frame of its own."""
        if place is None or place.module.name == RUNTIME.name or not place.module.is_file():
            return []
        if place not in self._frames:
            if place.module not in self._modules:
                self._modules[place.module] = _Module(place.module)
            module = self._modules[place.module]
            address = place.address - place.start * module.is_relocated
            if is_sanitizer_library(module.path) or (module.is_system and not self._names_system):
                self._frames[place] = [Frame(module.path.name, address, 0, None, None, None, False)]
            else:
                self._frames[place] = module.frames(address)
        return self._frames[place]
