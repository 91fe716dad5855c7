"""The options of `winze fuzz`, checked as they are parsed."""

import argparse
import math
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from winze.cli.code_options import add_code_options
from winze.errors import UsageError
from winze.guard.calls import KINDS
from winze.probes.choice import Choice
from winze.run.confine import Limits
from winze.run.target import Target

MAX_WORKERS = 256

_USAGE = "winze fuzz [-i SEEDS] -o DIR [OPTION]... -- PROGRAM [ARG | @@]..."
_EXAMPLES = """\
The program reads each input from standard input, or from the file that @@ stands for.
@out@ stands for a scratch file that it may write. The same command resumes a campaign.

examples:
  winze fuzz -o out --until exit=0 -- djpeg
  winze fuzz -i samples -o out -V 600 --fail-on-crash -- ./convert @@ @out@
"""
_MB_PER_UNIT = {"": 1, "M": 1, "G": 1 << 10, "T": 1 << 20}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    add = parser.add_argument_group("campaign").add_argument
    add(
        "-i",
        dest="seeds",
        metavar="SEEDS",
        type=some_path,
        help='a file or folder (default: "hello"); - resumes',
    )
    add("-o", dest="output", metavar="DIR", type=some_path, required=True, help="the folder for the results")
    add(
        "-S",
        dest="name",
        metavar="NAME",
        type=_name,
        help="use DIR/NAME, and share finds with the others there",
    )
    add("-M", dest="main_name", metavar="NAME", type=_name, help="the same, as AFL++'s main fuzzer")
    add("--sanitized", metavar="PROGRAM", help="a sanitizer's build, to look at what the search finds")
    add("--forkserver", action="store_true", help="use the program's own AFL fork server, and no probes")
    add(
        "-x",
        dest="dictionaries",
        metavar="DICT",
        action="append",
        default=[],
        help="a dictionary file or folder; may be repeated",
    )
    add(
        "-j",
        dest="workers",
        metavar="N",
        type=whole_number(1, MAX_WORKERS),
        help="workers (default: every core; one with -M or -S)",
    )
    add("-s", dest="random_seed", metavar="SEED", type=whole_number(0, 2**64 - 1), help="the random seed")

    add = parser.add_argument_group("stopping").add_argument
    add(
        "-V",
        dest="max_seconds",
        metavar="SECONDS",
        type=seconds_above_zero,
        help="stop after fuzzing this long",
    )
    add("-E", dest="max_runs", metavar="RUNS", type=whole_number(1, 2**62), help="stop after this many runs")
    add(
        "--until",
        metavar="GOAL",
        type=_goal,
        action="append",
        default=[],
        help="stop at crash, exit=N or stall=SECONDS; exit with 1 if it is not met",
    )
    add_known_options(add)
    add("--guard", metavar="KIND", choices=KINDS, help="replay the queue under this model of winze guard")
    add_target_options(parser, fixed_file=True)


def add_known_options(add: Callable[..., object]) -> None:
    add("--fail-on-crash", action="store_true", help="exit with 1 if any input crashes the program")
    add("--known", metavar="FILE", type=some_path, help="the ids of accepted faults, which do not count")


def add_target_options(parser: argparse.ArgumentParser, *, fixed_file: bool = False) -> None:
    """`fixed_file` offers -f, which suits only a command that runs one input at a time."""
    add = parser.add_argument_group("target").add_argument
    add_limit_options(add, Target.timeout_ms)
    add("-e", dest="extension", metavar="EXT", type=_extension, help="of the @@ file (default: the seeds')")
    parser.set_defaults(input_file=None)
    if fixed_file:
        add("-f", dest="input_file", metavar="FILE", type=some_path, help="write each input to this file")
    add_code_options(parser, "a library that the program opens with dlopen, though not for any seed")


def add_limit_options(add: Callable[..., object], timeout_ms: int) -> None:
    add(
        "-t",
        dest="timeout_ms",
        metavar="MS",
        type=_timeout,
        help=f"the limit for one run (default: {timeout_ms})",
    )
    add("-m", dest="memory_mb", metavar="MB", type=_memory, help="the memory cap, or none (default: 2048)")
    add(
        "--allow-write",
        metavar="PATH",
        type=_existing_path,
        action="append",
        default=[],
        help="let the program write here; may be repeated",
    )
    add("--unconfined", action="store_true", help="let the program do all that you can")


def chosen_limits(args: argparse.Namespace) -> Limits:
    return Limits(
        memory_mb=Limits.memory_mb if args.memory_mb is None else args.memory_mb,
        allow_write=tuple(args.allow_write),
        confined=not args.unconfined,
    )


def with_target_options(target: Target, args: argparse.Namespace) -> Target:
    """The target's own extension and time limit stand where no option names another."""
    limits, input_file = chosen_limits(args), args.input_file and _writable_file(args.input_file)
    return replace(
        target,
        extension=args.extension or target.extension,
        timeout_ms=args.timeout_ms or target.timeout_ms,
        limits=replace(limits, allow_write=(*limits.allow_write, input_file)) if input_file else limits,
        input_file=input_file,
        choice=Choice(tuple(args.only), tuple(args.ignore)),
        libraries=tuple(os.path.abspath(name) if os.path.isfile(name) else name for name in args.libraries),
    )


def _writable_file(path: Path) -> Path:
    try:
        path.open("ab").close()
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.\nGive -f another file.") from None
    return path.resolve()


def _refuse(text: str, wanted: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"{text!r} is not {wanted}")


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,20}", text) and lowest <= int(text) <= highest):
            raise _refuse(text, f"a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def seconds_above_zero(text: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and 0 < float(text) < math.inf):
        raise _refuse(text, "a number of seconds above 0, such as 60")
    return float(text)


def _timeout(text: str) -> int:
    """AFL++'s `MS+` makes MS a ceiling, which it is here anyway."""
    return whole_number(5, 3_600_000)(text.removesuffix("+"))


def _memory(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,7})([MGT]?)B?", "0" if text == "none" else text.upper())
    if not found or 0 < (size := int(found[1]) * _MB_PER_UNIT[found[2]]) < 5:
        raise _refuse(text, "a size of at least 5 MB, such as 512 or 4G, or none")
    return size


def _goal(text: str) -> tuple[str, float]:
    kind, equals, value = text.partition("=")
    if text == "crash":
        return kind, 0
    if kind == "exit" and equals:
        return kind, whole_number(0, 255)(value)
    if kind == "stall" and equals:
        return kind, seconds_above_zero(value)
    raise _refuse(text, "crash, exit=N or stall=SECONDS")


def _name(text: str) -> str:
    if not (found := re.fullmatch(r"([A-Za-z0-9_-]{1,50})(:[0-9]+/[0-9]+)?", text)):
        raise _refuse(text, "a name of at most 50 letters, digits, _ and -")
    return found[1]


def _extension(text: str) -> str:
    if not re.fullmatch(r"\.?[\w+-][\w.+-]{0,31}", text):
        raise _refuse(text, "a file name extension, such as txt")
    return "." + text.removeprefix(".")


def some_path(text: str) -> Path:
    if not text:
        raise _refuse(text, "a path; if it comes from a shell variable, set that")
    return Path(text)


def _existing_path(text: str) -> Path:
    try:
        return some_path(text).resolve(strict=True)
    except (OSError, RuntimeError):
        raise _refuse(text, "a file or folder that exists; make it first") from None
