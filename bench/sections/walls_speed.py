"""How long `winze walls` takes on a large corpus that another fuzzer has grown."""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import builds
from bench.cache import made_once
from bench.campaign import FUZZING_CORE, Campaign
from bench.fuzzers import WINZE_COMMAND
from bench.markdown import median_and_each, table
from bench.settings import Settings

INPUTS = 5000
REPEATS = 3


def measure(settings: Settings) -> str:
    corpus = made_once("walls-corpus", INPUTS, grow) / "inputs"
    command = [WINZE_COMMAND, "walls", "--json", "-i", corpus, "--", builds.harness(builds.WINZE, "libxml2")]
    seconds_for(command)  # compiles the loops
    with TemporaryDirectory() as empty:
        first, _ = seconds_for(["env", f"XDG_CACHE_HOME={empty}", *command])
    times, walls = zip(*(seconds_for(command) for _ in range(REPEATS)), strict=True)
    rows = [
        ["the binary is new", *median_and_each([first], "{:.1f}")],
        ["again", *median_and_each(times, "{:.1f}")],
    ]
    return f"Seconds on one core for {INPUTS:,} libxml2 inputs, which have {walls[0]:,} walls.\n\n" + table(
        ["run", "median", "each time"], rows
    )


def grow(folder: Path) -> None:
    (inputs := folder / "inputs").mkdir()
    options = ["-seed=1", "-use_value_profile=1", "-reduce_inputs=0", "-len_control=20", inputs]
    command = [builds.harness(builds.LIBFUZZER, "libxml2"), *options]
    with Campaign("walls-corpus").running(command, [FUZZING_CORE]) as campaign:
        while len(list(inputs.iterdir())) <= INPUTS:
            if campaign.ends_within(0.5):
                raise campaign.failure("ended early")
    for path in sorted(inputs.iterdir(), key=lambda path: path.stat().st_mtime)[INPUTS:]:
        path.unlink()


def seconds_for(command: list[object]) -> tuple[float, int]:
    start = time.monotonic()
    done = subprocess.run(
        ["taskset", "-c", str(FUZZING_CORE), *map(str, command)], capture_output=True, check=True
    )
    return time.monotonic() - start, len(json.loads(done.stdout))
