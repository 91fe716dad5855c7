"""How long `winze walls` takes on a large corpus that another fuzzer has grown."""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import builds
from bench.cache import made_once, run_step
from bench.campaign import FUZZING_CORE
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
    """From several short runs of libFuzzer, since each finds most in its first seconds."""
    (inputs := folder / "inputs").mkdir()
    harness, seed = builds.harness(builds.LIBFUZZER, "libxml2"), 0
    while (missing := INPUTS - len(list(inputs.iterdir()))) > 0:
        (found := folder / str(seed := seed + 1)).mkdir()
        options = [
            "-use_value_profile=1",
            "-reduce_inputs=0",
            "-len_control=0",
            "-max_len=512",
            "-runs=30000",
        ]
        run_step(folder, harness, f"-seed={seed}", *options, found)
        for path in sorted(found.iterdir())[:missing]:
            path.replace(inputs / path.name)


def seconds_for(command: list[object]) -> tuple[float, int]:
    start = time.monotonic()
    done = subprocess.run(
        ["taskset", "-c", str(FUZZING_CORE), *map(str, command)], capture_output=True, check=True
    )
    return time.monotonic() - start, len(json.loads(done.stdout))
