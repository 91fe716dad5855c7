"""The functions of one binary, found by any of the names that people know them by."""

import bisect
import difflib
import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from winze.binary import names
from winze.binary.codemap import code_map
from winze.binary.instructions import Flow, Mask
from winze.binary.source import SourceMap

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,15}")
_INNERMOST_TEMPLATE = re.compile(r"(?<=\w)<[^<>]*>")
_COLD_PART = re.compile(r"\.cold(\.\d+)?$")

Index = dict[str, list[int]]


class Functions:
    """Functions are numbered as in the code map."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.map = code_map(path)
        self.source = SourceMap(path)
        self.addresses: list[int] = self.map.instructions.address[self.map.function_starts].tolist()

    def __len__(self) -> int:
        return len(self.addresses)

    def symbols(self, function: int) -> list[str]:
        """Every alias, the public one first. A function without a symbol is named for its address."""
        address = self.addresses[function]
        return self._symbols_at(address) or [f"sub_{address:x}"]

    def name(self, function: int) -> str:
        return names.demangled(self.symbols(function)[0])

    def name_at(self, address: int) -> str:
        """The name of the stub or import slot at an address, or of the function around it."""
        known = self._symbols_at(address)
        return names.demangled(known[0]) if known else self.name(bisect.bisect(self.addresses, address) - 1)

    @cached_property
    def files(self) -> list[str | None]:
        return [lines[-1].file if lines else None for lines in map(self.source.lines, self.addresses)]

    @cached_property
    def owners(self) -> list[int]:
        """For a part that the compiler split off, the function that it belongs to; else itself."""
        code, function_of = self.map.instructions, self.map.function_of
        crossing = (code.target_row >= 0) & (function_of[code.target_row] != function_of)
        jumps = np.flatnonzero(crossing & ~code.flows(Flow.CALL))
        owners = list(range(len(self)))
        cold = [_COLD_PART.search(self.symbols(function)[0]) for function in owners]
        for source, target in zip(function_of[jumps], function_of[code.target_row[jumps]], strict=True):
            if (part := cold[target]) and part.string[: part.start()] in self.symbols(source):
                owners[target] = int(source)
        return owners

    def with_parts(self, chosen: Mask) -> Mask:
        """Add what was split off from the chosen functions. Without it, control would leave their copy."""
        return self.map.with_parts(chosen | chosen[self.owners]) & ~self.map.linker_stubs

    def matching(self, pattern: str) -> Mask:
        """The functions of a name, glob or address. A looser reading applies only if no closer one does."""
        wanted = _squeezed(pattern)
        found = self._at(wanted) or self._symbols.get(wanted) or self._qualified.get(wanted)
        found = found or self._shortened.get(wanted) or _globbed(self._qualified, wanted)
        return self._mask(found)

    def inlining(self, pattern: str) -> Mask:
        """The functions that hold an inlined copy of a function of this name."""
        wanted = _squeezed(pattern)
        return self._mask(self._inlined.get(wanted) or _globbed(self._inlined, wanted))

    def nearest(self, pattern: str) -> dict[str, float]:
        """The names most like one that matches nothing, with their likeness from 0 to 1."""
        wanted = _squeezed(pattern).casefold()
        spellings = {key.casefold(): value for key, value in (self._shortened | self._qualified).items()}
        close = difflib.get_close_matches(wanted, spellings, 5)
        close += sorted((key for key in spellings if wanted in key), key=len)[:5]
        likeness = {key: difflib.SequenceMatcher(None, wanted, key).ratio() for key in close}
        return {
            self.name(spellings[key][0]): likeness[key] for key in sorted(close, key=likeness.__getitem__)
        }

    def _symbols_at(self, address: int) -> list[str]:
        known = {*self.map.names.get(address, ()), *self.source.symbols.get(address, ())}
        return sorted(known, key=lambda name: (len(name) - len(name.lstrip("_")), len(name), name))

    def _mask(self, functions: list[int]) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[functions] = True
        return mask

    def _at(self, text: str) -> list[int]:
        row = self.map.instructions.at([int(text, 16)])[0] if _ADDRESS.fullmatch(text) else -1
        return [int(self.map.function_of[row])] if row >= 0 else []

    @cached_property
    def _all_symbols(self) -> list[tuple[str, int]]:
        own = ~self.map.linker_stubs
        return [(symbol, each) for each in np.flatnonzero(own).tolist() for symbol in self.symbols(each)]

    @cached_property
    def _symbols(self) -> Index:
        return _index(({each, names.without_clone_suffix(each)}, at) for each, at in self._all_symbols)

    @cached_property
    def _qualified(self) -> Index:
        return _index((_qualified_spellings(symbol), function) for symbol, function in self._all_symbols)

    @cached_property
    def _shortened(self) -> Index:
        return _index((_short_spellings(symbol), function) for symbol, function in self._all_symbols)

    @cached_property
    def _inlined(self) -> Index:
        if not self.source.has_lines:
            return {}
        # An inlined call nearly always opens or closes some block.
        rows = np.union1d(self.map.block_starts, self.map.block_starts[1:] - 1)
        places = zip(
            self.map.instructions.address[rows].tolist(), self.map.function_of[rows].tolist(), strict=True
        )
        found = {(line.symbol, host) for address, host in places for line in self.source.lines(address)[:-1]}
        return _index(
            (_qualified_spellings(symbol) | _short_spellings(symbol), host) for symbol, host in found
        )


def suggestion(modules: Iterable[Functions], pattern: str) -> str:
    """What to tell the user of a name that matches nothing."""
    likeness = {name: value for module in modules for name, value in module.nearest(pattern).items()}
    if nearest := sorted(likeness, key=likeness.__getitem__, reverse=True)[:5]:
        return "The nearest names:" + "".join(f"\n  {name}" for name in nearest)
    return (
        "No name comes near it. A stripped binary has few names and no source paths: "
        "install its debug file, or give a function's address, such as 0x1a40."
    )


def _squeezed(name: str) -> str:
    """Demanglers and people disagree about spaces."""
    return "".join(name.split())


def _qualified_spellings(symbol: str) -> set[str]:
    whole = names.without_clone_suffix(symbol)
    return {symbol, whole, names.demangled(symbol), names.demangled(whole), names.plain(symbol)}


def _short_spellings(symbol: str) -> set[str]:
    """Without the return type, template arguments, or outer namespaces."""
    plain, full = names.plain(symbol), names.demangled(names.without_clone_suffix(symbol))
    parameters = full.partition(plain)[2]
    bare, removed = plain, 1
    while removed:
        bare, removed = _INNERMOST_TEMPLATE.subn("", bare)
    parts = bare.split("::")
    endings = {plain, *("::".join(parts[first:]) for first in range(len(parts)))}
    return {
        ending + tail for ending in endings for tail in ("", parameters, parameters.removesuffix(" const"))
    }


def _index(entries: Iterable[tuple[set[str], int]]) -> Index:
    index: defaultdict[str, list[int]] = defaultdict(list)
    for spellings, function in entries:
        for spelling in spellings:
            index[_squeezed(spelling)].append(function)
    return dict(index)


def _globbed(index: Index, pattern: str) -> list[int]:
    return [function for spelling in fnmatch.filter(index, pattern) for function in index[spelling]]
