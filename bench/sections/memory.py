"""winze's own memory through a long campaign."""

import re
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench.fuzzers import WINZE, Plan
from bench.markdown import figure, table
from bench.settings import Settings
from bench.targets import DJPEG

SECONDS_BETWEEN_SAMPLES = 1
SHARES_SHOWN = (0.1, 0.5, 1.0)


class Sample(NamedTuple):
    seconds: float
    rss: int
    pss: int


def measure(settings: Settings) -> str:
    samples: list[Sample] = []
    # No time limit: the last sample must see winze at work, not shutting down.
    with WINZE.start(Plan(section="memory", target=DJPEG)) as campaign:
        while not samples or samples[-1].seconds < settings.memory_seconds:
            if campaign.ends_within(SECONDS_BETWEEN_SAMPLES):
                raise campaign.failure("ended early")
            samples.append(Sample(campaign.elapsed(), *python_memory(campaign.process.pid)))
    moments = [share * settings.memory_seconds for share in SHARES_SHOWN]
    shown = [next(sample for sample in samples if sample.seconds >= moment) for moment in moments]
    rows = [
        [
            f"{kind.upper()} sum",
            *(figure(size / 1e6) for size in [*sizes(shown, kind), max(sizes(samples, kind))]),
        ]
        for kind in ("rss", "pss")
    ]
    return (
        "Megabytes in winze's Python processes while fuzzing djpeg with `-j 1`, sampled every "
        f"{SECONDS_BETWEEN_SAMPLES} s. The target's processes are left out.\n\n"
        + table(["memory", *(f"at {moment:.0f} s" for moment in moments), "peak"], rows)
    )


def sizes(samples: list[Sample], kind: str) -> list[int]:
    return [getattr(sample, kind) for sample in samples]


def python_memory(root: int) -> tuple[int, int]:
    """Sum RSS and PSS, in bytes, over the Python processes among `root` and its descendants."""
    totals = {"Rss": 0, "Pss": 0}
    for pid in family(root):
        with suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/exe").samefile(sys.executable):
                rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
                for kind, kibibytes in re.findall(r"(?m)^(Rss|Pss): +(\d+)", rollup):
                    totals[kind] += int(kibibytes) * 1024
    return totals["Rss"], totals["Pss"]


def family(root: int) -> list[int]:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            # The parent is the second field after the name, which may itself hold brackets.
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children[parent].append(int(stat.parent.name))
    members = [root]
    for pid in members:
        members.extend(children[pid])
    return members
