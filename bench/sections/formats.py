"""Seconds from "hello" to inputs of other formats, each judged by a program other than winze."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import judges
from bench.fuzzers import WINZE, Plan
from bench.markdown import median_and_each, table
from bench.settings import Settings
from bench.targets import DJPEG, HARNESSES, Target, stock

SEEDS = 3
SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class Quest:
    target: Target
    judge: Callable[[Path], set[str]]
    results: tuple[str, ...]


QUESTS = [
    Quest(DJPEG, judges.jpeg, ("exit status 0", "progressive", "arithmetic", "grey", "colour")),
    Quest(stock("gif2rgb"), judges.gif, ("frame",)),
    Quest(next(target for target in HARNESSES if target.name == "libpng"), judges.png, ("valid",)),
    Quest(stock("file", "-b", "@@"), judges.file_kinds, tuple(judges.FILE_KINDS)),
    Quest(stock("bash", "-n"), judges.shell_forms, tuple(judges.SHELL_FORMS.values())),
    Quest(stock("xmllint", "--html", "@@"), judges.html, ("document",)),
]


def measure(settings: Settings) -> str:
    rows = []
    for quest in QUESTS:
        if settings.wants(quest.target):
            searches = [search(quest, seed, settings.format_seconds) for seed in settings.seeds[:SEEDS]]
            for result in quest.results:
                cells = median_and_each([firsts[result] for firsts in searches], "{:.1f}")
                rows.append([f"`{' '.join((quest.target.name, *quest.target.arguments))}`", result, *cells])
    heading = ["target", "result", "median", "each seed"]
    limit = settings.format_seconds
    return f"Seconds to the first saved input that is each result. One core, at most {limit} s.\n\n" + table(
        heading, rows
    )


def search(quest: Quest, seed: int, limit: int) -> dict[str, float]:
    firsts, judged = dict.fromkeys(quest.results, math.inf), 0
    with WINZE.start(Plan(section="formats", target=quest.target, seed=seed, seconds=limit)) as campaign:
        ended = False
        while not ended and math.inf in firsts.values():
            ended = campaign.ends_within(SECONDS_BETWEEN_LOOKS)
            for saved in campaign.saved("queue")[judged:]:
                judged += 1
                for result in quest.judge(saved.path):
                    firsts[result] = min(firsts[result], saved.seconds)
        if ended:
            campaign.finish()
    return firsts
