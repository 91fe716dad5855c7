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
# Every worker holds all the seeds in memory.
MAX_SEEDS = 100_000
MAX_TOTAL_BYTES = 256 << 20
EXTENSION = re.compile(r"(\.[\w+-]{1,16}){1,3}")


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
    problems: defaultdict[str, list[Path]] = defaultdict(list)
    total = 0
    for path in _files(source, leave_out, problems):
        try:
            with path.open("rb") as file:
                data = file.read(MAX_INPUT_BYTES)
                if file.read(1):
                    problems[f"cut to the limit of {MAX_INPUT_BYTES >> 20} MB"].append(path)
        except OSError as error:
            problems[_unreadable(error)].append(path)
            continue
        if not data and not as_corpus:
            problems[_EMPTY].append(path)
        elif data not in seeds:
            seeds[data] = Seed(str(path) if as_corpus else path.name, data)
            suffixes[path.suffix] += not path.name.startswith(".")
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


def _files(source: Path, leave_out: Path | None, problems: defaultdict[str, list[Path]]) -> Iterator[Path]:
    try:
        source.stat()
    except OSError as error:
        raise UsageError(
            f"Cannot read the seeds at {source}: {error.strerror}.\n"
            'Give -i a file or a folder of sample inputs, or leave it out to start from "hello".'
        ) from None
    visited = {os.path.realpath(leave_out)} if leave_out else set()
    waiting = [source]
    while waiting:
        path = waiting.pop()
        try:
            mode = path.stat().st_mode
            if stat.S_ISREG(mode):
                yield path
            elif not stat.S_ISDIR(mode):  # opening a pipe or a device could wait for ever
                problems["skipped as not a regular file"].append(path)
            elif path is not source and path.name.startswith("."):
                continue  # the state of git or of a fuzzer
            elif (real := os.path.realpath(path)) not in visited:
                visited.add(real)
                waiting += [path / name for name in sorted(os.listdir(path), key=os.fsencode, reverse=True)]
        except OSError as error:
            problems[_unreadable(error)].append(path)


def _describe(problem: str, paths: list[Path]) -> str:
    if len(paths) == 1:
        return f"The seed {paths[0]} was {problem}."
    return f"{len(paths):,} seeds were {problem}, among them {paths[0]}."


def _majority(suffixes: Counter[str]) -> str:
    for suffix, count in suffixes.items():
        if 2 * count > suffixes.total() and EXTENSION.fullmatch(suffix):
            return suffix
    return ""
