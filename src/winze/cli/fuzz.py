"""`winze fuzz`: search for inputs that reach new code or crash a program."""

import argparse
import os
import random
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from winze.cli import fuzz_options
from winze.cli.afl_options import add_afl_options, apply_afl_options, is_set
from winze.cli.fuzz_options import with_target_options
from winze.cli.oss_fuzz import apply_flags, companions
from winze.errors import TargetError, UsageError, WinzeError
from winze.fuzz.afl_files import is_afl_campaign
from winze.fuzz.campaign import Campaign
from winze.fuzz.crew import default_workers
from winze.fuzz.dictionary import load_dictionaries
from winze.fuzz.events import Goal, Seed
from winze.fuzz.folder import DEFAULT_NAME, CampaignFolder
from winze.fuzz.neighbours import Neighbours
from winze.fuzz.owner import Ending, Outcome, Owner, Session, Watcher
from winze.fuzz.seeds import HELLO, SeedSet, load_seeds
from winze.report import summary
from winze.report.plain import PlainLines
from winze.report.terminal import PROGRESS, RESULTS
from winze.run.program import find_fuzzable, find_program, has_afl_runtime
from winze.run.target import MAX_INPUT_BYTES, Target

_RESUME = Path("-")
_SANITIZER_SLOWDOWN = 4
_SECONDS_TO_EXAMINE = 2.0


View = Callable[[Campaign, Session], AbstractContextManager[Watcher]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fuzz_options.add_arguments(parser)
    add_afl_options(parser)


def run(args: argparse.Namespace) -> int:
    args.command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not args.command:
        raise UsageError(f"Name the program to fuzz after --, as in: winze fuzz -o {args.output} -- PROGRAM")
    zipped, flags = companions(find_fuzzable(args.command[0], as_fork_server=_may_serve_forks(args))[0])
    notices = apply_flags(flags, args)
    args.name = args.main_name or args.name
    given = _given_seeds(args.seeds, args.output, args.name or DEFAULT_NAME)
    if zipped:
        more = load_seeds(zipped)
        given = SeedSet(given.seeds + more.seeds, given.extension, given.notices + more.notices)
    campaign, session, outcome = search(args, given, notices, _view)
    return _conclude(args, campaign, session, outcome)


def search(
    args: argparse.Namespace, given: SeedSet, notices: list[str], view: View
) -> tuple[Campaign, Session, Outcome]:
    started, name = time.monotonic(), args.name or DEFAULT_NAME
    goal, stall_seconds = _goals(args.until)
    notices = [*given.notices, *notices, *apply_afl_options(args)]
    notices += _check_writable_paths(args.allow_write, args.output / name)
    tokens = load_dictionaries(args.dictionaries)
    sanitized = find_program(args.sanitized) if args.sanitized else None

    with Campaign(args.output, name) as campaign, ExitStack() as cleanup:
        target = _target(args, given, campaign.earlier_target)
        if args.seeds != _RESUME:
            campaign.check_same_command(target)
        second = None
        if sanitized:
            second = replace(target.built_as(sanitized), timeout_ms=_SANITIZER_SLOWDOWN * target.timeout_ms)
        session = Session(
            target=target,
            seeds=_all_seeds(campaign.stored_seeds, given.seeds, target.max_bytes),
            started=started,
            workers=_workers(args),
            random_seed=random.getrandbits(32) if args.random_seed is None else args.random_seed,
            max_seconds=args.max_seconds,
            max_runs=args.max_runs,
            stall_seconds=stall_seconds,
            quiet_seconds=args.quiet_seconds,
            goal=replace(goal, crash=True) if is_set("BENCH_UNTIL_CRASH") else goal,
            tokens=tokens,
            mutators=args.mutators,
            only_own_mutators=is_set("CUSTOM_MUTATOR_ONLY"),
            sanitized=second,
            neighbours=None if is_set("NO_SYNC") else Neighbours(campaign.folder.path, args.corpora),
            is_known=args.known and _known_crashes(args.known, campaign, [second, target], cleanup),
            on_crash=lambda: args.on_crash and subprocess.call(args.on_crash, shell=True, stdout=2),
        )
        if args.seeds not in (None, _RESUME) and not given.seeds and HELLO in session.seeds:
            notices.append(f'{args.seeds} holds no seed with any content, so the search starts from "hello".')
        campaign.begin(target, sys.argv, sanitized)
        if args.main_name:
            cleanup.enter_context(campaign.as_main_node())
        PROGRESS.say(summary.opening(campaign, session))
        with _guarding(args.guard, target, campaign), view(campaign, session) as watcher:
            for notice in notices:
                watcher.notice(notice)
            outcome = Owner(campaign, session, watcher).run()
        if outcome.error:
            if not campaign.holds_only_seeds:
                RESULTS.say(summary.closing(campaign, session, outcome))
            raise outcome.error
    return campaign, session, outcome


def _workers(args: argparse.Namespace) -> int:
    if args.input_file and (args.workers or 1) > 1:
        raise UsageError("Workers cannot share the one file that -f names.\nUse @@, or -j 1.")
    # Scripts for AFL++ start one named fuzzer for each core.
    return int(args.workers or (1 if args.name or args.input_file else default_workers()))


def _known_crashes(
    file: Path, campaign: Campaign, targets: list[Target | None], cleanup: ExitStack
) -> Callable[[bytes], bool]:
    from winze.fuzz.triage.review import known_crashes  # slow to import

    return known_crashes(file, campaign.folder, [*filter(None, targets)], cleanup)


def _goals(until: list[tuple[str, float]]) -> tuple[Goal, float | None]:
    goals = dict(until)
    if len(goals) < len(set(until)):
        raise UsageError("--until takes each of crash, exit=N and stall=SECONDS once. Leave one out.")
    return Goal("crash" in goals, int(goals["exit"]) if "exit" in goals else None), goals.get("stall")


def _check_writable_paths(paths: list[Path], folder: Path) -> list[str]:
    real = Path(os.path.realpath(folder))
    if inside := [path for path in paths if path.is_relative_to(real)]:
        raise UsageError(
            f"--allow-write {inside[0]} would let the program change the campaign.\n"
            "Name a path outside it, or use @out@ for a file that the program writes."
        )
    return [
        f"--allow-write {path} lets the program damage the campaign in {folder}. A narrower path is safer."
        for path in paths
        if real.is_relative_to(path)
    ]


def _given_seeds(source: Path | None, output: Path, name: str) -> SeedSet:
    is_campaign = os.path.isfile(CampaignFolder(output / name).marker) or is_afl_campaign(output / name)
    if source == _RESUME and not is_campaign:
        raise UsageError(
            f"`-i -` resumes a campaign, but {output / name} is not one.\n"
            "Check -o, or give -i a folder of seeds to start one."
        )
    if source is None or source == _RESUME:
        return SeedSet([], "", [])
    real_source, real_output = (Path(os.path.realpath(path)) for path in (source, output))
    if real_source == real_output or real_source.is_relative_to(real_output / name):
        raise UsageError(
            f"The results in {output} would be written among the seeds in {source}.\n"
            "Give -o another folder. To resume a campaign, pass `-i -`."
        )
    return load_seeds(source, leave_out=output)


def _all_seeds(stored: list[Seed], given: list[Seed], max_bytes: int) -> list[Seed]:
    known = {seed.data for seed in stored}
    seeds = list(stored)
    # Crashes and hangs alone give the search nothing to start from.
    for seed in given or [HELLO] * all(seed.stored_in != "queue" for seed in stored):
        if (data := seed.data[:max_bytes]) not in known:
            known.add(data)
            seeds.append(seed if data == seed.data else Seed(seed.name, data))
    return seeds


def _may_serve_forks(args: argparse.Namespace) -> bool:
    return args.forkserver or is_set("SKIP_BIN_CHECK")


def _target(args: argparse.Namespace, given: SeedSet, earlier: Target | None) -> Target:
    program, fork_server = find_fuzzable(args.command[0], as_fork_server=_may_serve_forks(args))
    extension = given.extension or (earlier.extension if earlier else "")
    target = Target(
        program,
        tuple(args.command),
        extension,
        may_reject=True,
        max_bytes=args.max_bytes or MAX_INPUT_BYTES,
        crash_status=args.crash_status,
        fork_server=fork_server,
    )
    target = with_target_options(target, args)
    if (
        is_set("SKIP_BIN_CHECK")
        and not args.forkserver
        and (has_afl_runtime(program) or not _answers(target))
    ):
        return replace(target, fork_server=find_fuzzable(args.command[0])[1])
    return target


def _answers(target: Target) -> bool:
    """Nothing in an interpreter's own file shows that its script has a fork server."""
    from winze.run.runner import Runner  # slow to import

    try:
        with Runner(target):
            return True
    except TargetError:
        return False


def _guarding(kind: str | None, target: Target, campaign: Campaign) -> AbstractContextManager[None]:
    if kind is None:
        return nullcontext()
    from winze.cli.fuzz_guard import replaying_under_guard

    return replaying_under_guard(kind, target, campaign.folder)


def _view(campaign: Campaign, session: Session) -> AbstractContextManager[Watcher]:
    if (
        not is_set("NO_UI")
        and PROGRESS.isatty()
        and os.environ.get("TERM", "dumb") not in ("dumb", "unknown")
    ):
        from winze.report.live import LiveScreen  # Rich is slow to import

        return LiveScreen(shlex.join(session.target.command), campaign.inputs)
    return PlainLines(campaign.inputs)


def _record_faults(campaign: Campaign, session: Session) -> None:
    """Once the program has been rebuilt, it is too late to learn what a fixed crash was."""
    from winze.fuzz.triage.review import review  # slow to import

    targets = [*filter(None, (session.sanitized, session.target))]
    with suppress(WinzeError, OSError):  # `winze crashes` will meet the same trouble, and say so
        review(campaign.folder, targets, lambda text: None, max_seconds=_SECONDS_TO_EXAMINE)


def _conclude(args: argparse.Namespace, campaign: Campaign, session: Session, outcome: Outcome) -> int:
    (PROGRESS if RESULTS.is_gone() else RESULTS).say(summary.closing(campaign, session, outcome))
    has_faults = campaign.figures.crashes or campaign.figures.hangs or campaign.folder.stateful()
    if outcome.crash and outcome.ending != Ending.INTERRUPT:
        _record_faults(campaign, session)
    folder = str(args.output / (args.name or ""))
    PROGRESS.say(f"Next: {shlex.join(['winze', 'crashes' if has_faults else 'status', folder])}")
    if outcome.met_goal:
        # Last on a terminal too, and byte for byte, since scripts open it.
        RESULTS.write(f"{outcome.met_goal.path}\n")
    missed_goal = bool(args.until) and outcome.ending not in (Ending.GOAL, Ending.STALL)
    return int(missed_goal or (args.fail_on_crash and outcome.crash is not None))
