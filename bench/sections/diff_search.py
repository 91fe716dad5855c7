"""The searches for disagreements: their speed, what they find, and how few rows they leave to read."""

from pathlib import Path
from tempfile import TemporaryDirectory

from bench.diffing import on_one_core, search
from bench.fuzzers import WINZE_COMMAND
from bench.markdown import ratio, table
from bench.settings import Settings

JSON_LIBRARIES = {"JANSSON": "jansson", "JSON_C": "json-c", "YAJL": "yajl"}


def measure_one(candidates: str, seconds: int) -> tuple[int, list[str]]:
    with TemporaryDirectory() as scratch:
        found = search("decoders", Path(scratch, "out"), "-V", seconds, "--candidates", candidates)
    groups = len(found.groups)
    figures = (f"{each:,.0f}" for each in (found.disagreements, groups, found.disagreements / groups))
    return groups, [candidates, f"{found.cohorts_per_second:,.0f}", found.in_decoders, *figures]


def measure(settings: Settings) -> str:
    (sliding, first), (steered, second) = (
        measure_one(name, settings.seconds) for name in ("sliding", "steered")
    )
    heading = ["candidates", "cohorts/s", "of the decoders' limit", "disagreements", "groups", "per group"]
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
