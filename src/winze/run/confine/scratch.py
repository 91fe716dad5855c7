"""The one folder in which a target may write."""

import contextlib
import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from winze.errors import MachineError

_PREFIX = "winze-"
# It lies beside the target's folder, out of its reach. It proves that winze made both, and holds the lock.
_MARKER = "winze-scratch.lock"
_FILES = "scratch"


class Scratch:
    """A private folder."""

    def __init__(self) -> None:
        home = scratch_home()
        _sweep(home)
        try:
            self._holder = _claim_folder(home)
            # Locked before it gets its name, or a sweep could take it for abandoned.
            self._lock: int | None = os.open(self._holder / "new", os.O_CREAT | os.O_WRONLY, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            os.rename(self._holder / "new", self._holder / _MARKER)
            self.path = self._holder / _FILES
            self.path.mkdir(0o700)
        except OSError as error:
            raise MachineError(
                f"Cannot make a scratch folder in {home}: {error.strerror}.\nFree some space there."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def clear(self) -> None:
        _empty(self.path)

    def close(self) -> None:
        if self._lock is not None:
            _remove(self._holder)
            os.close(self._lock)
            self._lock = None


def scratch_home() -> Path:
    memory = Path("/dev/shm")
    return memory if os.access(memory, os.W_OK | os.X_OK) else Path(tempfile.gettempdir())


def _claim_folder(home: Path) -> Path:
    """The target sees this path, so it varies as little as it can: only in digits, and only when shared."""
    number = 0
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := home / f"{_PREFIX}{number:06}").mkdir(0o700)
            return folder
        number += 1


def _sweep(home: Path) -> None:
    for holder in home.glob(f"{_PREFIX}*"):
        # In use, just removed by another sweep, or not a scratch folder: all are left alone.
        with contextlib.suppress(OSError):
            if holder.is_symlink() or holder.lstat().st_uid != os.geteuid():
                continue
            with open(holder / _MARKER, "rb") as marker:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(holder)


def _remove(holder: Path) -> None:
    # The marker goes last, so that a later sweep finishes an interrupted removal.
    with contextlib.suppress(FileNotFoundError):
        _empty(holder / _FILES)
        (holder / _FILES).rmdir()
    with contextlib.suppress(FileNotFoundError):
        (holder / _MARKER).unlink()
        holder.rmdir()


def _empty(folder: Path) -> None:
    """Move each folder's subfolders up to the top before removing it, so that no depth is too great."""
    with _unlocked(folder) as top:
        while names := os.listdir(top):
            for name in _unlink_files(top, names):
                with _unlocked(name, top) as inner:
                    for child in _unlink_files(inner, os.listdir(inner)):
                        with _unlocked(child, inner):  # moving a folder takes the right to write in it
                            os.rename(child, secrets.token_hex(8), src_dir_fd=inner, dst_dir_fd=top)
                os.rmdir(name, dir_fd=top)


def _unlink_files(folder: int, names: list[str]) -> list[str]:
    """Return the names that are folders."""
    folders = []
    for name in names:
        try:
            os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            folders.append(name)
        except FileNotFoundError:
            pass
    return folders


@contextlib.contextmanager
def _unlocked(name: str | Path, parent: int | None = None) -> Iterator[int]:
    """Open a folder whatever its permissions, never through a link."""
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        os.chmod(f"/proc/self/fd/{handle}", 0o700)
        fd = os.open(".", os.O_RDONLY, dir_fd=handle)
    finally:
        os.close(handle)
    try:
        yield fd
    finally:
        os.close(fd)
