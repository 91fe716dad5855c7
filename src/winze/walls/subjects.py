"""A target with its corpus, from a campaign of winze's or from any fuzzer's folder."""

from dataclasses import dataclass, replace
from pathlib import Path

from winze.errors import UsageError
from winze.fuzz.events import Seed
from winze.fuzz.folder import find_campaign
from winze.fuzz.seeds import load_seeds
from winze.run.program import find_program
from winze.run.target import Target


@dataclass(frozen=True)
class Subject:
    target: Target
    folder: Path
    inputs: list[Seed]  # named by their paths
    hangs: list[Seed]
    notices: list[str]
    is_campaign: bool = False


def from_campaign(path: Path) -> Subject:
    try:
        folder = find_campaign(path)
        target = folder.target()
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename or path}: {error.strerror}.\nCheck the path and its permissions."
        ) from None
    find_program(str(target.program))
    return replace(from_corpus(folder.path, target), target=target, is_campaign=True)


def from_corpus(path: Path, target: Target) -> Subject:
    """Of a folder in AFL++'s layout, only the inputs are read."""
    if not path.exists():
        raise UsageError(f"There is no file or folder {path}.\nGive -i the corpus: a folder of inputs.")
    fuzzers = [
        each.parent
        for pattern in ("queue", "*/queue")
        for each in sorted(path.glob(pattern))
        if _is_afl_queue(each)
    ]
    sources = [fuzzer / name for fuzzer in fuzzers for name in ("queue", "crashes")] or [path]
    inputs, hangs = (
        [load_seeds(each, as_corpus=True) for each in folders if each.exists()]
        for folders in (sources, [fuzzer / "hangs" for fuzzer in fuzzers])
    )
    seeds = {
        seed.data: seed
        for each in reversed(inputs)
        for seed in reversed(each.seeds)
        if not (fuzzers and seed.name.endswith("/README.txt"))
    }
    if not seeds:
        raise UsageError(
            f"{path} holds no inputs.\nFuzz first, or give -i the folder that a fuzzer has filled."
        )
    return Subject(
        replace(target, extension=target.extension or inputs[0].extension),
        path,
        sorted(seeds.values(), key=lambda seed: seed.name),
        [seed for each in hangs for seed in each.seeds],
        [notice for each in inputs for notice in each.notices],
    )


def _is_afl_queue(folder: Path) -> bool:
    return any(folder.glob("id[:_]*"))
