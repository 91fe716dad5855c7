"""`winze diff decoders`: give x86-64 decoders the same bytes, and store where they disagree."""

import argparse

from winze.cli import diff_options
from winze.cli.fuzz_options import add_limit_options, chosen_limits
from winze.errors import UsageError
from winze.report.terminal import PROGRESS

_EXAMPLES = """\
The decoders are capstone, iced, zydis, bddisasm, libopcodes and llvm; `winze doctor` shows which are here.
The same command resumes a search.

examples:
  winze diff decoders -o out -V 60
  winze diff decoders -o out --hex instructions.txt --decoders capstone,iced --worker ./xed.so
"""
# A decoder takes microseconds.
_TIMEOUT_MS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    diff_options.add_search_options(parser)
    add_limit_options(parser.add_argument_group("limits").add_argument, _TIMEOUT_MS)
    group = parser.add_argument_group("decoders and candidates")
    group.add_argument(
        "--decoders",
        metavar="NAME[=LIBRARY],...",
        type=lambda text: [name.strip() for name in text.split(",") if name.strip() not in ("", "none")],
        help="use only these, or none (default: all that are installed)",
    )
    group.add_argument(
        "--worker",
        dest="worker_files",
        metavar="FILE.so",
        action="append",
        default=[],
        help="add a Mishegos worker; may be repeated",
    )
    either = group.add_mutually_exclusive_group().add_argument
    either(
        "--candidates",
        choices=["steered", "sliding", "structured", "havoc"],
        default="steered",
        help="how to make them (default: %(default)s)",
    )
    either(
        "--hex",
        metavar="FILE",
        help="try these, one on each line, and store every cohort; - is standard input",
    )


def run(args: argparse.Namespace) -> None:
    from winze.diff.cohorts import MAX_TARGETS
    from winze.diff.decoders.catalog import choose
    from winze.diff.decoders.hex_list import read_codes
    from winze.diff.decoders.search import DecoderJob, Lineup
    from winze.diff.recorder import Shelf
    from winze.diff.store.folder import DiffFolder

    sources, is_listed = choose(args.decoders, args.worker_files), args.hex is not None
    if not 2 <= len(sources) <= MAX_TARGETS:
        raise UsageError(
            f"A comparison takes 2 to {MAX_TARGETS} decoders, and this has {len(sources)}.\n"
            "Choose them with --decoders and --worker."
        )
    candidates = read_codes(args.hex) if is_listed else args.candidates
    lineup = Lineup(sources, args.timeout_ms or _TIMEOUT_MS, chosen_limits(args))
    panel, folder = lineup.panel(), DiffFolder(args.output)
    with folder.session(panel) as session:
        PROGRESS.say(f"Decoders: {', '.join(f'{each.name} ({each.version})' for each in panel.members)}")
        shelf = Shelf(
            folder, panel, session, getattr(args, "keep", None if is_listed else diff_options.SAMPLES)
        )
        job = DecoderJob(lineup, shelf, candidates, args.random_seed)
        diff_options.search(job, args, 1 if is_listed else args.workers)
