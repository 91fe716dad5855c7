"""`winze fuzz`: search for inputs that reach new code or crash a program."""

import argparse
import os
import random
import shlex
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from winze.cli.fuzz_options import add_arguments, with_target_options
from winze.errors import UsageError
from winze.fuzz.campaign import Campaign
from winze.fuzz.crew import default_workers
from winze.fuzz.dictionary import load_dictionaries
from winze.fuzz.events import Goal, Seed
from winze.fuzz.folder import DEFAULT_NAME, CampaignFolder
from winze.fuzz.owner import Ending, Outcome, Owner, Session, Watcher
from winze.fuzz.seeds import HELLO, SeedSet, load_seeds
from winze.report import summary
from winze.report.plain import PlainLines
from winze.report.terminal import PROGRESS, RESULTS
from winze.run.program import find_program
from winze.run.target import Target

__all__ = ["add_arguments", "run"]

_RESUME = Path("-")


def run(args: argparse.Namespace) -> int:
    started = time.monotonic()
    command = tuple(args.command[1:] if args.command[:1] == ["--"] else args.command)
    if not command:
        raise UsageError(f"Name the program to fuzz after --, as in: winze fuzz -o {args.output} -- PROGRAM")
    program = find_program(command[0])
    name = args.name or DEFAULT_NAME
    goal, stall_seconds = _goals(args.until)
    notices = _check_writable_paths(args.allow_write, args.output / name)
    tokens = load_dictionaries(args.dictionaries)
    given = _given_seeds(args.seeds, args.output, name)

    with Campaign(args.output, name) as campaign:
        target = _target(args, program, command, given, campaign.earlier_target)
        if args.seeds != _RESUME:
            campaign.check_same_command(target)
        session = Session(
            target=target,
            seeds=_all_seeds(campaign.stored_seeds, given.seeds),
            started=started,
            workers=args.workers or default_workers(),
            random_seed=random.getrandbits(32) if args.random_seed is None else args.random_seed,
            max_seconds=args.max_seconds,
            max_runs=args.max_runs,
            stall_seconds=stall_seconds,
            goal=goal,
            tokens=tokens,
        )
        if args.seeds not in (None, _RESUME) and not given.seeds and HELLO in session.seeds:
            notices.append(f'{args.seeds} holds no seed with any content, so the search starts from "hello".')
        campaign.begin(target, sys.argv)
        PROGRESS.say(summary.opening(campaign, session))
        with _guarding(args.guard, target, campaign), _view(campaign, session) as view:
            for notice in (*given.notices, *notices):
                view.notice(notice)
            outcome = Owner(campaign, session, view).run()
        if outcome.error:
            if not campaign.holds_only_seeds:
                RESULTS.say(summary.closing(campaign, session, outcome))
            raise outcome.error
    return _conclude(args, campaign, session, outcome)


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
    if source == _RESUME and not os.path.isfile(CampaignFolder(output / name).marker):
        raise UsageError(
            f"`-i -` resumes a campaign, but {output / name} is not one of winze's.\n"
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


def _all_seeds(stored: list[Seed], given: list[Seed]) -> list[Seed]:
    known = {seed.data for seed in stored}
    seeds = stored + [seed for seed in given if seed.data not in known]
    # Crashes and hangs alone give the search nothing to start from.
    if not given and HELLO.data not in known and all(seed.stored_in != "queue" for seed in stored):
        seeds.append(HELLO)
    return seeds


def _target(
    args: argparse.Namespace, program: Path, command: tuple[str, ...], given: SeedSet, earlier: Target | None
) -> Target:
    extension = given.extension or (earlier.extension if earlier else "")
    return with_target_options(Target(program, command, extension), args)


def _guarding(kind: str | None, target: Target, campaign: Campaign) -> AbstractContextManager[None]:
    if kind is None:
        return nullcontext()
    from winze.cli.fuzz_guard import replaying_under_guard

    return replaying_under_guard(kind, target, campaign.folder)


def _view(campaign: Campaign, session: Session) -> AbstractContextManager[Watcher]:
    if PROGRESS.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown"):
        from winze.report.live import LiveScreen  # Rich is slow to import

        return LiveScreen(shlex.join(session.target.command), campaign.inputs)
    return PlainLines(campaign.inputs)


def _conclude(args: argparse.Namespace, campaign: Campaign, session: Session, outcome: Outcome) -> int:
    (PROGRESS if RESULTS.is_gone() else RESULTS).say(summary.closing(campaign, session, outcome))
    PROGRESS.say(f"Next: winze status {shlex.quote(str(args.output / (args.name or '')))}")
    if outcome.met_goal:
        # Last on a terminal too, and byte for byte, since scripts open it.
        RESULTS.write(f"{outcome.met_goal.path}\n")
    missed_goal = bool(args.until) and outcome.ending not in (Ending.GOAL, Ending.STALL)
    return int(missed_goal or (args.fail_on_crash and outcome.crash is not None))
