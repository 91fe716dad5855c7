"""Whether a long campaign keeps its size and its pace."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from bench.fuzzers import WINZE, Plan
from bench.markdown import figure, table
from bench.sections.memory import family, python_memory
from bench.settings import Settings
from bench.targets import DJPEG

PERIODS = 6


def measure(settings: Settings) -> str:
    period, rows, runs_before, own_before = settings.endurance_seconds / PERIODS, [], 0, 0.0
    with WINZE.start(Plan(section="endurance", target=DJPEG)) as campaign:
        for _ in range(PERIODS):
            if campaign.ends_within(period):
                raise campaign.failure("ended early")
            figures = json.loads((campaign.output / "default/figures.json").read_text())
            runs, own = figures["runs"] - runs_before, python_seconds(campaign.process.pid) - own_before
            runs_before, own_before = runs_before + runs, own_before + own
            memory = python_memory(campaign.process.pid)[1] / 1e6
            cells = (campaign.elapsed(), figures["corpus"], memory, runs / period)
            rows.append([*map(figure, cells), f"{own / period:.0%}"])
    return (
        "djpeg from `hello`. Deeper inputs take the target longer, so a slowdown that winze causes shows "
        "as a rise in Python's share of the core.\n\n"
        + table(["seconds", "corpus", "Python's MB (PSS)", "runs a second", "Python's share"], rows)
    )


def python_seconds(root: int) -> float:
    ticks = 0
    for pid in family(root):
        with suppress(OSError):
            if Path(f"/proc/{pid}/exe").samefile(sys.executable):
                ticks += sum(
                    map(int, Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13])
                )
    return ticks / os.sysconf("SC_CLK_TCK")
