"""The flags and variables of afl-fuzz that winze has no option of its own for. None is ignored in silence."""

import argparse
import os
import shlex
from collections.abc import Callable
from typing import Any

from winze.cli.fuzz_options import seconds_above_zero, some_path, whole_number
from winze.errors import UsageError
from winze.run.target import MAX_INPUT_BYTES

_TUNING = "winze tunes its own search"
_AS_IT_IS = "winze puts its own probes into the program as it is"
_NEEDLESS_WITH_VALUE = {
    **dict.fromkeys("pPaL", _TUNING),
    **dict.fromkeys("cl", "winze reads compares from the program itself"),
    "b": "use taskset to choose cores",
    "T": "the banner is the program's name",
    "g": "inputs may be of any length, down to none",
}
_NEEDLESS = {**dict.fromkeys("dDzZN", _TUNING), **dict.fromkeys("QOn", _AS_IT_IS)}
_REFUSED = {
    "C": "winze does not explore around a crash. Use `winze crashes` and `winze shrink`",
    **dict.fromkeys("UWXYA", "winze runs only native Linux programs"),
}
# What these ask for, winze does anyway, or the target's own runtime does.
_MET = """
    AUTORESUME SKIP_CPUFREQ I_DONT_CARE_ABOUT_MISSING_CRASHES NO_AFFINITY IGNORE_UNKNOWN_ENVS IGNORE_PROBLEMS
    IMPORT_FIRST SYNC_TIME IGNORE_SEED_PROBLEMS CRASHING_SEEDS_AS_NEW_CRASH MAP_SIZE
"""
_HONOURED = """
    NO_UI BENCH_UNTIL_CRASH EXIT_ON_TIME CRASH_EXITCODE HANG_TMOUT PRELOAD TARGET_ENV INPUT_LEN_MAX NO_SYNC
    SKIP_BIN_CHECK PERSISTENT DEFER_FORKSRV CUSTOM_MUTATOR_LIBRARY PYTHON_MODULE CUSTOM_MUTATOR_ONLY
"""
_FOR_COMPILERS = ("AFL_USE_", "AFL_LLVM_", "AFL_GCC_", "AFL_CC", "AFL_CXX", "AFL_PATH", "AFL_QUIET")


def add_afl_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("as in AFL++").add_argument
    add("-G", dest="max_bytes", metavar="BYTES", type=_length, help="the longest input (default: 1 MB)")
    add(
        "-F",
        dest="corpora",
        metavar="DIR",
        type=some_path,
        action="append",
        default=[],
        help="import what another fuzzer puts in this folder",
    )
    add("-I", dest="on_crash", metavar="COMMAND", help="a shell command to run at each new crash")
    for letter in _NEEDLESS_WITH_VALUE:
        add(f"-{letter}", dest=f"afl_{letter}", help=argparse.SUPPRESS)
    for letter in (*_NEEDLESS, *_REFUSED):
        add(f"-{letter}", dest=f"afl_{letter}", action="store_const", const="", help=argparse.SUPPRESS)


def _length(text: str) -> int:
    return min(whole_number(1, 2**62)(text), MAX_INPUT_BYTES)


def is_set(name: str) -> bool:
    return os.environ.get(f"AFL_{name}", "0") not in ("", "0")


def apply_afl_options(args: argparse.Namespace) -> list[str]:
    """Turn AFL++'s variables into options, and return a notice for each thing that has no effect."""
    given = {name[4:] for name, value in vars(args).items() if name.startswith("afl_") and value is not None}
    for letter in given & _REFUSED.keys():
        raise UsageError(f"-{letter} cannot be honoured: {_REFUSED[letter]}.\nLeave it out.")
    reasons = _NEEDLESS_WITH_VALUE | _NEEDLESS
    notices = [f"-{letter} has no effect: {reasons[letter]}." for letter in sorted(given)]
    for folder in args.corpora:
        if not folder.is_dir():
            raise UsageError(f"-F {folder} is not a folder.\nMake it first.")

    _value("TARGET_ENV", shlex.split)
    args.max_bytes = args.max_bytes or _value("INPUT_LEN_MAX", _length)
    args.crash_status = _value("CRASH_EXITCODE", lambda text: int(text) % 256)
    args.quiet_seconds = _value("EXIT_ON_TIME", seconds_above_zero) if is_set("EXIT_ON_TIME") else None
    if hang_ms := _value("HANG_TMOUT", whole_number(5, 3_600_000)):
        args.timeout_ms = max(args.timeout_ms or 0, hang_ms)
    libraries = filter(None, os.environ.get("AFL_CUSTOM_MUTATOR_LIBRARY", "").split(";"))
    args.mutators = (*map(os.path.abspath, libraries), *filter(None, [os.environ.get("AFL_PYTHON_MODULE")]))
    if is_set("CUSTOM_MUTATOR_ONLY") and not args.mutators:
        raise UsageError("AFL_CUSTOM_MUTATOR_ONLY is set, but no mutator is.\nName one, or unset it.")

    heeded = {f"AFL_{name}" for name in (_MET + _HONOURED).split()}
    others = [name for name in os.environ if name.startswith("AFL_") and not name.startswith(_FOR_COMPILERS)]
    if idle := sorted(set(others) - heeded):
        notices.append(f"No effect in winze: {', '.join(idle)}.")
    return notices


def _value(name: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(text) if (text := os.environ.get(f"AFL_{name}")) else None
    except (argparse.ArgumentTypeError, ValueError) as error:
        raise UsageError(f"AFL_{name}: {error}.\nCorrect it, or unset it.") from None
