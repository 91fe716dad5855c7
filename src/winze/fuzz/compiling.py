"""Compile the search's kernels side by side, once. Importing them afterwards only loads Numba's cache."""

import hashlib
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from winze import cache
from winze.run.machine import usable_cores
from winze.run.modules import DIE_WITH_PARENT

_HALVES = ("havoc, closeness, trim", "proposals, ties, leads, pieces")


def _compile_apart(_: Path) -> None:
    with ExitStack() as cleanup:
        compilers = []
        for modules in _HALVES:
            command = [sys.executable, "-P", "-c", f"{DIE_WITH_PARENT}from winze.fuzz import {modules}"]
            compilers.append(cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)))
            cleanup.callback(compilers[-1].kill)
        for compiler in compilers:
            compiler.wait()


def compile_search() -> None:
    if usable_cores() > 1:
        # The entry is empty: it makes the other workers wait, and says that this has been done.
        sources = [(str(path), path.stat().st_mtime) for path in sorted(Path(__file__).parent.glob("*.py"))]
        state = repr((sources, sys.version, os.environ.get("NUMBA_CACHE_DIR")))
        cache.entry(f"{hashlib.sha256(state.encode()).hexdigest()[:32]}-kernels", _compile_apart)
