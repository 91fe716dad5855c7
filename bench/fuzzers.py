"""How to start each fuzzer, and where to read how many runs it made."""

import json
import os
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import builds
from bench.campaign import CORES, FUZZING_CORE, Campaign
from bench.targets import Target

WINZE_COMMAND = Path(sys.executable).with_name("winze")
MEMORY_CAP_MB = 2048  # The default of both winze and libFuzzer.
WARM_UP_RUNS = 100


@dataclass(frozen=True, kw_only=True)
class Plan:
    section: str
    target: Target
    seed: int = 1
    seconds: int | None = None
    runs: int | None = None
    until_crash: bool = False
    cores: Sequence[int] = (FUZZING_CORE,)


@dataclass(frozen=True)
class Fuzzer(ABC):
    name: str
    title: str

    @abstractmethod
    def start(self, plan: Plan) -> AbstractContextManager[Campaign]: ...

    @abstractmethod
    def runs(self, campaign: Campaign) -> int: ...

    def accepts(self, target: Target) -> bool:
        return True

    def speed(self, campaign: Campaign) -> float:
        """Wait for the end. One outside clock times every fuzzer, start-up included."""
        campaign.finish()
        return self.runs(campaign) / campaign.seconds

    def new_campaign(self, plan: Plan) -> Campaign:
        return Campaign(f"{plan.section}/{plan.target.name}-{self.name}-{plan.seed}")


class Winze(Fuzzer):
    def start(self, plan: Plan) -> AbstractContextManager[Campaign]:
        program = plan.target.program(builds.WINZE)
        warm_up(program, plan.target.arguments)
        campaign = self.new_campaign(plan)
        command = [WINZE_COMMAND, "fuzz", *afl_style_options(plan, campaign), "-j", len(plan.cores)]
        if plan.until_crash:
            command += ["--until", "crash"]
        return campaign.running([*command, "--", program, *plan.target.arguments], plan.cores)

    def runs(self, campaign: Campaign) -> int:
        status = subprocess.run([WINZE_COMMAND, "status", campaign.output, "--json"], capture_output=True)
        if status.returncode:
            raise campaign.failure(f"has no status: {status.stderr.decode(errors='replace').strip()}")
        return int(json.loads(status.stdout)["runs"])


@dataclass(frozen=True)
class Afl(Fuzzer):
    cmplog: bool

    @contextmanager
    def start(self, plan: Plan) -> Iterator[Campaign]:
        campaign = self.new_campaign(plan)
        command = ["afl-fuzz", *afl_style_options(plan, campaign), "-m", MEMORY_CAP_MB]
        if self.cmplog:
            command += ["-c", plan.target.program(builds.CMPLOG)]
        command += ["--", plan.target.program(builds.AFL)]
        switches = [
            "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
            "AFL_NO_AFFINITY",
            "AFL_NO_UI",
            "AFL_SKIP_CPUFREQ",
        ]
        if plan.until_crash:
            switches.append("AFL_BENCH_UNTIL_CRASH")
        # The fork server's input file is rewritten for every run, which is fastest in memory.
        with TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
            environment = dict.fromkeys(switches, "1") | {"AFL_TMPDIR": scratch}
            with campaign.running(command, plan.cores, environment):
                yield campaign

    def runs(self, campaign: Campaign) -> int:
        return read_count(campaign, campaign.output / "default/fuzzer_stats", "execs_done")


class LibFuzzer(Fuzzer):
    def accepts(self, target: Target) -> bool:
        return target.is_harness

    def start(self, plan: Plan) -> AbstractContextManager[Campaign]:
        campaign = self.new_campaign(plan)
        campaign.output.mkdir()
        options = [f"-seed={plan.seed}", f"-max_total_time={plan.seconds}", "-print_final_stats=1"]
        program = plan.target.program(builds.LIBFUZZER)
        return campaign.running([program, *options, campaign.output, campaign.seeds], plan.cores)

    def runs(self, campaign: Campaign) -> int:
        return read_count(campaign, campaign.log, "stat::number_of_executed_units")


WINZE = Winze("winze", "winze")
AFL = Afl("afl", "AFL++", cmplog=False)
CMPLOG = Afl("cmplog", "AFL++ CmpLog", cmplog=True)
LIBFUZZER = LibFuzzer("libfuzzer", "libFuzzer")
FUZZERS = (WINZE, AFL, CMPLOG, LIBFUZZER)


@cache
def warm_up(program: Path, arguments: tuple[str, ...] = ()) -> None:
    """Fill winze's caches, as building does for the peers. The `startup` section times a cold start."""
    campaign = Campaign(f"warm-up/{program.name}")
    command = [
        WINZE_COMMAND,
        "fuzz",
        "-j",
        1,
        "-E",
        WARM_UP_RUNS,
        "-o",
        campaign.output,
        "--",
        program,
        *arguments,
    ]
    with campaign.running(command, CORES):
        campaign.finish()


def afl_style_options(plan: Plan, campaign: Campaign) -> list[object]:
    values = {
        "-i": campaign.seeds,
        "-o": campaign.output,
        "-s": plan.seed,
        "-V": plan.seconds,
        "-E": plan.runs,
    }
    return [word for flag, value in values.items() if value is not None for word in (flag, value)]


def read_count(campaign: Campaign, path: Path, key: str) -> int:
    found = re.search(rf"(?m)^{key} *: *(\d+)", path.read_text(errors="replace"))
    if not found:
        raise campaign.failure(f"left no {key} in {path}")
    return int(found[1])
