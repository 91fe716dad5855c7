"""What one worker has found, and its saving every few seconds."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from winze.diff.cohorts import Cohorts, Panel
from winze.diff.store.folder import DiffFolder
from winze.diff.tally import News, Tally
from winze.diff.verdicts import AGREED

_SECONDS_BETWEEN_SAVES = 2.0
_ROWS_IN_A_PART = 1 << 17


@dataclass(frozen=True)
class Shelf:
    """Where a session's workers put their cohorts, and which."""

    folder: DiffFolder
    panel: Panel
    session: int
    samples: int | None  # of each symptom; None keeps every cohort, even agreements


class Recorder:
    def __init__(self, shelf: Shelf, worker: int) -> None:
        self.cohorts = self.disagreements = 0
        self.answering = 0.0  # seconds that went on the decoders themselves
        self._shelf, self._worker = shelf, worker
        self._tally = Tally(shelf.panel)
        self._unsaved: list[pl.DataFrame] = []
        self._parts = self._unsaved_rows = 0
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES

    def add(self, verdicts: np.ndarray, weights: np.ndarray, select: Callable[[np.ndarray], Cohorts]) -> News:
        """`weights` are as for a tally. `select` makes a table of the given rows."""
        news, samples = self._tally.add(verdicts, weights), self._shelf.samples
        counted, disagrees = weights > 0, verdicts["kind"] != AGREED
        self.cohorts += int(np.count_nonzero(counted))
        self.disagreements += int(np.count_nonzero(counted & disagrees))
        kept = counted if samples is None else counted & disagrees & (news.earlier < samples)
        if len(rows := (kept | news.is_best).nonzero()[0]):
            chosen = select(rows)
            if news.is_best.any():
                best = chosen.table.filter(pl.Series(news.is_best[rows]))
                self._tally.keep(chosen.with_table(best), verdicts["symptom"][news.is_best])
            self._unsaved.append(chosen.table.filter(pl.Series(kept[rows])))
            self._unsaved_rows += len(self._unsaved[-1])
        if self._unsaved_rows >= _ROWS_IN_A_PART:
            self._save_cohorts()
        return news

    def count_again(self, verdict: np.ndarray, count: int) -> None:
        """More cohorts of a disagreement that has its example. They are not stored."""
        self._tally.add(verdict, np.array([count]))
        self.disagreements += count

    def save_if_due(self) -> None:
        if (started := time.monotonic()) >= self._next_save:
            self.save()
            # A large tally is saved less often, so that saving takes a small share of the time.
            self._next_save = started + max(_SECONDS_BETWEEN_SAVES, 60 * (time.monotonic() - started))

    def save(self) -> None:
        self._shelf.folder.save_tally(self._tally.examples(), self._shelf.session, self._worker)
        self._save_cohorts()

    def _save_cohorts(self) -> None:
        shelf = self._shelf
        if self._unsaved_rows:
            self._parts += 1
            part = Cohorts(shelf.panel, pl.concat(self._unsaved))
            shelf.folder.save_cohorts(part, shelf.session, self._worker, self._parts)
        self._unsaved, self._unsaved_rows = [], 0
