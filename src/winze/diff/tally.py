"""Count each symptom, and keep its smallest cohort."""

from typing import NamedTuple

import numpy as np
import polars as pl

from winze.diff.cohorts import Cohorts, Panel
from winze.diff.verdicts import AGREED
from winze.fuzz.kernels import kernel, step

_SLOT = np.dtype([("symptom", "i8"), ("count", "i8"), ("bulk", "i8"), ("row", "i8")], align=True)
_MAX_LOOSE_TABLES = 64


class News(NamedTuple):
    """For each cohort of a batch."""

    earlier: np.ndarray  # how many of its symptom were counted before it
    is_first: np.ndarray  # its symptom, which may be an agreement, is new
    is_best: np.ndarray  # it is a disagreement's new example


class Tally:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._slots = np.zeros(1 << 10, _SLOT)
        self._used = 0
        _rehash(self._slots, self._slots)  # compiles it before any clock runs
        self._examples = [
            Cohorts.from_columns(panel, {"input": []}).table.with_columns(symptom=pl.lit(0, pl.Int64))
        ]

    def add(self, verdicts: np.ndarray, weights: np.ndarray) -> News:
        """A cohort of weight 0 can be an example without being counted. Pass the best ones to `keep`."""
        if 2 * (self._used + len(verdicts)) > len(self._slots):
            old, self._slots = self._slots, np.zeros(4 << (self._used + len(verdicts)).bit_length(), _SLOT)
            _rehash(old, self._slots)
        news = News(np.full(len(verdicts), -1), np.zeros(len(verdicts), bool), np.zeros(len(verdicts), bool))
        self._used += _count(self._slots, verdicts, weights, *news)
        return news

    def keep(self, examples: Cohorts, symptoms: np.ndarray) -> None:
        self._examples.append(examples.table.with_columns(symptom=pl.Series(symptoms)))
        if len(self._examples) > _MAX_LOOSE_TABLES:
            self._compact()

    def _compact(self) -> pl.DataFrame:
        table = pl.concat(self._examples).unique("symptom", keep="last", maintain_order=True)
        # A string that was picked out of a batch holds on to that whole batch until it is copied.
        self._examples = [table.with_columns(pl.col(pl.String) + "").rechunk()]
        return self._examples[0]

    def examples(self) -> Cohorts:
        """With the column `count`."""
        used = self._slots[self._slots["symptom"] != 0]
        counts = pl.DataFrame({field: used[field] for field in ("symptom", "count")})
        return Cohorts(
            self._panel, self._compact().join(counts, "symptom", maintain_order="left").drop("symptom")
        )


@step
def _find(slots: np.ndarray, symptom: int) -> int:
    at = (symptom ^ symptom >> 32) >> 1 & len(slots) - 1
    while slots[at]["symptom"] != symptom and slots[at]["symptom"]:
        at = at + 1 & len(slots) - 1
    return at


@kernel
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    for at in range(len(old)):
        if old[at]["symptom"]:
            slots[_find(slots, old[at]["symptom"])] = old[at]


@kernel
def _count(
    slots: np.ndarray,
    verdicts: np.ndarray,
    weights: np.ndarray,
    earlier: np.ndarray,
    is_first: np.ndarray,
    is_best: np.ndarray,
) -> int:
    added = 0
    for row in range(len(verdicts)):
        verdict = verdicts[row]
        slot = slots[_find(slots, verdict["symptom"])]
        is_new = not slot["symptom"]
        if not verdict["symptom"]:
            continue
        if verdict["kind"] != AGREED and (is_new or verdict["bulk"] < slot["bulk"]):
            if not is_new and slot["row"] < row and verdicts[slot["row"]]["symptom"] == slot["symptom"]:
                is_best[slot["row"]] = False
            is_best[row], slot["bulk"], slot["row"] = True, verdict["bulk"], row
        slot["symptom"], is_first[row] = verdict["symptom"], is_new
        added += is_new
        earlier[row] = slot["count"]
        slot["count"] += weights[row]
    return added
