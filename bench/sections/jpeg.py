"""Seconds from "hello" to an input from which djpeg writes an image."""

import math
from pathlib import Path

from bench.campaign import Campaign
from bench.fuzzers import WINZE, Fuzzer, Plan
from bench.images import judge
from bench.markdown import median_and_each, table
from bench.settings import Settings
from bench.targets import DJPEG

SECONDS_BETWEEN_LOOKS = 1


class Firsts:
    """When the first image and the first clean exit were saved: infinity until they are."""

    def __init__(self, limit: int) -> None:
        self.image = math.inf
        self.clean_exit = math.inf
        self._limit = limit
        self._judged: set[tuple[Path, int]] = set()

    def both_found(self) -> bool:
        return max(self.image, self.clean_exit) < math.inf

    def update(self, campaign: Campaign) -> None:
        for saved in campaign.saved("queue"):
            if saved.seconds > min(self._limit, max(self.image, self.clean_exit)):
                break
            try:
                # With the size in the key, a file caught half-written is judged again.
                key = (saved.path, saved.path.stat().st_size)
            except FileNotFoundError:  # AFL++ removes a file to write it again trimmed.
                continue
            if key in self._judged:
                continue
            self._judged.add(key)
            verdict = judge(saved.path)
            if verdict.wrote_image:
                self.image = min(self.image, saved.seconds)
            if verdict.exited_cleanly:
                self.clean_exit = min(self.clean_exit, saved.seconds)


def measure(settings: Settings) -> str:
    rows = []
    for fuzzer in settings.fuzzers:
        if fuzzer.accepts(DJPEG):
            seeds = settings.seeds if fuzzer is WINZE else settings.seeds[:1]
            searches = [search(fuzzer, seed, settings.jpeg_seconds) for seed in seeds]
            images = median_and_each([firsts.image for firsts in searches], "{:.1f}")
            clean_exits = median_and_each([firsts.clean_exit for firsts in searches], "{:.1f}")
            rows.append([fuzzer.title, *images, *clean_exits])
    heading = ["fuzzer", "image, median", "each seed", "exit status 0, median", "each seed"]
    return (
        "Seconds to the first saved input from which stock djpeg writes a whole image, and to the first "
        f"on which it exits with 0. One core, at most {settings.jpeg_seconds} s.\n\n" + table(heading, rows)
    )


def search(fuzzer: Fuzzer, seed: int, limit: int) -> Firsts:
    firsts = Firsts(limit)
    with fuzzer.start(Plan(section="jpeg", target=DJPEG, seed=seed, seconds=limit)) as campaign:
        while not firsts.both_found():
            if campaign.ends_within(SECONDS_BETWEEN_LOOKS):
                campaign.finish()
                break
            firsts.update(campaign)
    firsts.update(campaign)
    return firsts
