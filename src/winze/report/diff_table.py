"""The table of cohorts: a row for each input, a column for each target, and a letter for each camp."""

import string
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

from winze.diff.cohorts import STATUS_NAMES, UNKNOWN, Cohorts, Stream, input_bytes
from winze.diff.judges import judge_cohorts
from winze.diff.verdicts import kind_name
from winze.report.page import render


class Cell(NamedTuple):
    status: str
    text: str
    sizes: str
    camp: str  # empty if all agree


class Row(NamedTuple):
    input: str
    text: str  # a program's input, spelled out
    kind: str
    cells: list[Cell]


def page(stream: Stream, limit: int | None) -> Iterator[str]:
    pieces = _first_rows(stream, limit)
    first = next(pieces, None)  # bad input must fail before the page begins
    runs = groupby(chain([first] if first else [], pieces), lambda cohorts: cohorts.panel)
    tables = ((panel, chain.from_iterable(map(_rows, run))) for panel, run in runs)
    return render("diff_table.html", tables=tables, statuses=STATUS_NAMES)


def _first_rows(stream: Stream, limit: int | None) -> Stream:
    for cohorts in filter(len, stream):
        if limit is not None and limit <= len(cohorts):
            yield cohorts.with_table(cohorts.table.head(limit))
            return
        limit = None if limit is None else limit - len(cohorts)
        yield cohorts


def _rows(cohorts: Cohorts) -> Iterator[Row]:
    verdicts, all_camps = judge_cohorts(cohorts, thorough=True)
    decodes = cohorts.panel.comparison == "decodings"
    rows = cohorts.table.iter_rows(named=True)
    for row, kind, camps in zip(rows, verdicts["kind"].tolist(), all_camps.tolist(), strict=True):
        letters = dict(zip(sorted(set(camps)), string.ascii_letters, strict=False))
        cells = [_cell(row, at, letters[camp] if kind else "", decodes) for at, camp in enumerate(camps)]
        yield Row(
            row["input"],
            "" if decodes else input_bytes(row["input"]).decode(errors="surrogateescape"),
            kind_name(kind, cohorts.panel),
            cells,
        )


def _cell(row: dict[str, Any], position: int, camp: str, decodes: bool) -> Cell:
    result, length = row[f"result_{position}"] or "", row[f"len_{position}"]
    sizes = f"({row[f'ndecoded_{position}']} / {len(result) if length is None else length})"
    status = STATUS_NAMES[min(row[f"status_{position}"], UNKNOWN)]
    return Cell(status, " ".join(result.split()) if decodes else result, sizes if decodes else "", camp)
