"""What the command line chose, as the sections see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.fuzzers import Fuzzer


@dataclass(frozen=True, kw_only=True)
class Settings:
    fuzzers: Sequence[Fuzzer]
    seeds: range
    seconds: int
    jpeg_seconds: int
    memory_seconds: int
