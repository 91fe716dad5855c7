"""`winze diff groups`: one row for each distinct disagreement."""

import argparse
import json
import shlex

from winze.cli import diff_options
from winze.report.terminal import PROGRESS, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    diff_options.add_source(parser)
    parser.add_argument("--json", action="store_true", help="print the groups as a JSON list")


def run(args: argparse.Namespace) -> None:
    from winze.diff.groups import find_groups
    from winze.diff.store import files
    from winze.report import diff_text

    groups = find_groups(files.read(args.source, summed_up=True))
    if args.json:
        print(json.dumps(list(map(vars, groups))))
        return
    print("".join(f"{printable(line)}\n" for line in diff_text.group_lines(groups)), end="", flush=True)
    PROGRESS.say(f"{sum(group.count for group in groups):,} disagreements in {len(groups):,} groups.")
    if groups and args.source:
        command = shlex.join(["winze", "diff", "table", "-l", "1000", str(args.source)])
        PROGRESS.say(f"Next, for the cohorts themselves: {command} > table.html")
