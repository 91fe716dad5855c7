"""`winze diff table`: cohorts as one offline page, with a row for each and a column for each target."""

import argparse

from winze.cli import diff_options
from winze.cli.fuzz_options import whole_number
from winze.report.terminal import PROGRESS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "show only the first cohorts"
    parser.add_argument("-l", "--limit", metavar="ROWS", type=whole_number(0, 2**62), help=meaning)
    diff_options.add_source(parser)


def run(args: argparse.Namespace) -> None:
    from winze.diff.store import files
    from winze.report.diff_table import page

    with files.opened(None) as output:
        output.writelines(text.encode() for text in page(files.read(args.source), args.limit))
    PROGRESS.say("Next: open the page in a browser.")
