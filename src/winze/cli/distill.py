"""`winze distill`: the fewest inputs that cover all that a corpus covers."""

import argparse
import hashlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from winze.cli.fuzz_options import add_target_options, some_path
from winze.cli.subject import explaining, targets_for, write_whole
from winze.errors import UsageError
from winze.fuzz.events import Seed
from winze.fuzz.folder import campaign_around
from winze.fuzz.seeds import SeedSet, load_seeds
from winze.fuzz.triage.distill import distill
from winze.report import phrases
from winze.report.terminal import PROGRESS, RESULTS, printable
from winze.run.plugins import runner_with_plugins
from winze.run.survey import check_rewinding
from winze.run.target import Target

ENDS_WITH_COMMAND = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "winze distill -i CORPUS -o FOLDER [OPTION]... [-- PROGRAM [ARG | @@]...]"
    parser.epilog = "What is in FOLDER stays, and only inputs that add to it are copied there."
    add = parser.add_argument
    add(
        "-i",
        dest="corpora",
        metavar="CORPUS",
        type=some_path,
        action="append",
        required=True,
        help="a folder of inputs, or a campaign; may be repeated",
    )
    add("-o", dest="output", metavar="FOLDER", type=some_path, required=True, help="a new or existing corpus")
    add("--edges", action="store_true", help="keep every edge, but not each range of counts: fewer files")
    add_target_options(parser, fixed_file=True)


def run(args: argparse.Namespace) -> int:
    output = Path(os.path.realpath(args.output))
    if campaign_around(output) or any(output == Path(os.path.realpath(each)) for each in args.corpora):
        raise UsageError(f"-o {args.output} is the corpus itself, or a campaign.\nGive -o another folder.")
    loaded = [load_seeds(_inputs_of(corpus), leave_out=output, as_corpus=True) for corpus in args.corpora]
    target = targets_for(args, args.corpora[0], loaded[0].extension)[-1]
    merge(target, loaded, args.output, edges_only=args.edges, extension=loaded[0].extension)
    PROGRESS.say(
        f"Next: {shlex.join(['winze', 'fuzz', '-i', str(args.output), '-o', 'DIR', '--', *target.command])}"
    )
    return 0


def _inputs_of(corpus: Path) -> Path:
    folder = campaign_around(corpus)
    is_whole = folder and Path(os.path.realpath(folder.path)).is_relative_to(os.path.realpath(corpus))
    return folder.path / "queue" if folder and is_whole else corpus


def content_name(data: bytes) -> str:
    """As libFuzzer names its inputs."""
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def merge(
    target: Target, corpora: Sequence[SeedSet], output: Path, *, edges_only: bool = False, extension: str = ""
) -> None:
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output} is not a folder.\nGive -o a new folder, or a corpus to add to.")
    kept = [seed.data for seed in load_seeds(output, as_corpus=True).seeds] if output.exists() else []
    seeds: list[Seed] = list({seed.data: seed for corpus in corpora for seed in corpus.seeds}.values())
    if not (inputs := [seed.data for seed in seeds]):
        raise UsageError("The corpus holds no inputs.\nGive -i a folder of files.")
    for notice in (notice for corpus in corpora for notice in corpus.notices):
        PROGRESS.say(f"Note: {notice}")
    with runner_with_plugins(target, inputs, PROGRESS.say) as runner:
        check_rewinding(runner, inputs)
        chosen, faulty = distill(runner, inputs, kept, edges_only)
        if len(faulty) == len(inputs):
            raise UsageError(f"Every input crashes or hangs {target.command[0]}.\nSee how with: winze replay")
        if not runner.input_used and len(chosen) == 1 < len(inputs):
            raise UsageError(f"{target.command[0]} never reads its input.\nCheck where @@ belongs.")
    with explaining("make", output):
        output.mkdir(parents=True, exist_ok=True)
    for index in chosen:
        write_whole(output / f"{content_name(inputs[index])}{extension}", inputs[index])
    if faulty:
        count = phrases.counted(len(faulty), "input that crashes or hangs", "inputs that crash or hang")
        PROGRESS.say(printable(f"Note: left out {count}, such as {seeds[faulty[0]].name}"))
    already = f", beside the {len(kept):,} already there" if kept else ""
    RESULTS.say(printable(f"{output}: {len(chosen):,} of {len(inputs):,} distinct inputs{already}"))
