"""`winze guard`: model the system calls that a program's code can make, and hold it to them."""

import argparse
import importlib

from winze.guard.calls import KINDS, WATCHES

_EXAMPLES = """\
examples:
  winze guard run -- gzip -d archive.gz
  winze guard run --model stack --watch sensitive -- tar xf archive.tar
  winze guard show tar --why execve
  winze guard export djpeg --format oci -o seccomp.json
  winze guard check djpeg seccomp.json
"""
_RUN_USAGE = "winze guard run [--model KIND] [--watch CALLS] [OPTION]... -- PROGRAM [ARG]..."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        sub = actions.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False
        )
        plug_in = "a plug-in that the program opens, by soname or path"
        sub.add_argument("--lib", dest="libraries", metavar="NAME", action="append", default=[], help=plug_in)
        return sub

    add = action("build", "derive all four models from a program's code").add_argument
    add("program", metavar="PROGRAM")
    add("-o", dest="output", metavar="FILE", help="also write them to this file, for run --from")

    runner = action("run", "run a program, and stop it if it leaves its model")
    runner.usage, add = _RUN_USAGE, runner.add_argument
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add("--model", choices=KINDS, default="set", help="from weakest to strongest (default: set)")
    add("--watch", choices=WATCHES, default="usual", help="the calls whose order is checked (default: usual)")
    add("-k", type=int, metavar="N", help="the length of the digraph model's sequences (default: 2)")
    add("--from", dest="source", metavar="FILE", help="use the model that build -o wrote")
    add("--report-only", action="store_true", help="report alarms, and let the program go on")
    add("--json", metavar="FILE", help="write the alarms and figures to this file")

    add = action(
        "show", "list a program's calls, and the dangerous ones that each model leaves open"
    ).add_argument
    add("program", metavar="PROGRAM")
    add("--watch", choices=WATCHES, default="usual", help="as for run (default: usual)")
    add("--why", metavar="CALL", help="show how the code comes to make this call")
    add("--json", action="store_true", help="print JSON")

    exporter = action("export", "write the set model as a filter that needs no winze")
    add = exporter.add_argument
    add("program", metavar="PROGRAM", nargs="?")
    add("--format", choices=("oci", "systemd", "bpf"), required=True)
    add("--on-deny", choices=("enosys", "kill", "log"), default="enosys", help="(default: enosys)")
    add("-o", dest="output", metavar="FILE", help="write to this file, not to standard output")

    checker = action("check", "fail if a program needs a call that a filter lacks")
    checker.add_argument("program", metavar="PROGRAM")
    checker.add_argument("filter", metavar="FILTER", help="OCI JSON, a systemd unit or drop-in, or BPF")
    for add in (exporter.add_argument, checker.add_argument):
        add(
            "--with",
            dest="children",
            metavar="PROGRAM",
            action="append",
            default=[],
            help="a program that it starts",
        )
        add("--unit", metavar="FILE", help="cover every Exec line of this systemd unit")


def run(args: argparse.Namespace) -> int:
    if args.action == "run":
        from winze.cli.guard_run import run_guarded

        run_guarded(args)
    status: int = getattr(importlib.import_module("winze.cli.guard_models"), args.action)(args)
    return status
