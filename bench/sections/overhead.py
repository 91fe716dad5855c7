"""What probes cost in run time, against the program by itself and against callgrind."""

from statistics import geometric_mean
from tempfile import TemporaryDirectory

from bench import probing, workloads
from bench.cache import progress
from bench.errors import BenchError
from bench.fuzzers import WINZE_COMMAND
from bench.markdown import ratio, table
from bench.settings import Settings
from bench.workloads import Workload
from tests import callgrind

REPEATS = 3
HEADING = ["program", "native, s", "counters", "trace", "callgrind / trace", "`winze trace` adds, s"]


def measure(settings: Settings) -> str:
    return report({workload.name: seconds(workload) for workload in workloads.TIMED})


def report(times: dict[str, dict[str, float]]) -> str:
    ratios = {
        name: [
            each["counters"] / each["native"],
            each["trace"] / each["native"],
            each["callgrind"] / each["trace"],
        ]
        for name, each in times.items()
    }
    rows = [
        [name, f"{each['native']:.2f}", *map(ratio, ratios[name]), f"{each['command'] - each['trace']:.1f}"]
        for name, each in times.items()
    ]
    means = (ratio(geometric_mean(column)) for column in zip(*ratios.values(), strict=True))
    return (
        f"The program's own run time against native, the best of {REPEATS} runs (callgrind: one), with "
        "probes in the program and in every library but libc and its companions. The last column is the "
        "rest of the whole command with cached plans: starting, and writing the report and the graphs.\n\n"
        + table(HEADING, [*rows, ["geometric mean", "", *means, ""]])
    )


def seconds(workload: Workload) -> dict[str, float]:
    progress(f"Timing {workload.name}")
    with TemporaryDirectory() as scratch:
        command = [WINZE_COMMAND, "trace", "-o", scratch, "--lib", "*", "--", *workload.words]
        runs = {
            "native": lambda: probing.native(workload),
            "counters": lambda: probing.with_probes(workload, "counters"),
            "trace": lambda: probing.with_probes(workload, "trace"),
        }
        whole = [probing.timed(command) for _ in range(REPEATS)]
        # Taking turns spreads a noisy moment over all kinds.
        results = [{kind: run() for kind, run in runs.items()} for _ in range(REPEATS)]
        if any(result != each["native"] for each in results for result in each.values()):
            raise BenchError(f"{workload.name} behaves differently with probes")
        if whole[-1].status != results[0]["native"].status:
            raise BenchError(f"tracing {workload.name}: {whole[-1].errors.decode(errors='replace')}")
        profiled = [*callgrind.COMMAND, f"--callgrind-out-file={scratch}/profile", *workload.words]
        return {kind: min(each[kind].seconds for each in results) for kind in runs} | {
            "command": min(each.seconds for each in whole),
            "callgrind": probing.timed(profiled).seconds,
        }
