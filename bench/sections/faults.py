"""Distinct faults in two of Debian's stb libraries, with every fuzzer's crashes judged by one rule."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from bench import builds
from bench.campaign import FUZZING_CORE, Campaign
from bench.fuzzers import AFL, LIBFUZZER, WINZE, WINZE_COMMAND, Fuzzer
from bench.markdown import ratio, table
from bench.settings import Settings

SEEDS = {
    "stb_truetype": Path("/usr/share/fonts/truetype/glyphicons/glyphicons-halflings-regular.ttf"),
    "stb_vorbis": Path("/usr/share/sounds/freedesktop/stereo/bell.oga"),
}
TOOLCHAINS = {WINZE: builds.WINZE, AFL: builds.AFL, LIBFUZZER: builds.LIBFUZZER}
SANITIZER = (
    "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=256:symbolize=0:abort_on_error=1"
)
ENVIRONMENT = {"ASAN_OPTIONS": SANITIZER} | dict.fromkeys(
    ("AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES", "AFL_NO_AFFINITY", "AFL_NO_UI", "AFL_SKIP_CPUFREQ"), "1"
)
LIBFUZZER_ENDINGS = (0, 1, 70, 71, 77, 250, 134)  # it exits as its last job did


def program(fuzzer: Fuzzer, name: str) -> Path:
    options = ("-O1", "-fsanitize=fuzzer,address", "-lm")
    return builds.build_program(TOOLCHAINS[fuzzer], name, builds.HARNESSES / f"{name}.c", options)


def measure(settings: Settings) -> str:
    fuzzers, rows = [fuzzer for fuzzer in TOOLCHAINS if fuzzer in settings.fuzzers], []
    for name in filter(lambda name: not settings.targets or name in settings.targets, SEEDS):
        counts = {each: len(places(name, crashes(each, name, settings.fault_seconds))) for each in fuzzers}
        best_peer = max((count for each, count in counts.items() if each is not WINZE), default=0)
        lead = counts[WINZE] / best_peer if best_peer and WINZE in counts else None
        rows.append([name, *map(str, counts.values()), ratio(lead)])
    return (
        f"{settings.fault_seconds} s on one core, from one real file, with ASan. Every crash is replayed on "
        "libFuzzer's build, and counts as the line of its first frame in the library.\n\n"
        + table(["library", *(fuzzer.title for fuzzer in fuzzers), "winze / better peer"], rows)
    )


def crashes(fuzzer: Fuzzer, name: str, seconds: int) -> list[Path]:
    campaign, target = Campaign(f"faults/{name}-{fuzzer.name}"), program(fuzzer, name)
    shutil.copy(SEEDS[name], campaign.seeds)
    options = ["-i", campaign.seeds, "-o", campaign.output, "-s", 1, "-V", seconds, "-t", 1000, "--", target]
    commands: dict[Fuzzer, list[object]] = {
        WINZE: [WINZE_COMMAND, "fuzz", *options],
        AFL: ["afl-fuzz", *options],
        LIBFUZZER: [target, "-fork=1", "-ignore_crashes=1", "-timeout=1", f"-max_total_time={seconds}", "in"],
    }
    with campaign.running(commands[fuzzer], [FUZZING_CORE], ENVIRONMENT):
        campaign.finish((*LIBFUZZER_ENDINGS, *range(-31, 0)) if fuzzer is LIBFUZZER else (0,))
    return [*campaign.folder.glob("crash-*"), *campaign.output.glob("default/crashes/id:*")]


def places(name: str, files: list[Path]) -> set[str]:
    judge, stacks = program(LIBFUZZER, name), set()
    for file in files:
        environment = os.environ | {"ASAN_OPTIONS": SANITIZER.replace("abort_on_error=1", "handle_abort=1")}
        report = subprocess.run([judge, "-timeout=5", file], env=environment, capture_output=True).stderr
        first_stack = report.partition(b"ERROR: AddressSanitizer")[2].partition(b"\n\n")[0].decode("latin-1")
        stacks.add(tuple(re.findall(rf"#\d+ .*{name}\+(0x\w+)", first_stack)))
    addresses = sorted({address for stack in stacks for address in stack})
    named = subprocess.check_output(["llvm-symbolizer", "-e", judge], input="\n".join(addresses), text=True)
    lines = dict(zip(addresses, named.split("\n\n"), strict=False))
    found = (re.search(rf"{name}\.h:\d+", "\n".join(map(lines.__getitem__, stack))) for stack in stacks)
    return {each[0] for each in found if each}
