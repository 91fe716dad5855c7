"""`winze status`: a campaign's figures, while it runs or afterwards."""

import argparse
import json
import shlex
from pathlib import Path

from winze.errors import UsageError
from winze.fuzz.folder import DEFAULT_NAME, find_campaign
from winze.report import summary
from winze.report.terminal import PROGRESS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder that `winze fuzz -o` was given")
    parser.add_argument("--json", action="store_true", help="print the figures as one JSON object")


def run(args: argparse.Namespace) -> int:
    try:
        folder = find_campaign(args.folder)
        target, inputs, running = folder.target(), folder.inputs(), folder.is_running()
        figures = folder.figures(inputs)
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename or args.folder}: {error.strerror}.\n"
            "Check the path and its permissions."
        ) from None
    if args.json:
        keys = ("runs", "seconds", "edges", "corpus", "crashes", "hangs", "mode", "total_edges")
        values = {key: getattr(figures, key) for key in keys}
        print(json.dumps(values | {"reason": figures.reason or None, "running": running}))
        return 0
    print(summary.status(folder, target, figures, inputs, running), flush=True)
    if running:
        PROGRESS.say(f"\nNext, for fresh figures: {shlex.join(['winze', 'status', str(args.folder)])}")
    else:
        path = folder.path if folder.path.name else folder.path.resolve()
        name = [] if path.name == DEFAULT_NAME else ["-S", path.name]
        resume = ["winze", "fuzz", "-i", "-", "-o", str(path.parent), *name, "--", *target.command]
        PROGRESS.say(f"\nNext, to search on: {shlex.join(resume)}")
    return 0
