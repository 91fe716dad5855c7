"""A campaign's figures, which span all its sessions."""

from dataclasses import dataclass


@dataclass
class Figures:
    runs: int = 0
    seconds: float = 0.0
    edges: int = 0
    corpus: int = 0
    crashes: int = 0
    hangs: int = 0
    mode: str | None = None  # unknown until the target has started
    reason: str = ""  # why it cannot be rewound
    total_edges: int = 0
    runs_per_second: float = 0.0  # over the last few seconds
    workers: int = 0
    random_seed: int = 0
    entry: int = 0
    favoured: int = 0
    unvisited: int = 0
    depth: int = 0  # the longest line of descent in the queue
    # Unix times, 0 for never.
    started: float = 0.0
    last_find: float = 0.0
    last_crash: float = 0.0
    last_hang: float = 0.0
