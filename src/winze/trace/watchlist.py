"""Which functions of which modules a trace watches."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from winze.binary.functions import Functions, suggestion
from winze.binary.instructions import Mask
from winze.errors import UsageError
from winze.probes.choice import Choice, names_module
from winze.probes.selection import chosen_functions, is_system_library, linked_runtime
from winze.trace import filter_file

_MAX_EXPLAINED = 10


class Watchlist:
    def __init__(
        self,
        names: Sequence[str],
        filter_rows: list[list[str]],
        libraries: Sequence[str],
        choice: Choice,
        say: Callable[[str], None],
    ) -> None:
        self._names, self._rows, self._libraries = list(names), filter_rows, libraries
        self._choice, self._say = choice, say
        self._listed: list[str] = []
        self._matched: set[str] = set()
        self._loaded: list[Path] = []
        self._modules: list[Functions] = []
        self._checked = False

    @property
    def is_filtered(self) -> bool:
        return bool(self._names or self._listed or self._choice.only)

    def choose(self, paths: list[Path]) -> dict[Path, tuple[Functions, Mask]]:
        """What to watch in modules that have just been loaded. The program itself comes first of all."""
        starting = not self._loaded
        self._loaded += paths
        modules = [Functions(path) for path in paths if path == self._loaded[0] or self._is_asked_for(path)]
        self._modules += modules
        if starting:
            self._listed = filter_file.names_in(
                self._rows, lambda name: any(module.matching(name).any() for module in modules)
            )
        chosen = {module.path: (module, self._watched_in(module)) for module in modules}
        if starting and not self._may_load_more():
            self._checked = True
            self._refuse_or_warn()
        return chosen

    @property
    def awaits_libraries(self) -> bool:
        """A library that was not there at the start may be unloaded and loaded again, so this stays true."""
        return not self._checked

    def warn_of_unmatched(self) -> None:
        """After the run, for what only a library that was loaded late could have matched."""
        if not self._checked and (problems := self._problems()):
            self._say("\n".join(problems))

    def _is_asked_for(self, path: Path) -> bool:
        """A glob leaves libc and the like alone."""
        patterns = [each for each in self._libraries if path.is_file() and names_module(each, path)]
        self._matched.update(patterns)
        return any("*" not in each or not is_system_library(path) for each in patterns)

    def _may_load_more(self) -> bool:
        if all(each in self._matched and "*" not in each for each in self._libraries):
            return False
        return any(b"dlopen\0" in path.read_bytes() for path in self._loaded if not is_system_library(path))

    def _watched_in(self, module: Functions) -> Mask:
        own = ~linked_runtime(module.map) & ~module.map.linker_stubs
        watched = np.zeros(len(module), bool) if self._names or self._listed else own
        for name in (*self._names, *self._listed):
            found = module.matching(name)
            if not found.any() and (found := module.inlining(name)).any():
                hosts = sorted({module.name(each) for each in np.flatnonzero(found).tolist()})
                more = f" and {len(hosts) - 3} more" if len(hosts) > 3 else ""
                self._say(f"{name} exists only inlined, so this watches {', '.join(hosts[:3])}{more}.")
            if found.any():
                self._matched.add(name)
            # A glob is hardly meant for the inside of a sanitizer or of libFuzzer.
            watched |= found & own if (found & own).any() else found
        chosen, matched = chosen_functions(self._choice, module)
        self._matched |= matched
        return module.with_parts(watched & chosen)

    def _refuse_or_warn(self) -> None:
        """A filter file may serve several programs, so only one name in it has to match."""
        required = {*self._names, *self._libraries, *self._choice.patterns}
        if not required <= self._matched or (
            self._listed and self._matched.isdisjoint(self._listed + self._names)
        ):
            raise UsageError("\n".join(self._problems()))
        if problems := self._problems():
            self._say("\n".join(problems))

    def _problems(self) -> list[str]:
        loaded = ", ".join(dict.fromkeys(path.name for path in self._loaded[1:]))
        problems = [
            f"{self._loaded[0].name} does not load {library}. Give --lib one of: {loaded}"
            for library in self._libraries
            if library not in self._matched
        ]
        wanted = dict.fromkeys([*self._names, *self._listed, *self._choice.patterns])
        unmatched = [name for name in wanted if name not in self._matched]
        problems += [f"Nothing matches {name}. {self._advice(name)}" for name in unmatched[:_MAX_EXPLAINED]]
        if len(unmatched) > _MAX_EXPLAINED:
            problems.append(f"{len(unmatched) - _MAX_EXPLAINED:,} more names match nothing.")
        return problems

    def _advice(self, name: str) -> str:
        watched = [module.path for module in self._modules]
        for path in self._loaded:
            mentions = (
                path not in watched and path.is_file() and name.encode(errors="replace") in path.read_bytes()
            )
            if mentions and Functions(path).matching(name).any():
                return f"It is in a library: add --lib {path.name}"
        return suggestion(self._modules, name)
