"""The inputs that a campaign starts from, read from the file or folder that `-i` names."""

import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from winze.errors import UsageError
from winze.fuzz.events import Seed
from winze.run.target import MAX_INPUT_BYTES

HELLO = Seed("hello", b"hello")
# All the seeds are held in memory.
MAX_SEEDS = 1_000_000
MAX_TOTAL_BYTES = 1024 << 20
EXTENSION = re.compile(r"(\.[\w+-]{1,16}){1,3}")
ZIPPED_SEEDS = "_seed_corpus.zip"  # as OSS-Fuzz names them

_USUAL_BYTES = 1 << 16
_Problems = defaultdict[str, list[str]]


@dataclass(frozen=True)
class SeedSet:
    seeds: list[Seed]  # distinct, in the order of their paths
    extension: str  # the one that most of the files have, or empty
    notices: list[str]


def load_seeds(source: Path, *, leave_out: Path | None = None, as_corpus: bool = False) -> SeedSet:
    """`leave_out` is the output folder, which may lie among the seeds.

    In a corpus, an empty file is an input too, and each is named by its path.
    """
    seeds: dict[bytes, Seed] = {}
    suffixes: Counter[str] = Counter()
    problems: _Problems = defaultdict(list)
    total = 0
    for path, data in _contents(source, leave_out, problems):
        if len(data) > MAX_INPUT_BYTES:
            problems[f"cut to the limit of {MAX_INPUT_BYTES >> 20} MB"].append(path)
            data = data[:MAX_INPUT_BYTES]
        if not data and not as_corpus:
            problems[_EMPTY].append(path)
        elif data not in seeds:
            name = path.rpartition("/")[2]
            seeds[data] = Seed(path if as_corpus else name, data)
            _, dot, suffix = name.rpartition(".")
            suffixes[dot and dot + suffix] += not name.startswith(".")
            total += len(data)
        if len(seeds) > MAX_SEEDS or total > MAX_TOTAL_BYTES:
            raise UsageError(
                f"{source} is over the limit for seeds: {MAX_SEEDS:,} files or {MAX_TOTAL_BYTES >> 20} MB.\n"
                "Give -i a smaller folder. A few small, varied samples work best."
            )
    notices = [_describe(problem, paths) for problem, paths in problems.items()]
    if not seeds and problems.keys() - {_EMPTY}:
        advice = 'Give -i files that you can read, or leave it out to start from "hello".'
        raise UsageError("\n".join([f"{source} holds no usable seed.", *notices, advice]))
    return SeedSet(list(seeds.values()), _majority(suffixes), notices)


_EMPTY = "skipped as empty"


def _unreadable(error: OSError) -> str:
    return f"skipped as unreadable ({error.strerror})"


def read_start(path: str | Path, size: int = MAX_INPUT_BYTES) -> bytes:
    """Several times faster than `open`, which matters with 100,000 small files."""
    fd = os.open(path, os.O_RDONLY)
    try:
        data = os.read(fd, min(size, _USUAL_BYTES))
        return data + os.read(fd, size - len(data)) if len(data) == _USUAL_BYTES else data
    finally:
        os.close(fd)


def _contents(source: Path, leave_out: Path | None, problems: _Problems) -> Iterator[tuple[str, bytes]]:
    if source.name.endswith(ZIPPED_SEEDS) and source.is_file():
        yield from _zipped(source)
        return
    for path in input_files(source, leave_out, problems):
        try:
            yield path, read_start(path, MAX_INPUT_BYTES + 1)
        except OSError as error:
            problems[_unreadable(error)].append(path)


def _zipped(source: Path) -> Iterator[tuple[str, bytes]]:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(source) as archive:
            for member in archive.infolist():
                if not member.is_dir():
                    with archive.open(member) as file:
                        yield f"{source}/{member.filename}", file.read(MAX_INPUT_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, OSError, RuntimeError, EOFError, ValueError) as error:
        raise UsageError(f"Cannot unpack the seeds in {source}: {error}.\nMake the archive again.") from None


def input_files(
    source: Path, leave_out: Path | None = None, problems: _Problems | None = None
) -> Iterator[str]:
    """A file, or all that lie in a folder, in the order of their paths."""
    try:
        mode = source.stat().st_mode
    except OSError as error:
        raise UsageError(
            f"Cannot read the seeds at {source}: {error.strerror}.\n"
            'Give -i a file or a folder of sample inputs, or leave it out to start from "hello".'
        ) from None
    problems = defaultdict(list) if problems is None else problems
    visited = {os.path.realpath(leave_out)} if leave_out else set()
    waiting = [(str(source), stat.S_ISREG(mode))]
    while waiting:
        path, is_file = waiting.pop()
        try:
            if is_file or stat.S_ISREG(mode := os.stat(path).st_mode):
                yield path
            elif not stat.S_ISDIR(mode):  # opening a pipe or a device could wait for ever
                problems["skipped as not a regular file"].append(path)
            elif path != str(source) and os.path.basename(path).startswith("."):
                continue  # the state of git or of a fuzzer
            elif (real := os.path.realpath(path)) not in visited:
                visited.add(real)
                with os.scandir(path) as entries:
                    listed = [(entry.path, entry.is_file(follow_symlinks=False)) for entry in entries]
                waiting += sorted(listed, reverse=True)
        except OSError as error:
            problems[_unreadable(error)].append(path)


def _describe(problem: str, paths: list[str]) -> str:
    if len(paths) == 1:
        return f"The seed {paths[0]} was {problem}."
    return f"{len(paths):,} seeds were {problem}, among them {paths[0]}."


def _majority(suffixes: Counter[str]) -> str:
    for suffix, count in suffixes.items():
        if 2 * count > suffixes.total() and EXTENSION.fullmatch(suffix):
            return suffix
    return ""
