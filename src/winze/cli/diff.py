"""`winze diff`: choose among its own commands."""

import argparse
import importlib

from winze.cli.main import command_parser

# Each is a module `diff_NAME` of this package, imported only when chosen.
_COMMANDS = {
    "decoders": "search for bytes on which x86-64 decoders disagree",
    "programs": "search for inputs on which programs disagree",
    "pass": "run a pass of filters over cohorts",
    "groups": "list the distinct disagreements",
    "table": "write cohorts as an HTML table",
}
_EXAMPLES = """\
A cohort is one input with every target's answer.

examples:
  winze diff decoders -o out -V 60
  winze diff groups out
  winze diff pass same-size-different-decodings out | winze diff table -l 1000 > table.html
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    listing = "".join(f"  {name:10}{summary}\n" for name, summary in _COMMANDS.items())
    parser.usage, parser.epilog = "winze diff COMMAND ...", f"commands:\n{listing}\n{_EXAMPLES}"
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False


def run(args: argparse.Namespace) -> int:
    module = importlib.import_module(f"winze.cli.diff_{args.command}")
    parser = command_parser(f"diff {args.command}", _COMMANDS[args.command])
    module.add_arguments(parser)
    # A subparser could not take a file that comes after an option.
    module.run(parser.parse_intermixed_args(args.words))
    return 0
