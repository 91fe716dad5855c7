"""The functions that a program can run once it has started, across all its modules.

A *spot* is an instruction of one of them: the module's number above the 32 bits of its row.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from winze.binary.instructions import Flow
from winze.binary.linkage import Import
from winze.errors import TargetError
from winze.guard.derive import glibc
from winze.guard.derive.libraries import Search
from winze.guard.derive.module import Module

ANY_POINTER = -1  # in place of a spot: any function whose address is taken
_THROUGH_POINTER = (Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP)


def spot(module: Module, row: int) -> int:
    return module.index << 32 | row


class Reach:
    def __init__(self, files: Sequence[Path]) -> None:
        """`files` are the program and those that it starts with."""
        self.modules: list[Module] = []
        self.reached: dict[int, int] = {}  # each function's start, and the function that first led to it
        self.taken: set[int] = set()  # entries whose address is taken
        self.callers: defaultdict[int, list[int]] = defaultdict(list)  # calls and jumps, by their target
        self.lazy_binders: list[int] = []
        self.main: int | None = None  # set if only the C library's start-up can call it
        self.uses_threads = False  # or their mutexes
        self._search = Search(files[0], files[1:])
        self._calls: deque[int] = deque()
        self._pointed_at: deque[tuple[Module, Import | int, int]] = deque()
        self._bindings: dict[tuple[int, Import | int], list[int]] = {}
        self._objects: dict[int, glibc.Objects] = {}
        self._every_export = False
        self._for_threads: dict[int, int | None] = {}  # functions held back, with what has led to each

        program, link = files[0], self._search.files[files[0]]
        needed = self._search.add_needed(required=len(files) == 1)
        for path in files[1:]:
            self._search.add(str(path), program, required=False)
        self.modules = [Module(at, *file, False) for at, file in enumerate(self._search.files.items())]
        self.loader = next(
            (m for m in self.modules[1:] if m.path == self._search.find(link.interpreter, program)), None
        )
        self.entry = self.modules[0].row_at(link.entry)
        if self.entry < 0:
            raise TargetError(
                f"{program} has no code at its entry point.\n"
                "Check that it was copied whole. If it is a library, name a program that uses it."
            )
        self._find_main()
        self._reach(self.entry, ANY_POINTER)
        for module in self.modules:
            self._start(module)
            if module.path not in needed:
                self._take_exports(module, ANY_POINTER)

    def at(self, where: int) -> tuple[Module, int]:
        return self.modules[where >> 32], where & 0xFFFFFFFF

    def function_at(self, where: int) -> int:
        module, row = self.at(where)
        return spot(module, module.starts[module.function_of[row]])

    def open_library(self, name: str, opener: int = 0, *, whole: bool) -> bool:
        """Add a plug-in. With `whole`, all that it exports may be called. False if it cannot be found."""
        paths = self._search.add(name, self.at(opener)[0].path, required=False)
        known = {module.path: module for module in self.modules}
        first = len(self.modules)
        for path in paths:
            if path not in known:
                known[path] = Module(len(self.modules), path, self._search.files[path], True)
                self.modules.append(known[path])
        for module in self.modules[first:]:
            self._start(module)
        if paths and whole:
            plug_in = known[paths[0]]
            self._take_exports(plug_in, self.function_at(opener))
            self._pointed_at.append((plug_in, plug_in.link.entry, ANY_POINTER))  # the loader may run it
        return bool(paths)

    def take_export(self, name: str, taker: int) -> None:
        self._allow_threads()
        for module in self.modules:
            if name in module.link.exports:
                self._pointed_at.append((module, Import(name, ""), self.function_at(taker)))

    def take_every_export(self, taker: int) -> None:
        self._every_export = True
        self._allow_threads()
        for module in self.modules:
            self._take_exports(module, self.function_at(taker))

    def exported(self, *names: str) -> list[int]:
        rows = (
            (m, m.row_at(e.address)) for m in self.modules for n in names for e in m.link.exports.get(n, ())
        )
        return [spot(module, row) for module, row in rows if row >= 0]

    def settle(self) -> None:
        """Calls go before pointers, so that the path which explains a function is as plain as can be."""
        while self._calls or self._pointed_at:
            if self._calls:
                self._visit(self._calls.popleft())
            else:
                self._take(*self._pointed_at.popleft())

    def targets(self, module: Module, row: int) -> list[int]:
        """Where a call or jump leads, looking through stubs and slots."""
        if module.flow[row] in _THROUGH_POINTER:
            slot = module.link.slots.get(int(module.code.reference[row]))
            return [ANY_POINTER] if slot is None else self.bound(module, slot)
        target = int(module.code.target_row[row])
        return self.through_stub(module, target) if target >= 0 else [ANY_POINTER]

    def callees(self, start: int) -> set[int]:
        """The functions that one function calls or jumps to by name."""
        module, first = self.at(start)
        targets = (self.through_stub(module, row) for _, row in module.transfers[module.function_of[first]])
        return {self.function_at(each) for some in targets for each in some if each != ANY_POINTER}

    def through_stub(self, module: Module, row: int) -> list[int]:
        slot = module.stubs.get(row)
        return [spot(module, row)] if slot is None else self.bound(module, module.link.slots[slot])

    def _start(self, module: Module) -> None:
        roots: list[Import | int] = [module.pointers.get(each, each) for each in module.link.called_by_loader]
        if glibc.may_use_threads(module):
            self._allow_threads()
        if glibc.is_libc(module):
            self._for_threads |= dict.fromkeys(spot(module, row) for row in glibc.priority_code(module))
            self._objects[module.index] = glibc.Objects(module)
            roots += module.link.sections.get(".tdata", range(0))[::8]
            if ".tdata" not in module.link.sections:
                roots += module.pointers.values()
        else:
            roots += [*module.pointers.values(), *(module.entries if module.is_go else ())]
        if module is self.loader:
            roots += [Import(name, "") for name in glibc.USED_BY_LOADER]
            kept = set(glibc.kept_by_loader(module)) if glibc.is_loader(module) else set(module.entries)
            binders = {module.starts[module.function_of[row]] for row in module.far_jumps}
            for row in sorted(binders & {module.entries[address] for address in kept}):
                kept.remove(module.address[row])
                self.lazy_binders.append(spot(module, row))
                self._reach(spot(module, row), ANY_POINTER)
            roots += sorted(kept)
        self._pointed_at.extend((module, root, ANY_POINTER) for root in roots)
        if self._every_export:
            self._take_exports(module, ANY_POINTER)

    def _take_exports(self, module: Module, taker: int) -> None:
        self._pointed_at.extend((module, Import(name, ""), taker) for name in module.link.exports)

    def _find_main(self) -> None:
        program = self.modules[0]
        mentioned = [address for _, address in program.mentions[program.function_of[self.entry]]]
        functions = {program.entries[address] for address in mentioned if address in program.entries}
        starts = any(
            slot[0] == glibc.START for slot in program.link.slots.values() if isinstance(slot, Import)
        )
        if starts and len(functions) == 1 and self.loader and glibc.is_loader(self.loader):
            self.main = functions.pop()
            self._reach(self.main, self.function_at(self.entry))

    def _allow_threads(self) -> None:
        self.uses_threads = True
        for function, origin in self._for_threads.items():
            if origin is not None:
                self._reach(function, origin)

    def _reach(self, where: int, origin: int) -> None:
        if where == ANY_POINTER or (function := self.function_at(where)) in self.reached:
            return
        if function in self._for_threads and not self.uses_threads:
            self._for_threads[function] = origin
        else:
            self.reached[function] = origin
            self._calls.append(function)

    def _visit(self, start: int) -> None:
        module, first = self.at(start)
        function = module.function_of[first]
        for row, target in module.transfers[function]:
            self._call(spot(module, row), self.through_stub(module, target), start)
        for row, address in module.mentions[function]:
            if module.flow[row] in _THROUGH_POINTER and address in module.link.slots:
                self._call(spot(module, row), self.targets(module, row), start)
            elif self.main is None or start != self.entry or address != module.address[self.main]:
                self._pointed_at.append((module, address, start))

    def _call(self, caller: int, targets: Iterable[int], origin: int) -> None:
        for target in targets:
            self.callers[target].append(caller)
            self._reach(target, origin)

    def _take(self, module: Module, pointer: Import | int, origin: int) -> None:
        if isinstance(pointer, Import):
            self._take_entries(self.bound(module, pointer), origin)
        elif pointer in module.link.slots:
            self._take_entries(self.bound(module, module.link.slots[pointer]), origin)
        elif pointer in module.entries:
            self._take_entries(self.through_stub(module, module.entries[pointer]), origin)
        elif objects := self._objects.get(module.index):
            self._pointed_at.extend((module, each, origin) for each in objects.take(pointer))
            for name in glibc.opened_libraries(module, pointer):
                self.open_library(name, max(origin, 0), whole=True)

    def _take_entries(self, entries: list[int], origin: int) -> None:
        for entry in entries:
            if entry != ANY_POINTER:
                self.taken.add(entry)
                self._reach(entry, origin)

    def bound(self, module: Module, slot: Import | int) -> list[int]:
        """Every definition that the loader could choose, whatever the order of its search."""
        key = module.index, slot
        if key not in self._bindings:
            found = self._bindings[key] = []
            if isinstance(slot, int):
                found += self._picked(module, slot)
                return found
            for other in self.modules:
                exports = other.link.exports.get(slot.name, []) if module.plug_in or not other.plug_in else []
                for export in [each for each in exports if each.version == slot.version] or exports:
                    if export.chosen_at_load:
                        found += self._picked(other, export.address)
                    elif (row := other.row_at(export.address)) >= 0:
                        found.append(spot(other, row))
                    else:
                        self._pointed_at.append((other, export.address, ANY_POINTER))
        return self._bindings[key]

    def _picked(self, module: Module, picker: int) -> list[int]:
        """The functions among which an IFUNC chooses. Those of glibc name them outright, or ask the vDSO."""
        self._pointed_at.append((module, picker, ANY_POINTER))
        if picker not in module.entries or not glibc.is_part(module):
            return [ANY_POINTER]
        function = module.function_of[module.entries[picker]]
        named = {module.entries[at] for _, at in module.mentions[function] if at in module.entries}
        if not named or module.transfers[function] or module.makes_calls(function):
            return [ANY_POINTER]
        return [spot(module, row) for row in sorted(named)]
