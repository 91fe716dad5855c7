"""Checks on the seeds' runs that tell the user at once why a campaign could find nothing."""

import shlex
from pathlib import Path

import numpy as np

from winze.errors import TargetError
from winze.run.runner import FRESH, Outcome, Runner

_UNLIKE_INPUTS = (b"", b"0", bytes(range(256)))


def check_health(runner: Runner, seed: bytes, outcomes: list[Outcome]) -> None:
    """`seed` is the input of the first outcome."""
    target, first = runner.target, outcomes[0]
    name = target.command[0]
    said = f" It said: {first.message!r}." if first.message else ""
    if runner.denied_write and not any(outcome.exited and outcome.status == 0 for outcome in outcomes):
        raise TargetError(f"{describe_denied_write(runner)}")
    if all(outcome.crashed for outcome in outcomes):
        advice = "Add a seed that it survives, or fix that crash first."
        if "leak" in first.message:
            advice = "Fix the leak, or set ASAN_OPTIONS=detect_leaks=0 to look for other faults."
        elif first.overrun:
            advice = "Raise the cap with -m MB."
        raise TargetError(f"{name} crashes on every seed, with signal {first.status}.{said}\n{advice}")
    if all(outcome.overrun == "scratch" for outcome in outcomes):
        raise TargetError(
            f"{name} writes more than {target.limits.scratch_mb} MB of files for every seed.\n"
            "Use smaller seeds."
        )
    if not any(outcome.exited for outcome in outcomes):
        raise TargetError(
            f"{name} crashes or takes more than {target.timeout_ms} ms on every seed.{said}\n"
            "Raise the limit with -t MS, add a quicker seed, or check that it is not waiting for something."
        )
    if not runner.input_used and _ignores_input(runner, seed):
        advice = "If it takes a file name, put @@ where the name goes."
        if not target.reads_stdin:
            advice = "Check where its command line takes a file name, or drop @@ to give it standard input."
        raise TargetError(f"{name} never reads its input.{said}\n{advice}")


def describe_denied_write(runner: Runner) -> str:
    folder = Path(runner.denied_write).absolute().parent
    return (
        f"{runner.target.command[0]} was not allowed to write {runner.denied_write!r}.\n"
        f"Put @out@ in the place of an output file's name, or pass --allow-write {shlex.quote(str(folder))}."
    )


def _ignores_input(runner: Runner, seed: bytes) -> bool:
    """There are ways to read that the runtime does not notice, but then the input changes something."""
    first, *others = (runner.run_one(FRESH, data) for data in (seed, *_UNLIKE_INPUTS))
    return not runner.input_used and all(np.array_equal(first.counters, other.counters) for other in others)
