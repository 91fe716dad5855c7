"""The searches for disagreements: their speed, what they find, and how few rows they leave to read."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.campaign import CORES, FUZZING_CORE
from bench.diffing import on_one_core, search
from bench.fuzzers import WINZE_COMMAND
from bench.markdown import ratio, table
from bench.settings import Settings
from winze.diff.answers import pack_codes
from winze.diff.decoders.catalog import choose
from winze.diff.decoders.hosted import MAX_CODES
from winze.diff.decoders.search import Lineup
from winze.diff.store import files
from winze.run.confine import Limits

SAMPLE = 12 * MAX_CODES
JSON_LIBRARIES = {"JANSSON": "jansson", "JSON_C": "json-c", "YAJL": "yajl"}


def decoders_rate(sample: Path) -> float:
    """Cohorts a second, if nothing but the decoders took any time."""
    inputs = [text for cohorts in files.read(sample) for text in cohorts.table["input"]]
    codes = pack_codes(list(map(bytes.fromhex, inputs)))
    with ExitStack() as cleanup:
        cleanup.callback(os.sched_setaffinity, 0, CORES)
        os.sched_setaffinity(0, [FUZZING_CORE])
        decoders = Lineup(choose(None, []), 1000, Limits()).start(cleanup)
        for decoder in decoders:
            decoder.decode(codes[:1], 1)
        started = time.monotonic()
        for decoder in decoders:
            for start in range(0, len(codes), MAX_CODES):
                decoder.decode(codes[start : start + MAX_CODES], 60)
        return len(codes) / (time.monotonic() - started)


def measure_one(candidates: str, seconds: int) -> tuple[int, list[str]]:
    with TemporaryDirectory() as scratch:
        out, chosen = Path(scratch, "out"), ("--candidates", candidates)
        found = search("decoders", out, "-V", seconds, *chosen)
        for part in out.glob("cohorts/*"):
            part.unlink()
        search(
            "decoders", out, "-E", SAMPLE, "--keep", "all", *chosen
        )  # resumes, so its candidates are alike
        limit = decoders_rate(out)
    rate, groups = found.cohorts_per_second, len(found.groups)
    figures = [rate, limit, found.disagreements, groups, found.disagreements / groups]
    return groups, [candidates, *(f"{figure:,.0f}" for figure in figures), f"{rate / limit:.0%}"]


def measure(settings: Settings) -> str:
    (sliding, first), (steered, second) = (
        measure_one(name, settings.seconds) for name in ("sliding", "steered")
    )
    heading = [
        "candidates",
        "cohorts/s",
        "decoders alone",
        "disagreements",
        "groups",
        "per group",
        "of the limit",
    ]
    return (
        f"{table(heading, [first, second])}\n\nGroups, steered against sliding: {ratio(steered / sliding)}."
    )


def measure_programs(settings: Settings) -> str:
    source = Path(__file__).parent.parent / "harnesses" / "json.c"
    with TemporaryDirectory() as scratch:
        harnesses = [Path(scratch, name) for name in JSON_LIBRARIES.values()]
        for flag, harness in zip(JSON_LIBRARIES, harnesses, strict=True):
            flags = ["-O2", "-fsanitize=fuzzer", f"-D{flag}", f"-l{harness.name}"]
            on_one_core(WINZE_COMMAND.with_name("winze-cc"), source, *flags, "-o", harness)
        found = search("programs", Path(scratch, "out"), "-V", settings.seconds, *harnesses)
    row = [f"{each:,.0f}" for each in (found.cohorts_per_second, found.disagreements, len(found.groups))]
    return table(
        ["programs", "cohorts/s", "disagreements", "groups"], [[", ".join(JSON_LIBRARIES.values()), *row]]
    )
