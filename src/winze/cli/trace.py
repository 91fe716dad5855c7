"""`winze trace`: which blocks one run reaches, in what order, and where it stalls."""

import argparse
import gc
import shlex
from pathlib import Path

from winze.cli.code_options import add_code_options
from winze.errors import UsageError

_USAGE = "winze trace -o DIR [-f FUNCTION]... [-i FILTER.csv] [--lib NAME]... [OPTION]... -- PROGRAM [ARG]..."
_EXAMPLES = """\
A function is named plainly, demangled or mangled, or by a glob or an address.
With no names, all functions of the program and of each --lib are watched.
The program runs unconfined, keeps its standard streams, and gives winze its exit status.

examples:
  winze trace -o out -i function_filter.csv -- ./fuzzer -max_total_time=1
  winze trace -o out --lib libjpeg -f 'jpeg_read_*' -- djpeg -outfile /dev/null photo.jpg
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add("-o", dest="output", metavar="DIR", required=True, help="the folder for the report and the graphs")
    add("-f", dest="functions", metavar="FUNCTION", action="append", default=[], help="watch this function")
    add("-i", dest="filter", metavar="FILTER.csv", type=Path, help="watch the functions that this file names")
    add("--svg", action="store_true", help="draw the graphs even when no functions are named")
    add_code_options(parser, "watch this shared library too, given by soname or path")


def run(args: argparse.Namespace) -> int:
    from winze.probes.choice import Choice
    from winze.report import trace_text
    from winze.report.terminal import PROGRESS
    from winze.report.trace_files import TraceFolder
    from winze.run.program import find_program
    from winze.trace import filter_file
    from winze.trace.recorder import record
    from winze.trace.watchlist import Watchlist

    gc.disable()  # a large trace is a million objects, none of them garbage
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("Name the program to trace: winze trace -o DIR -- PROGRAM [ARG]...")
    if not args.output:
        raise UsageError("The folder after -o is empty. If it comes from a shell variable, set that.")
    program = find_program(command[0])
    rows = filter_file.read_rows(args.filter) if args.filter else []
    folder = TraceFolder(Path(args.output))
    folder.prepare([program, *map(Path, command[1:]), *filter(None, [args.filter])])

    choice = Choice(tuple(args.only), tuple(args.ignore))
    watchlist = Watchlist(args.functions, rows, args.libraries, choice, PROGRESS.say)
    trace = record(program, command, watchlist)
    if args.filter and not watchlist.is_filtered:
        PROGRESS.say(f"{args.filter} names no function, so all were watched.")
    drawn = args.svg or watchlist.is_filtered
    graphs = folder.write(trace, svg=drawn)

    lines = ["", *trace_text.summary(trace)]
    if trace.unwatched:
        lines.append(f"Functions that could not be rewritten, listed in the report: {len(trace.unwatched):,}")
    if graphs and drawn:
        lines.append(f"Graphs: {graphs[-1] if len(graphs) == 2 else folder.path / '*_cfg.svg'}")
    elif graphs:
        lines.append(
            f"Graphs: {folder.path / '*_cfg.dot'}. For pictures, name functions with -f or add --svg."
        )
    PROGRESS.say("\n".join([*lines, f"Next: less {shlex.quote(str(folder.report))}"]))
    return trace.status if trace.status >= 0 else 128 - trace.status
