"""`winze diff`: choose among its own commands."""

import argparse
import importlib

# Each is a module `diff_NAME` of this package, which imports nothing heavy until it runs.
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
    parser.epilog = _EXAMPLES
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        module = importlib.import_module(f"winze.cli.diff_{name}")
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)


def run(args: argparse.Namespace) -> int:
    args.run(args)
    return 0
