"""`winze walls`: show what stops a corpus from reaching more code, and break through."""

import argparse
import atexit
import gc
import json
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from winze.cli.fuzz_options import (
    add_target_options,
    seconds_above_zero,
    some_path,
    whole_number,
    with_target_options,
)
from winze.errors import UsageError
from winze.fuzz.folder import DEFAULT_NAME
from winze.report.phrases import counted
from winze.report.terminal import PROGRESS, RESULTS
from winze.report.walls_progress import WallsProgress
from winze.run.program import find_program
from winze.run.target import Target
from winze.walls.subjects import Subject, from_campaign, from_corpus

if TYPE_CHECKING:
    from winze.walls.kit import Kit
    from winze.walls.result import Wall

_BREAK_SECONDS = 60
_OUTPUT = Path("winze-walls")
_USAGE = """winze walls DIR... [OPTION]...
       winze walls -i CORPUS [OPTION]... -- PROGRAM [ARG | @@]..."""
_EXAMPLES = """\
A wall is a branch that inputs reach and whose other side none has taken. DIR is a campaign of
`winze fuzz`. Given several, a wall that any of them passes is left out.

examples:
  winze walls out
  winze walls -i corpus --break -o found -- ./harness
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    add = parser.add_argument
    add("-i", dest="corpus", metavar="CORPUS", type=some_path, help="any fuzzer's inputs, in place of DIR")
    add("--json", action="store_true", help="print all walls as a JSON list")
    add(
        "-n",
        dest="shown",
        metavar="N",
        type=whole_number(1, 10**9),
        default=10,
        help="walls to show (default: 10)",
    )
    add("--std", action="store_true", help="include the code of the C++ and Rust standard libraries")
    add(
        "--unreached",
        action="store_true",
        help="list the functions that no input reaches, in place of the walls",
    )

    add = parser.add_argument_group("breaking").add_argument
    add("--break", dest="breaks", action="store_true", help="search for inputs that pass the top walls")
    add(
        "-V",
        dest="seconds",
        metavar="SECONDS",
        type=seconds_above_zero,
        help=f"at most (default: {_BREAK_SECONDS})",
    )
    add(
        "-o",
        dest="output",
        metavar="FOLDER",
        type=some_path,
        help=f"for seeds and tokens (default: {_OUTPUT})",
    )
    add(
        "-s",
        dest="random_seed",
        metavar="SEED",
        type=whole_number(0, 2**64 - 1),
        default=0,
        help="the random seed",
    )
    add_target_options(parser)


def run(args: argparse.Namespace) -> int:
    if not args.breaks and (args.seconds or args.output):
        raise UsageError("-V and -o are options of --break. Add that, or leave them out.")
    subjects = [replace(each, target=with_target_options(each.target, args)) for each in _subjects(args)]
    # Numba is slow to import, and bad arguments need none.
    from winze.report import walls_text
    from winze.walls.breaking import break_walls
    from winze.walls.kit import Kit
    from winze.walls.study import find_walls

    gc.freeze()  # Numba's many objects would slow every collection
    atexit.register(gc.unfreeze)  # or LIEF would report its own types as leaked
    kit = Kit(args.output or _OUTPUT, [each.folder for each in subjects]) if args.breaks else None
    lists_functions = args.unreached or (len(subjects) > 1 and not args.json)
    with WallsProgress() as view:
        for notice in (notice for each in subjects for notice in each.notices):
            view.notice(notice)
        findings = find_walls(subjects, view, with_std=args.std, with_unreached=lists_functions)
        top = (
            break_walls(subjects, findings, kit, view, args.seconds or _BREAK_SECONDS, args.random_seed)
            if kit
            else []
        )

    programs = [shlex.join(each.target.command) for each in subjects]
    if args.json and args.unreached:
        print(json.dumps(list(map(walls_text.unreached_record, findings.unreached))))
    elif args.json:
        print(json.dumps([walls_text.wall_record(wall, programs[wall.target]) for wall in findings.walls]))
    elif args.unreached:
        RESULTS.say(walls_text.unreached_text(findings.unreached, len(findings.unreached)))
    else:
        for subject, program, blocks in zip(subjects, programs, findings.blocks_run, strict=True):
            inputs = counted(len(subject.inputs) + len(subject.hangs), "input reaches", "inputs reach")
            RESULTS.say(f"{program}: {inputs} {counted(blocks, 'block', 'blocks')}")
        RESULTS.say(walls_text.walls_text(findings.walls, programs, args.shown))
        if lists_functions:
            RESULTS.say("\n" + walls_text.unreached_text(findings.unreached, 2 * args.shown))
    PROGRESS.say(
        "\n"
        + (
            _after_breaking(subjects[top[0].target if top else 0], findings.walls, top, kit)
            if kit
            else _next_step(args, findings.walls)
        )
    )
    return 0


def _subjects(args: argparse.Namespace) -> list[Subject]:
    if args.corpus is None and not args.words:
        raise UsageError(
            "Name a campaign, as in: winze walls out\n"
            "For another fuzzer's inputs: winze walls -i CORPUS -- PROGRAM"
        )
    if args.corpus is None:
        return [from_campaign(Path(word)) for word in dict.fromkeys(args.words)]
    if not args.words:
        raise UsageError(f"Name the program after --, as in: winze walls -i {args.corpus} -- PROGRAM")
    return [from_corpus(args.corpus, Target(find_program(args.words[0]), tuple(args.words)))]


def _next_step(args: argparse.Namespace, walls: list["Wall"]) -> str:
    words = ["-i", str(args.corpus), "--", *args.words] if args.corpus else args.words
    lines = []
    if walls and not any(wall.location.file for wall in walls):
        lines.append("For source lines, build with -g or install the program's debug files.")
    if any(wall.cause.is_passable for wall in walls):
        lines.append(f"Next, to search for inputs that pass: winze walls --break {shlex.join(words)}")
    else:
        lines.append(f"Next, to see what needs a harness: winze walls --unreached {shlex.join(words)}")
    return "\n".join(lines)


def _after_breaking(subject: Subject, walls: list["Wall"], top: list["Wall"], kit: "Kit") -> str:
    passed = [wall for wall in walls if wall.fix]
    others = sum(wall not in top for wall in passed)
    seeds, crashes = (
        len({wall.fix for wall in passed if wall.fix_crashes == each}) for each in (False, True)
    )
    lines = [
        f"Passed {len(passed) - others} of the top {counted(len(top), 'wall', 'walls')}"
        + (f", and {counted(others, 'other', 'others')}." if others else "."),
        f"{kit.path} has {counted(seeds, 'new seed', 'new seeds')} "
        f"and {counted(kit.tokens, 'token', 'tokens')}.",
    ]
    if crashes:
        lines.append(f"{counted(crashes, 'input', 'inputs')} passed and then crashed: see {kit.crashes}")
    command = ["winze", "fuzz"]
    command += ["-i", str(kit.seeds)] if seeds else []
    command += ["-x", str(kit.dictionary)] if kit.tokens else []
    command += ["-o", str(subject.folder.parent) if subject.is_campaign else "out"]
    command += (
        ["-S", subject.folder.name] if subject.is_campaign and subject.folder.name != DEFAULT_NAME else []
    )
    return "\n".join([*lines, f"Next: {shlex.join([*command, '--', *subject.target.command])}"])
