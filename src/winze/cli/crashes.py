"""`winze crashes`: one entry for each distinct fault that a campaign has found."""

import argparse
import json
import os
import shlex
from pathlib import Path

from winze.cli.fuzz_options import add_known_options, add_target_options, some_path
from winze.cli.subject import explaining, targets_for, write_whole
from winze.errors import UsageError
from winze.fuzz.folder import find_campaign
from winze.fuzz.triage.fault import HANG
from winze.fuzz.triage.known import Known
from winze.fuzz.triage.review import review
from winze.report import faults
from winze.report.sarif import sarif
from winze.report.terminal import PROGRESS

ENDS_WITH_COMMAND = True
_STANDARD_OUTPUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "winze crashes DIR [--json | --sarif [FILE]] [OPTION]... [-- PROGRAM [ARG | @@]...]"
    add = parser.add_argument
    add("folder", metavar="DIR", nargs="?", type=some_path, help="the folder that `winze fuzz -o` was given")
    add("--json", action="store_true", help="print a JSON list")
    add(
        "--sarif",
        metavar="FILE",
        nargs="?",
        type=some_path,
        const=_STANDARD_OUTPUT,
        help="write SARIF for code scanning (default: to standard output)",
    )
    add("--recheck", action="store_true", help="run every input again, and mark what is fixed")
    add_known_options(add)
    add_target_options(parser, fixed_file=True)


def run(args: argparse.Namespace) -> int:
    if not args.folder and args.sarif and args.sarif.is_dir():  # as in `--sarif DIR`
        args.folder, args.sarif = args.sarif, _STANDARD_OUTPUT
    if not args.folder:
        raise UsageError("Name the campaign's folder, as in: winze crashes out")
    if args.json and args.sarif == _STANDARD_OUTPUT:
        raise UsageError("--json and --sarif would both go to standard output.\nGive --sarif a file.")
    if args.sarif and args.known and os.path.realpath(args.sarif) == os.path.realpath(args.known):
        raise UsageError(f"--sarif would overwrite {args.known}.\nGive it another file.")
    known = Known(args.known)
    with explaining("read"):
        folder = find_campaign(args.folder)
        targets = targets_for(args, folder.path)
        entries = review(folder, targets, PROGRESS.say, again=args.recheck)
    data = []
    for entry in entries:
        target = next((each for each in targets if str(each.program) == entry.program), targets[-1])
        command = faults.reproduction(target, entry.is_harness, entry.fault, folder.path / entry.smallest)
        data.append(faults.as_data(entry, folder.path, command, known.accepts(entry.ids)))

    if args.sarif == _STANDARD_OUTPUT:
        print(json.dumps(sarif(entries, data), indent=2))
    else:
        if args.sarif:
            write_whole(args.sarif, json.dumps(sarif(entries, data), indent=2).encode())
        print(
            json.dumps(data, indent=2) if args.json else faults.listing(entries, data, args.recheck),
            flush=True,
        )
    failing = [facts for facts in data if facts["reproduces"] and not facts["known"]]
    if any(entry.status == "unrepeatable" for entry in entries):
        PROGRESS.say("If the campaign had -m, -f, --allow-write or variables of its own, give them here too.")
    if failing:
        PROGRESS.say(f"Next: {shlex.join(['winze', 'shrink', '-i', failing[0]['input'], '-o', 'smallest'])}")
    else:
        PROGRESS.say(f"Next: {shlex.join(['winze', 'status', str(args.folder)])}")
    return int(args.fail_on_crash and any(facts["kind"] != HANG for facts in failing))
