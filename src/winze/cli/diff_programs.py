"""`winze diff programs`: give programs the same inputs, and store where they disagree."""

import argparse
import shlex
from pathlib import Path

from winze.cli import diff_options
from winze.cli.fuzz_options import add_target_options, some_path, with_target_options
from winze.errors import UsageError
from winze.report.terminal import PROGRESS

_EXAMPLES = """\
Each COMMAND is one quoted word. It reads the input from standard input, or from the file that @@ stands for.
A program accepts by exiting with 0, and a harness by returning 0. The same command resumes a search.

examples:
  winze diff programs -o out -V 60 'xmllint --noout @@' 'xmlwf @@'
  winze diff programs -o out -i samples --compare output './old @@' './new @@'
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add(
        "commands",
        nargs="+",
        metavar="'COMMAND'",
        help="two or more programs or harnesses, with their arguments",
    )
    add("-i", dest="seeds", metavar="SEEDS", type=some_path, help='a file or folder (default: "hello")')
    add(
        "--compare",
        choices=["status", "output"],
        default="status",
        help="whether they accept (the default), or also what they write to standard output",
    )
    diff_options.add_search_options(parser)
    add_target_options(parser)


def run(args: argparse.Namespace) -> None:
    from winze.diff.cohorts import COMMAND_MARK, MAX_TARGETS, Member, Panel, distinct_names, file_version
    from winze.diff.programs.search import ProgramJob
    from winze.diff.recorder import Shelf
    from winze.diff.store.folder import DiffFolder
    from winze.fuzz.events import Seed
    from winze.fuzz.seeds import HELLO, SeedSet, load_seeds
    from winze.run.program import find_program
    from winze.run.target import Target

    if not 2 <= len(args.commands) <= MAX_TARGETS:
        raise UsageError(
            f"A comparison takes 2 to {MAX_TARGETS} commands, and this has {len(args.commands)}.\n"
            "Put each in quotes, as in: winze diff programs -o out './old @@' './new @@'"
        )
    commands = list(map(_words, args.commands))
    given = load_seeds(args.seeds, leave_out=args.output) if args.seeds else SeedSet([], "", [])
    targets = [
        with_target_options(Target(find_program(words[0]), words, given.extension), args)
        for words in commands
    ]
    short = [Path(words[0]).name for words in commands]
    names = distinct_names(
        [name if short.count(name) == 1 else text for name, text in zip(short, args.commands, strict=True)]
    )
    members = map(
        Member,
        names,
        (COMMAND_MARK + shlex.join(words) for words in commands),
        (file_version(target.program) for target in targets),
    )
    panel, folder = Panel(tuple(members), args.compare), DiffFolder(args.output)
    with folder.session(panel) as session:
        for notice in given.notices:
            PROGRESS.say(notice)
        known = {seed.data for seed in given.seeds}
        seeds = [*given.seeds, *(Seed("stored", data) for data in folder.inputs() if data not in known)]
        shelf = Shelf(folder, panel, session, getattr(args, "keep", diff_options.SAMPLES))
        diff_options.search(
            ProgramJob(targets, seeds or [HELLO], shelf, args.random_seed), args, args.workers
        )


def _words(command: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(command))
    except ValueError as error:
        raise UsageError(f"Cannot split the command {command!r}: {error}.\nCheck its quotes.") from None
    if not words or words[0] == "@@":
        raise UsageError(
            f"The command {command!r} names no program.\nPut each program and its arguments in quotes."
        )
    if (
        operators := {"|", "<", ">", "2>", "2>&1", "&&", "||", ">/dev/null", "2>/dev/null"}.intersection(
            command.split()
        ).intersection(words)
    ):
        raise UsageError(
            f"The command {command!r} has {min(operators)}, but no shell runs it.\n"
            "Leave that out: winze gives the input and takes the output itself."
        )
    return words
