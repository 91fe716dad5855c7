"""Results that depend only on a file's content, kept between runs in the user's cache folder."""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from winze.errors import MachineError

MAX_CACHE_BYTES = 4 << 30


def content_key(path: Path) -> str:
    """Name a file by its content and by the version of the code that analyses it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(_analysis_source())).hexdigest()[:32]


@functools.cache
def _analysis_source() -> bytes:
    package = Path(__file__).parent
    sources = sorted([*package.glob("binary/**/*.py"), *package.glob("probes/**/*.py")])
    return b"".join(source.read_bytes() for source in sources)


def entry_path(name: str) -> Path:
    return platformdirs.user_cache_path("winze") / "binaries" / name


def entry(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the folder of this name. The first process to ask fills it while the others wait."""
    folder = entry_path(name)
    try:
        if not folder.exists():
            _fill_once(folder, fill)
        os.utime(folder)
    except OSError as error:
        raise MachineError(
            f"Cannot write to the cache folder {folder.parent}: {error.strerror}.\n"
            "Make room there, or set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    return folder


def _fill_once(folder: Path, fill: Callable[[Path], None]) -> None:
    draft = folder.with_name(f"{folder.name}.draft")
    draft.mkdir(parents=True, exist_ok=True)
    try:
        lock = os.open(draft, os.O_RDONLY)
    except FileNotFoundError:  # another process has just finished it
        return
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            fill(draft)
            draft.rename(folder)
            with contextlib.suppress(FileNotFoundError):  # another process is making room too
                _evict(folder.parent)
    finally:
        os.close(lock)


def _evict(cache: Path) -> None:
    """Drop the entries used longest ago, since every rebuild of a target adds new ones."""
    finished = [folder for folder in cache.iterdir() if folder.suffix != ".draft"]
    total = 0
    for folder in sorted(finished, key=os.path.getmtime, reverse=True):
        if total > MAX_CACHE_BYTES:
            shutil.rmtree(folder, ignore_errors=True)
        else:
            total += sum(file.stat().st_size for file in folder.iterdir())
