"""`winze shrink`: the shortest input that has the same fault, or else takes the same path."""

import argparse
import os
import shlex
from pathlib import Path

from winze.cli.fuzz_options import add_target_options, some_path
from winze.cli.subject import read_input, targets_for, write_whole
from winze.errors import UsageError
from winze.fuzz.triage.examiner import Examiner
from winze.fuzz.triage.shrink import Shrinker
from winze.report.faults import headline
from winze.report.terminal import PROGRESS, RESULTS, printable
from winze.run.runner import Runner
from winze.run.survey import check_rewinding
from winze.run.target import Target

ENDS_WITH_COMMAND = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "winze shrink -i FILE -o FILE [OPTION]... [-- PROGRAM [ARG | @@]...]"
    parser.epilog = "A campaign's file brings its program. Ctrl-C keeps the shortest input so far."
    parser.add_argument("-i", dest="input", metavar="FILE", type=some_path, required=True, help="the input")
    parser.add_argument("-o", dest="output", metavar="FILE", type=some_path, required=True, help="the result")
    add_target_options(parser, fixed_file=True)


def run(args: argparse.Namespace) -> int:
    data, output = read_input(args.input), args.output
    for flag, path in (("-o", output), ("-f", args.input_file)):
        if path and path.exists() and os.path.samefile(args.input, path):
            raise UsageError(f"{flag} would overwrite the input, {args.input}.\nGive it another file.")
    if output.is_dir() or not os.access(output if output.exists() else output.absolute().parent, os.W_OK):
        raise UsageError(
            f"Cannot write the file {output}.\nGive -o a file in a folder that you can write to."
        )
    target = targets_for(args, args.input)[0]
    shrink(target, data, output)
    PROGRESS.say(f"Next: {shlex.join(['winze', 'replay', str(output), '--', *target.command])}")
    return 0


def shrink(target: Target, data: bytes, output: Path) -> None:
    with Runner(target, PROGRESS.say) as runner:
        check_rewinding(runner, [data])
        shrinker = Shrinker(Examiner(runner, names_system=False), data)
        if not (shrinker.fault or runner.input_used):
            raise UsageError(f"{target.command[0]} never reads its input.\nCheck where @@ belongs.")
        kept = headline(shrinker.fault) if shrinker.fault else "its path through the program; it is no fault"
        PROGRESS.say(printable(f"Keeping {kept}"))
        try:
            shrinker.shrink()
        finally:
            write_whole(output, shrinker.best)
    RESULTS.say(
        printable(f"{output}: {len(shrinker.best):,} bytes, from {len(data):,}, in {runner.runs:,} runs")
    )
