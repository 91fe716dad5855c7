"""What the commands of `winze diff` have in common."""

import argparse
import secrets
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from winze.cli.fuzz_options import MAX_WORKERS, seconds_above_zero, some_path, whole_number
from winze.report.terminal import PROGRESS

if TYPE_CHECKING:
    from winze.diff.team import Job, Totals

SAMPLES = 25


def add_source(parser: argparse.ArgumentParser) -> None:
    meaning = "a search's folder, Parquet or JSONL (default: standard input)"
    parser.add_argument("source", nargs="?", metavar="FILE | DIR", type=_source, help=meaning)


def _source(text: str) -> Path | None:
    return None if text == "-" else some_path(text)


def add_search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("search").add_argument
    add("-o", dest="output", metavar="DIR", type=some_path, required=True, help="the folder for the results")
    add(
        "-V",
        dest="seconds",
        metavar="SECONDS",
        type=seconds_above_zero,
        help="stop after this long, not at Ctrl-C",
    )
    add(
        "-E",
        dest="cohorts",
        metavar="COHORTS",
        type=whole_number(1, 2**62),
        help="stop after this many inputs",
    )
    add(
        "-j",
        dest="workers",
        metavar="N",
        type=whole_number(1, MAX_WORKERS),
        help="workers (default: every core)",
    )
    seed = whole_number(0, 2**64 - 1)
    add(
        "-s",
        dest="random_seed",
        metavar="SEED",
        type=seed,
        default=secrets.randbits(64),
        help="the random seed",
    )
    add(
        "--keep",
        metavar="N|all",
        type=lambda text: None if text == "all" else whole_number(1, 2**62)(text),
        default=argparse.SUPPRESS,
        help=f"store N cohorts of each symptom and count the rest (default: {SAMPLES}), or all",
    )


def search(job: "Job", args: argparse.Namespace, workers: int | None) -> None:
    from winze.diff import team
    from winze.fuzz.crew import default_workers

    budget = team.Budget(workers or default_workers(), args.seconds, args.cohorts)
    totals = team.run(job, budget, PROGRESS.say, lambda totals: PROGRESS.say(_progress(totals)))
    PROGRESS.say(f"{_progress(totals)}\nNext: {shlex.join(['winze', 'diff', 'groups', str(args.output)])}")


def _progress(totals: "Totals") -> str:
    cohorts, disagreements, seconds, answering = totals
    rate = cohorts / seconds
    share = f", {answering:.0%} of the time in the decoders" if answering else ""
    return f"{seconds:.1f} s: {cohorts:,} cohorts ({rate:,.0f}/s{share}), {disagreements:,} disagreements"
