"""The user's choice of the code that gets probes, by library, source path or function."""

import fnmatch
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from winze.binary.instructions import Mask

if TYPE_CHECKING:
    from winze.binary.functions import Functions


@dataclass(frozen=True)
class Choice:
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.only or self.ignore)

    def apply(self, functions: "Functions") -> tuple[Mask, set[str]]:
        """The chosen functions of one module, and the patterns that matched anything in it."""
        found = {pattern: _matching(pattern, functions) for pattern in (*self.only, *self.ignore)}
        chosen = np.full(len(functions), not self.only)
        for pattern in self.only:
            chosen |= found[pattern]
        for pattern in self.ignore:
            chosen &= ~found[pattern]
        return chosen, {pattern for pattern, mask in found.items() if mask.any()}


def names_module(pattern: str, path: Path) -> bool:
    """By its path, or by its file name or a glob, with or without the version and `.so`."""
    if "/" in pattern and os.path.isfile(pattern):
        return os.path.samefile(pattern, path)
    names = (path.name, path.resolve().name, str(path))
    endings = ("", ".so", ".so.*", ".[0-9]*", "-[0-9]*.so*")
    return any(fnmatch.fnmatchcase(name, pattern + ending) for name in names for ending in endings)


def _matching(pattern: str, functions: "Functions") -> Mask:
    if names_module(pattern, functions.path):
        return np.ones(len(functions), bool)
    files = {file for file in set(functions.files) if file and _names_source(pattern, file)}
    return np.asarray(functions.matching(pattern) | [file in files for file in functions.files], bool)


def _names_source(pattern: str, file: str) -> bool:
    """Any run of whole parts of the path. A bare word names a function, so a folder needs a slash."""
    if "/" not in pattern and "." not in pattern:
        return False
    parts = os.path.normpath(pattern).lstrip("/")
    return fnmatch.fnmatchcase(f"/{os.path.normpath(file)}/", f"*/{parts}/*")
