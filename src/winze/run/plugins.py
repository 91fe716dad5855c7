"""Libraries that a target opens with dlopen. They get probes only if they are there before the first run."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from winze.errors import TargetError
from winze.probes.selection import is_system_library
from winze.run.modules import module_paths
from winze.run.runner import FRESH, Runner
from winze.run.target import Target

_MAX_SAMPLES = 32
_SAMPLE_FUEL = 50_000_000


def runner_with_plugins(target: Target, seeds: Sequence[bytes], announce: Callable[[str], None]) -> Runner:
    """A runner whose target has already loaded what it opens for any of a sample of the seeds."""
    with ExitStack() as cleanup:
        runner = cleanup.enter_context(Runner(target, announce))
        plugins: dict[Path, None] = {}
        samples = seeds[:: len(seeds) // _MAX_SAMPLES + 1] if runner.modules.opens_libraries else []
        endings = [_ending(runner, seed, plugins) for seed in samples]
        if not (wanted := [str(path) for path in plugins if path.is_file() and not is_system_library(path)]):
            runner.modules.check_choice()
            cleanup.pop_all()
            return runner

    try:
        with ExitStack() as cleanup:
            loading = replace(target, libraries=(*target.libraries, *wanted))
            runner = cleanup.enter_context(Runner(loading, announce))
            if endings == [_ending(runner, seed, {}) for seed in samples]:
                runner.modules.check_choice()
                cleanup.pop_all()
                return runner
    except TargetError:
        pass
    announce(f"No probes in {', '.join(wanted)}: loaded early, the program behaves differently")
    return Runner(target, announce)


def _ending(runner: Runner, seed: bytes, plugins: dict[Path, None]) -> int:
    runner.memory.batch["late_bytes"] = 0
    outcome = runner.run_one(FRESH, seed, _SAMPLE_FUEL)
    names = runner.memory.late_libraries()
    plugins |= dict.fromkeys(module_paths(names, Path("/")))
    return outcome.status if outcome.exited else -outcome.status
