"""What the owner of a campaign and its workers tell each other."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from winze.errors import WinzeError
from winze.run.target import Target

Folder = Literal["queue", "crashes", "hangs"]
BARGAIN = "shrink"  # the operation of a find that takes known edges far more cheaply


@dataclass(frozen=True)
class Goal:
    """The `--until` conditions that one input can meet."""

    crash: bool = False
    exit_status: int | None = None


@dataclass(frozen=True)
class Seed:
    name: str
    data: bytes
    stored_in: Folder | None = None  # set when the campaign already holds it


@dataclass(frozen=True)
class Task:
    """One worker's orders."""

    target: Target
    seeds: list[Seed]
    number: int  # worker 0 alone reports the seeds
    workers: int
    random_seed: int
    max_runs: int | None
    goal: Goal = Goal()
    tokens: list[bytes] = field(default_factory=list)
    mutators: tuple[str, ...] = ()  # the user's, for AFL++: paths of libraries, and names of Python modules
    only_own_mutators: bool = False
    sanitized: Target | None = None


@dataclass(frozen=True)
class Preparing:
    """A slow step before the first run."""

    text: str


@dataclass(frozen=True)
class Running:
    """Sent once the target has started, and again if its mode changes."""

    mode: str
    reason: str  # why it cannot be rewound, or empty
    total_edges: int


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, but that does not stop the search."""

    text: str


@dataclass(frozen=True)
class Find:
    """An input that a fresh process has confirmed."""

    folder: Folder
    data: bytes
    operation: str  # seed, havoc, solve, climb, shrink, sanitize, or a `Foreign` input's
    parent: bytes | None  # the `digest` of the input that it grew from
    seed: int | None  # its index among the task's seeds, if it is one
    runs: int  # this worker's, so far
    exit_status: int | None
    signal: int | None
    message: str  # the program's own words, not yet escaped for any terminal
    features: frozenset[int]  # those new to the worker; numbered alike by all workers, apart for each folder
    edges: frozenset[int]  # the same for edges
    meets_goal: bool


@dataclass(frozen=True)
class Stateful:
    """An input that crashed a harness after other runs, but does not in a fresh process."""

    data: bytes
    signal: int


@dataclass(frozen=True)
class Tokens:
    """What a worker has learned by solving. The owner passes it on to the other workers."""

    words: list[bytes]
    pieces: list[bytes]


@dataclass(frozen=True)
class Progress:
    runs: int  # this worker's, so far
    entry: int  # the index in its corpus of the input that it is working on
    favoured: int
    unvisited: int


@dataclass(frozen=True)
class Finished:
    """A worker's last event. A `Progress` comes just before it."""

    error: WinzeError | None = None
    died: bool = False


@dataclass(frozen=True)
class Foreign:
    """Another fuzzer's input."""

    data: bytes
    operation: str  # says where it came from


@dataclass(frozen=True)
class Stop:
    """From the owner."""


Report = Preparing | Running | Notice | Find | Stateful | Tokens | Progress | Finished
Order = Find | Foreign | Tokens | Stop


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()
