"""A running campaign as plain lines, for a log."""

import time
from collections.abc import Iterable
from typing import Self

from winze.fuzz.figures import Figures
from winze.fuzz.folder import Saved
from winze.report import phrases
from winze.report.terminal import PROGRESS, RESULTS

# Figures come often at first and then thin out, so that a week's log stays readable.
_MIN_SECONDS_BETWEEN_FIGURES = 5.0
_MAX_SECONDS_BETWEEN_FIGURES = 300.0
# A target that echoes its input has a new message for every find.
_BURST_LINES = 60
_LINES_PER_SECOND = 0.5


class _Allowance:
    def __init__(self) -> None:
        self._lines = float(_BURST_LINES)
        self._counted = time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._lines = min(_BURST_LINES, self._lines + (now - self._counted) * _LINES_PER_SECOND)
        self._counted = now
        allowed = self._lines >= 1
        self._lines -= allowed
        return allowed


class PlainLines:
    def __init__(self, earlier: Iterable[Saved]) -> None:
        self._told = set(map(phrases.gist, earlier))
        self._messages, self._faults = _Allowance(), _Allowance()
        self._mode = phrases.mode(Figures())
        self._started = time.monotonic()
        self._next_figures = _MIN_SECONDS_BETWEEN_FIGURES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Lines need no putting away."""

    def preparing(self, text: str) -> None:
        PROGRESS.say(text)

    def notice(self, text: str) -> None:
        PROGRESS.say(f"Note: {text}")

    def found(self, saved: Saved) -> None:
        gist = phrases.gist(saved)
        if saved.folder != "queue":
            wanted = self._faults.take()
        else:
            wanted = gist not in self._told and self._messages.take()
        if wanted:
            self._told.add(gist)
            line = f"{saved.folder}/id:{saved.number:06}  {phrases.ending(saved)}  {phrases.message(saved)}"
            PROGRESS.say(f"[{phrases.duration(saved.seconds):>6}] {line.rstrip()}")

    def update(self, figures: Figures) -> None:
        if (mode := phrases.mode(figures)) != self._mode:
            self._mode = mode
            PROGRESS.say(f"Mode: {mode}")
        elapsed = time.monotonic() - self._started
        if figures.runs_per_second and elapsed >= self._next_figures:
            pause = min(max(elapsed / 10, _MIN_SECONDS_BETWEEN_FIGURES), _MAX_SECONDS_BETWEEN_FIGURES)
            self._next_figures = elapsed + pause
            PROGRESS.say(
                f"[{phrases.duration(figures.seconds):>6}] {figures.runs:,} runs, "
                f"{figures.runs_per_second:,.0f}/s, {phrases.holdings(figures)}"
            )

    def is_gone(self) -> bool:
        return RESULTS.is_gone() or PROGRESS.is_gone()
