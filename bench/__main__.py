"""The command line: sections in, Markdown on standard output, progress on standard error."""

import argparse
import signal
import sys
from collections.abc import Callable
from functools import partial

import bench
from bench import machine
from bench.cache import CACHE, progress
from bench.errors import BenchError
from bench.fuzzers import FUZZERS, WINZE
from bench.sections import (
    corpora,
    counts,
    diff_accuracy,
    diff_passes,
    diff_search,
    endurance,
    faults,
    formats,
    guard_alarms,
    guard_branching,
    guard_cost,
    identical,
    jpeg,
    magic,
    memory,
    overhead,
    planning,
    relinkless,
    scaling,
    speed,
    startup,
    walls_causes,
    walls_speed,
)
from bench.settings import Settings

SECTIONS = {
    "speed": speed.measure,
    "jpeg": jpeg.measure,
    "formats": formats.measure,
    "magic": magic.measure,
    "scaling": scaling.measure,
    "startup": startup.measure,
    "memory": memory.measure,
    "identical": identical.measure,
    "counts": counts.measure,
    "overhead": overhead.measure,
    "planning": planning.measure,
    "relinkless": relinkless.measure,
    "faults": faults.measure,
    "distill": corpora.measure_distill,
    "shrink": corpora.measure_shrink,
    "many-inputs": corpora.measure_start,
    "endurance": endurance.measure,
    "diff-accuracy": diff_accuracy.measure,
    "diff-passes": diff_passes.measure,
    "diff-memory": diff_passes.measure_memory,
    "diff-decoders": diff_search.measure,
    "diff-programs": diff_search.measure_programs,
    "walls-causes": walls_causes.measure,
    "walls-speed": walls_speed.measure,
    "guard-alarms": guard_alarms.measure,
    "guard-branching": guard_branching.measure,
    "guard-cost": guard_cost.measure,
}
WINZE_ONLY = {"formats", "scaling", "startup", "memory", "identical", "counts", "overhead", "planning"}
WINZE_ONLY |= {"walls-causes", "walls-speed"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> tuple[list[str], Settings]:
    fuzzers = {fuzzer.name: fuzzer for fuzzer in FUZZERS}
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=bench.__doc__,
        epilog=f"Sources, builds and the latest campaigns are kept in {CACHE}.",
    )
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    parser.add_argument("--fuzzers", default=",".join(fuzzers), help="which to run (default: %(default)s)")
    parser.add_argument(
        "--target", action="append", default=[], help="in `speed`, `formats` and `race`, only this one"
    )
    for flag, default, meaning in [
        ("--seeds", 5, "how many random seeds `jpeg` and `magic` try"),
        ("--seconds", 60, "length of a campaign in `speed`, `scaling`, `relinkless` and `diff-*`"),
        ("--jpeg-seconds", 120, "limit of a search in `jpeg`"),
        ("--format-seconds", 600, "limit of a search in `formats`"),
        ("--fault-seconds", 300, "length of a campaign in `faults`"),
        ("--endurance-seconds", 3600, "length of the campaign in `endurance`"),
        ("--memory-seconds", 600, "length of the campaign in `memory`"),
    ]:
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} ({default})")
    arguments = parser.parse_intermixed_args()
    chosen = arguments.fuzzers.split(",")
    for names, known in [(arguments.sections, list(SECTIONS)), (chosen, list(fuzzers))]:
        for name in names:
            if name not in known:
                parser.error(f"{name!r} is not one of {', '.join(known)}")
    return arguments.sections or list(SECTIONS), Settings(
        fuzzers=[fuzzer for name, fuzzer in fuzzers.items() if name in chosen],
        seeds=range(1, arguments.seeds + 1),
        seconds=arguments.seconds,
        jpeg_seconds=arguments.jpeg_seconds,
        format_seconds=arguments.format_seconds,
        targets=arguments.target,
        fault_seconds=arguments.fault_seconds,
        endurance_seconds=arguments.endurance_seconds,
        memory_seconds=arguments.memory_seconds,
    )


def print_section(name: str, measure: Callable[[], str]) -> bool:
    """Report a failure and go on, so that it does not cost the other sections."""
    try:
        print(f"## {name}\n\n{measure()}\n", flush=True)
    except BenchError as error:
        print(f"## {name}\n\nFailed: see standard error.\n", flush=True)
        progress(f"{name}: {error}")
        return False
    return True


def main() -> int:
    sections, settings = parse_arguments()
    # Unwinding is what stops the running fuzzer.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    succeeded = print_section("machine", machine.describe)
    for name in sections:
        if name in WINZE_ONLY and WINZE not in settings.fuzzers:
            progress(f"Skipping {name}, which measures only winze")
        else:
            succeeded &= print_section(name, partial(SECTIONS[name], settings))
    return 0 if succeeded else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
