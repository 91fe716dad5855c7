"""`winze diff pass`: cohorts in, through a list of filters, cohorts out."""

import argparse
import shlex

from winze.cli import diff_options
from winze.cli.fuzz_options import some_path
from winze.report.terminal import PROGRESS, RESULTS

_EXAMPLES = """\
examples:
  winze diff pass status-discrepancies out -o status.parquet
  winze diff pass same-size-different-decodings < cohorts.jsonl | winze diff groups
  winze diff pass mine out --passes passes.yml --explain
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add("name", nargs="?", default="default", metavar="NAME", help="a pass or a single filter")
    diff_options.add_source(parser)
    add("-o", dest="output", metavar="FILE", type=some_path, help="JSONL, or Parquet if it ends in .parquet")
    add("--passes", metavar="passes.yml", type=some_path, help="your own passes and filters")
    add("--explain", action="store_true", help="print the plan, and run nothing")
    add("--list", action="store_true", help="list the passes and filters")


def run(args: argparse.Namespace) -> None:
    from winze.diff.passes import run as running
    from winze.diff.passes.catalog import Catalog
    from winze.diff.passes.plan import plan
    from winze.diff.store import files
    from winze.report import diff_text

    catalog = Catalog(args.passes)
    if args.list:
        RESULTS.say(diff_text.listing(catalog))
        return
    filters = plan(catalog.filters(args.name))
    if args.explain:
        RESULTS.say(diff_text.explain(args.name, filters))
        return
    output = None if str(args.output) == "-" else args.output
    files.refuse_overwriting(output, args.source, args.passes)
    files.write(running.run(filters, files.read(args.source), PROGRESS.say), output)
    if output:
        PROGRESS.say(f"Next: {shlex.join(['winze', 'diff', 'groups', str(output)])}")
