"""Fold cohorts into distinct disagreements: first by symptom, then by the prefixes that cause several."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from winze.diff.cohorts import CRASH, SUCCESS, Cohorts, Panel, Stream
from winze.diff.judges import judge_cohorts
from winze.diff.tally import Tally
from winze.diff.verdicts import ASPECTS, kind_name
from winze.diff.x86.causes import prefixes_at_fault, vendor_difference
from winze.diff.x86.encoding import OPTION_NAMES
from winze.diff.x86.spellings import mnemonic_in

# With fewer instructions than this, a shared prefix may be chance.
_MIN_FOLDED = 3
_KIND_ORDER = ("crash", "validity", "length", "operands", "output")


@dataclass(frozen=True)
class Group:
    kind: str
    example: str
    count: int
    answers: dict[str, str]
    flow: bool
    vendor: bool
    sides: list[list[str]]  # the targets that agree with each other, in their own order
    targets: str  # "decoders" or "programs"
    differs: str | None = None  # for operands, in what
    prefixes: str | None = None  # those that it takes
    options: list[str] = field(default_factory=list)  # of EVEX, that it takes
    instructions: list[str] = field(default_factory=list)
    note: str | None = None  # how processors differ


def find_groups(stream: Stream) -> list[Group]:
    """The cohorts may be a tally's examples, which bring their counts and are already minimal."""
    tallies: dict[Panel, Tally] = {}
    for cohorts in filter(len, stream):
        if cohorts.panel not in tallies:
            tallies[cohorts.panel] = Tally(cohorts.panel)
        _add(cohorts, tallies[cohorts.panel])
    groups = [group for tally in tallies.values() for group in _fold(tally.examples())]
    return sorted(
        groups, key=lambda g: (not g.flow, g.vendor, _KIND_ORDER.index(g.kind), -g.count, g.example)
    )


def _add(cohorts: Cohorts, tally: Tally) -> None:
    verdicts, _ = judge_cohorts(cohorts)
    table, weights = cohorts.table.select(list(cohorts.panel.schema)), np.ones(len(cohorts), np.int64)
    if "count" in cohorts.table:
        weights = cohorts.table["count"].to_numpy(writable=True)
    elif cohorts.panel.comparison == "decodings":
        table = table.with_columns(pl.col("input").str.slice(0, pl.Series(verdicts["longest"]).cast(int) * 2))
        verdicts["bulk"] = verdicts["bulk"] >> 9 << 9 | verdicts["longest"]
    best = tally.add(verdicts, weights).is_best
    tally.keep(cohorts.with_table(table.filter(pl.Series(best))), verdicts["symptom"][best])


def _fold(examples: Cohorts) -> Iterator[Group]:
    verdicts, camps = judge_cohorts(examples)
    by_cause: defaultdict[object, list[Group]] = defaultdict(list)
    counts = _without_needless_options(verdicts, examples.table["count"].to_list())
    for (index, count), row in zip(
        counts.items(), examples.table[list(counts)].iter_rows(named=True), strict=True
    ):
        verdict, row["count"] = verdicts[index], count
        group = _describe(examples.panel, row, verdict, camps[index].tolist())
        cause = (group.prefixes, group.kind, int(verdict["sides"]), group.differs, group.flow, group.note)
        by_cause[cause if group.prefixes else index].append(group)
    for alike in by_cause.values():
        if len(alike) < _MIN_FOLDED:
            yield from alike
        else:
            names = sorted({name for group in alike for name in group.instructions})
            yield replace(alike[0], count=sum(group.count for group in alike), instructions=names)


def _without_needless_options(verdicts: np.ndarray, counts: list[int]) -> dict[int, int]:
    """Rows and their counts, smallest first. A symptom joins one that needs only some of its options."""
    kept: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    totals: Counter[int] = Counter()
    stems, all_options = verdicts["stem"].tolist(), verdicts["options"].tolist()
    for index in verdicts["bulk"].argsort(kind="stable").tolist():
        options, alike = all_options[index], kept[stems[index]]
        simpler = next((row for row, fewer in alike if not fewer & ~options), index)
        if simpler == index:
            alike.append((index, options))
        totals[simpler] += counts[index]
    return +totals  # less those that only shrinking came across


def _describe(panel: Panel, row: dict[str, Any], verdict: np.void, camps: list[int]) -> Group:
    names = panel.names
    answers = {name: spell_answer(panel, row, position) for position, name in enumerate(names)}
    sides = [
        [name for name, its in zip(names, camps, strict=True) if its == camp] for camp in sorted(set(camps))
    ]
    group = Group(
        kind_name(verdict["kind"], panel),
        row["input"],
        row["count"],
        answers,
        False,
        False,
        sides,
        "programs",
    )
    if panel.comparison != "decodings":
        return group
    texts = (row[f"result_{at}"] or "" for at in range(len(panel)) if row[f"status_{at}"] == SUCCESS)
    note = vendor_difference(verdict)
    return replace(
        group,
        targets="decoders",
        flow=bool(verdict["flow"]),
        vendor=bool(note),
        differs=ASPECTS[verdict["aspect"]],
        options=[name for bit, name in enumerate(OPTION_NAMES) if verdict["options"] >> bit & 1],
        prefixes=prefixes_at_fault(verdict) or None,
        instructions=[name] if (name := next(filter(None, map(mnemonic_in, texts)), "")) else [],
        note=note or None,
    )


def spell_answer(panel: Panel, row: dict[str, Any], position: int) -> str:
    status, text = row[f"status_{position}"], row[f"result_{position}"] or ""
    if status == CRASH:
        return text if text == "hang" else f"crash, {text}" if text else "crash"
    if panel.comparison == "decodings":
        return " ".join([str(row[f"ndecoded_{position}"]), *text.split()]) if status == SUCCESS else "fail"
    verb = "accept" if status == SUCCESS else "reject"
    return f"{verb}, {text}" if text else verb
