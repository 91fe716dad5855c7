"""Sources and builds, made once and kept in the user's cache folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from platformdirs import user_cache_path

from bench.errors import BenchError

CACHE = user_cache_path("winze-bench")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def made_once(name: str, recipe: object, make: Callable[[Path], None]) -> Path:
    """Return the folder `name`, filled by `make` unless the same recipe has already filled it."""
    folder = CACHE / name
    stamp = folder / "recipe"
    if not stamp.exists() or stamp.read_text() != repr(recipe):
        progress(f"Making {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_text(repr(recipe))
    return folder


def run_step(folder: Path, *command: str | Path, environment: Mapping[str, str] | None = None) -> None:
    """Run one step of making `folder`, and show its output only if it fails."""
    log = folder / "log"
    with log.open("ab") as output:
        step = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    if step.returncode:
        raise BenchError.with_log(f"{command[0]} exited with status {step.returncode}", log)
