"""The user's choice of the code that gets probes, by library, source path or function."""

import fnmatch
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Choice:
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    @property
    def patterns(self) -> tuple[str, ...]:
        return (*self.only, *self.ignore)


def names_module(pattern: str, path: Path) -> bool:
    """By its path, or by its file name or a glob, with or without the version and `.so`."""
    if "/" in pattern and os.path.isfile(pattern):
        return os.path.samefile(pattern, path)
    names = (path.name, path.resolve().name, str(path))
    endings = ("", ".so", ".so.*", ".[0-9]*", "-[0-9]*.so*")
    return any(fnmatch.fnmatchcase(name, pattern + ending) for name in names for ending in endings)


def names_source(pattern: str, file: str) -> bool:
    """Any run of whole parts of the path. A bare word names a function, so a folder needs a slash."""
    if "/" not in pattern and "." not in pattern:
        return False
    parts = os.path.normpath(pattern).lstrip("/")
    return fnmatch.fnmatchcase(f"/{os.path.normpath(file)}/", f"*/{parts}/*")
