"""What is said about a campaign before a session, after it, and on request."""

import shlex
import time

from winze.fuzz.campaign import Campaign
from winze.fuzz.figures import Figures
from winze.fuzz.folder import CampaignFolder, Saved
from winze.fuzz.owner import Ending, Outcome, Session
from winze.report import phrases
from winze.report.terminal import printable
from winze.run.target import Target

_MAX_LISTED = 8
_ENDINGS = {
    Ending.TIME: "the time is up",
    Ending.RUNS: "the runs are used up",
    Ending.INTERRUPT: "interrupted",
    Ending.ERROR: "an error",
}


def opening(campaign: Campaign, session: Session) -> str:
    verb, kind = ("Resuming", "input") if campaign.inputs else ("Fuzzing", "seed")
    return printable(
        f"{verb} {session.target.program} from {phrases.counted(len(session.seeds), kind, kind + 's')}, "
        f"with -j {len(session.tasks())} -s {session.random_seed}"
    )


def closing(campaign: Campaign, session: Session, outcome: Outcome) -> str:
    lines = [
        f"Stopped: {_why(session, outcome)}.",
        f"{phrases.counted(outcome.runs, 'run', 'runs')} in {phrases.duration(outcome.seconds)} "
        f"({outcome.runs / outcome.seconds:,.0f}/s), mode {phrases.mode(campaign.figures)}",
        f"{campaign.folder.path}: {phrases.holdings(campaign.figures)}",
        *_crashes(campaign.inputs),
    ]
    return "\n".join(map(printable, lines))


def status(
    folder: CampaignFolder, target: Target, figures: Figures, inputs: list[Saved], running: bool
) -> str:
    speed = figures.runs_per_second if running else figures.runs / (figures.seconds or 1)
    quiet = phrases.duration(max(time.time() - figures.last_find, 0))
    rows = {
        "campaign": f"{folder.path} ({'running' if running else 'stopped'})",
        "target": shlex.join(target.command),
        "mode": phrases.mode(figures),
        "time": phrases.duration(figures.seconds),
        "runs": f"{figures.runs:,} ({speed:,.0f}/s)",
        "edges": f"{figures.edges:,} of {figures.total_edges:,}",
        "corpus": f"{figures.corpus:,}",
        "crashes": f"{figures.crashes:,}",
        "hangs": f"{figures.hangs:,}",
        "last find": f"{quiet} ago" if figures.last_find else "none yet",
    }
    lines = [f"{label:11}{value}" for label, value in rows.items()]
    if news := _first_of_each([saved for saved in inputs if saved.folder == "queue"])[-_MAX_LISTED:]:
        lines += ["", "The newest things that the program said:"]
        lines += [f"  id:{saved.number:06}  {_outcome(saved)}" for saved in news]
    if crashes := _crashes(inputs):
        lines += ["", *crashes]
    return "\n".join(map(printable, lines))


def _why(session: Session, outcome: Outcome) -> str:
    if found := outcome.met_goal:
        crashed = found.folder == "crashes" and session.goal.crash
        return "found a crash" if crashed else f"found an input that exits with {session.goal.exit_status}"
    if outcome.ending == Ending.STALL:
        return f"no find for {session.stall_seconds:g} s"
    has_goal = session.goal.crash or session.goal.exit_status is not None or session.stall_seconds
    return _ENDINGS[outcome.ending] + (", and --until was not met" if has_goal else "")


def _crashes(inputs: list[Saved]) -> list[str]:
    distinct = _first_of_each([saved for saved in inputs if saved.folder == "crashes"])
    lines = []
    for saved in distinct[:_MAX_LISTED]:
        lines += [f"Crash: {_outcome(saved)}", f"  {saved.path}"]
    if len(distinct) > _MAX_LISTED:
        lines.append(f"The other crashes are in {distinct[0].path.parent}")
    return lines


def _outcome(saved: Saved) -> str:
    return f"{phrases.ending(saved)}  {phrases.message(saved)}".strip()


def _first_of_each(inputs: list[Saved]) -> list[Saved]:
    firsts: dict[str, Saved] = {}
    for saved in inputs:
        firsts.setdefault(phrases.gist(saved), saved)
    return list(firsts.values())
