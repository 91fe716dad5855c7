"""What the user lets a target consume and change."""

from dataclasses import dataclass
from pathlib import Path

MB = 1 << 20

# Room for a pool of several threads a core on a large machine, yet a small share of its process ids.
MAX_THREADS = 1024


@dataclass(frozen=True)
class Limits:
    memory_mb: int = 2048  # resident, all the target's processes together; 0 is no cap
    processes: int = 64
    scratch_mb: int = 32  # 0 is no cap
    allow_write: tuple[Path, ...] = ()
    segments: tuple[int, ...] = ()  # the System V shared memory that it may attach
    confined: bool = True  # False leaves only the polled caps and the clean-up
