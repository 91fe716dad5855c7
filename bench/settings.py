"""What the command line chose, as the sections see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.fuzzers import Fuzzer
from bench.targets import Target


@dataclass(frozen=True, kw_only=True)
class Settings:
    fuzzers: Sequence[Fuzzer]
    seeds: range
    seconds: int
    jpeg_seconds: int
    memory_seconds: int
    fault_seconds: int
    endurance_seconds: int
    format_seconds: int
    targets: Sequence[str]  # empty for all

    def wants(self, target: Target) -> bool:
        return not self.targets or target.name in self.targets
