"""Open whatever holds cohorts, and write a file so that it is whole or absent."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from winze.diff.cohorts import Stream
from winze.diff.store import jsonl, parquet
from winze.diff.store.folder import DiffFolder
from winze.errors import MachineError, UsageError
from winze.files import whole_file

_PARQUET_SUFFIXES = (".parquet", ".pq")


def read(source: Path | None, summed_up: bool = False) -> Stream:
    """A search's folder, Parquet or JSONL. None is standard input. Summed up, a folder gives its tallies."""
    try:
        if source is None:
            if sys.stdin is None or sys.stdin.isatty():
                raise UsageError("No cohorts were given.\nName a file or a folder, or pipe JSONL in.")
            yield from _read_stream(sys.stdin.buffer, "standard input")
        elif source.is_dir():
            yield from DiffFolder(source).tallies() if summed_up else DiffFolder(source).cohorts()
        else:
            with source.open("rb") as file:
                if source.is_file() and os.pread(file.fileno(), 4, 0) == parquet.MAGIC:
                    yield from parquet.read(source)
                else:
                    yield from _read_stream(file, str(source))
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename or source}: {error.strerror or error}.\n"
            "Check the path and its permissions."
        ) from None


def _read_stream(file: IO[bytes], origin: str) -> Stream:
    if not file.peek(4).startswith(parquet.MAGIC):  # type: ignore[attr-defined]
        yield from jsonl.read(file, origin)
        return
    with tempfile.NamedTemporaryFile() as copy:  # Parquet's index is at its end
        shutil.copyfileobj(file, copy)
        copy.flush()
        yield from parquet.read(Path(copy.name))


def write(stream: Stream, destination: Path | None) -> None:
    """Parquet if the extension says so, and otherwise JSONL."""
    with opened(destination) as file:
        if destination and destination.suffix.lower() in _PARQUET_SUFFIXES:
            parquet.write(stream, file)
        else:
            file.writelines(map(jsonl.encode, filter(len, stream)))


@contextlib.contextmanager
def opened(destination: Path | None) -> Iterator[IO[bytes]]:
    """None is standard output."""
    try:
        with whole_file(destination) if destination else open(1, "wb", closefd=False) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        is_use = isinstance(
            error, FileNotFoundError | PermissionError | NotADirectoryError | IsADirectoryError
        )
        raise (UsageError if is_use else MachineError)(
            f"Cannot write {destination or 'the output'}: {error.strerror or error}.\n"
            "Check the path, its permissions and the free space."
        ) from None


def refuse_overwriting(destination: Path | None, source: Path | None, passes: Path | None) -> None:
    """Also where the shell has pointed standard input or output at the same file."""
    if destination and source and os.path.isdir(source) and DiffFolder(source).owns(destination):
        raise UsageError(f"{destination} is among the files that this pass reads.\nChoose another -o.")
    for given in (source or 0, passes or os.devnull):
        with contextlib.suppress(OSError):
            if os.path.isfile(given) and os.path.samefile(given, destination or 1):
                raise UsageError(
                    f"{destination or 'The output'} is an input of this pass.\nWrite to another file."
                )
