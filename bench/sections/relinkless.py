"""Runs a second on a binary that was built for libFuzzer: under winze, and by itself."""

from dataclasses import replace

from bench import builds
from bench.fuzzers import LIBFUZZER, WINZE
from bench.markdown import figure, ratio, table
from bench.sections.speed import speed
from bench.settings import Settings
from bench.targets import HARNESSES, Target

TOOLCHAINS = {"none": builds.LIBFUZZER, "ASan": builds.LIBFUZZER_ASAN}
HEADING = ["harness", "sanitizer", "by itself", "winze", "winze / by itself"]


def measure(settings: Settings) -> str:
    rows = [row(target, sanitizer, settings.seconds) for sanitizer in TOOLCHAINS for target in HARNESSES]
    return (
        f"Runs a second: all runs of one {settings.seconds} s campaign on one core, divided by the time that "
        "the command took. Both fuzzers get the same file.\n\n" + table(HEADING, rows)
    )


def row(harness: Target, sanitizer: str, seconds: int) -> list[str]:
    program = harness.program(TOOLCHAINS[sanitizer])
    target = replace(harness, name=f"{harness.name}-{TOOLCHAINS[sanitizer].name}", program=lambda _: program)
    alone, ours = (speed(fuzzer, target, seconds) for fuzzer in (LIBFUZZER, WINZE))
    return [harness.name, sanitizer, figure(alone), figure(ours), ratio(ours / alone)]
