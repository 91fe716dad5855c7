"""The built-in filters: those of Mishegos, by the same rules, and those that compare meanings."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from winze.diff.cohorts import FAILURE, SUCCESS, Panel, Stream, stock_path
from winze.diff.judges import judge_cohorts
from winze.diff.passes.filter import FIELDS, Filter
from winze.diff.passes.seen import Seen
from winze.diff.verdicts import AGREED

_STATUS, _LENGTH, _RESULT = frozenset({"status"}), frozenset({"ndecoded"}), frozenset({"result"})
_XEDS_PEERS = ("bddisasm", "zydis", "iced")


def position_of(decoder: str, panel: Panel) -> int | None:
    paths = [member.worker_so for member in panel.members]
    if stock_path(decoder) in paths:
        return paths.index(stock_path(decoder))
    return panel.names.index(decoder) if decoder in panel.names else None


def _of(decoder: str, field: str, panel: Panel) -> pl.Expr:
    return pl.col(f"{field}_{position_of(decoder, panel)}")


def _count(status: int, panel: Panel) -> pl.Expr:
    return pl.sum_horizontal(pl.lit(0, pl.UInt8), *(each == status for each in panel.columns("status")))


def _differ(columns: list[pl.Expr]) -> pl.Expr:
    return pl.any_horizontal(pl.lit(False), *(column != columns[0] for column in columns[1:]))


def _sizes_disagree(panel: Panel) -> pl.Expr:
    pairs = zip(panel.columns("status"), panel.columns("ndecoded"), strict=True)
    sizes = [pl.lit(None, pl.UInt16), *(pl.when(status == SUCCESS).then(size) for status, size in pairs)]
    return (pl.min_horizontal(sizes) != pl.max_horizontal(sizes)).fill_null(True)


def _destroy(victim: str, *peers: str) -> Filter:
    decoders = (victim, *peers)
    return Filter(
        name=f"filter-destroy-{victim}",
        description=f"drop if {', '.join(decoders)} have the same status",
        reads=_STATUS,
        decoders=decoders,
        keeps=0.3,
        keep=lambda panel: _differ([_of(decoder, "status", panel) for decoder in decoders]),
    )


def _xed_against_peers(fault: str, accepts: bool) -> Filter:
    def keep(panel: Panel) -> pl.Expr:
        xed, *peers = ((_of(each, "status", panel) == SUCCESS) == accepts for each in ("xed", *_XEDS_PEERS))
        return xed & (pl.sum_horizontal(~peer for peer in peers) >= 2)

    verb = "accepts" if accepts else "rejects"
    return Filter(
        name=f"filter-xed-find-{fault}",
        description=f"keep if xed {verb} and two of {', '.join(_XEDS_PEERS)} do not",
        reads=_STATUS,
        decoders=("xed", *_XEDS_PEERS),
        keeps=0.1,
        keep=keep,
    )


def _drop_answer(decoder: str, text: str) -> Filter:
    return Filter(
        name=f"filter-{decoder}-{text.lower()}",
        description=f"drop if {decoder} says exactly {text}",
        reads=_RESULT,
        decoders=(decoder,),
        keeps=0.99,
        keep=lambda panel: _of(decoder, "result", panel).ne_missing(text),
    )


def _longest(panel: Panel) -> pl.Expr:
    return pl.max_horizontal(pl.lit(0, pl.UInt16), *panel.columns("ndecoded"))


def _dedupe(stream: Stream) -> Stream:
    seen = Seen()
    return (cohorts.with_table(cohorts.table.filter(seen.add(cohorts.table["input"]))) for cohorts in stream)


def _even_whitespace(text: pl.Series) -> pl.Series:
    """Each decoder has its own habits, so most steps can be skipped for a whole column."""
    whole: str = text.str.join("").item()
    if "\n" in whole:
        text = text.str.strip_suffix("\n")
    for space in "\t\v\f\r":
        if space in whole:
            text = text.str.replace_all(space, " ", literal=True)
    text = text.str.strip_chars(" ")
    whole = text.str.join("").item()
    if "  " in whole:
        text = text.str.replace_all("  +", " ")
    return text.str.replace_all(" ?\n ?", "\n") if "\n" in whole else text


def _normalize(stream: Stream) -> Stream:
    for cohorts in stream:
        table, evened = cohorts.table, []
        for position in range(len(cohorts.panel)):
            result = _even_whitespace(table[f"result_{position}"])
            length = pl.lit(None, pl.Int64)
            if table["original"].null_count() < len(table):  # it may have no `len` to correct
                length = pl.lit(result).str.len_chars().cast(pl.Int64)
            evened += [pl.lit(result), length.alias(f"len_{position}")]
        yield cohorts.with_table(table.with_columns(evened)) if len(table) else cohorts


def _by_verdict(keep: Callable[[np.ndarray], np.ndarray], stream: Stream) -> Stream:
    for cohorts in filter(len, stream):
        verdicts, _ = judge_cohorts(cohorts, thorough=True)
        yield cohorts.with_table(cohorts.table.filter(pl.Series(keep(verdicts))))


_FILTERS = [
    Filter(
        name="dedupe",
        description="drop if the same input came earlier",
        reads=frozenset({"input"}),
        remembers=True,
        cost=10,
        keeps=0.9,
        stage=_dedupe,
    ),
    Filter(
        name="filter-all-failure",
        description="drop if every target fails",
        reads=_STATUS,
        keeps=0.9,
        keep=lambda panel: _count(FAILURE, panel) < len(panel),
    ),
    Filter(
        name="filter-any-failure",
        description="drop if any target fails",
        reads=_STATUS,
        keeps=0.4,
        keep=lambda panel: _count(FAILURE, panel) == 0,
    ),
    Filter(
        name="filter-all-success",
        description="drop if every target succeeds",
        reads=_STATUS,
        keeps=0.6,
        keep=lambda panel: _count(SUCCESS, panel) < len(panel),
    ),
    Filter(
        name="filter-incomparable",
        description="drop if fewer than two targets succeed",
        reads=_STATUS,
        keeps=0.6,
        keep=lambda panel: _count(SUCCESS, panel) >= 2,
    ),
    Filter(
        name="filter-ndecoded-same",
        description="drop if all lengths are equal",
        reads=_LENGTH,
        keeps=0.7,
        keep=lambda panel: _differ(panel.columns("ndecoded")),
    ),
    Filter(
        name="filter-ndecoded-different",
        description="drop unless all lengths are equal",
        reads=_LENGTH,
        keeps=0.3,
        keep=lambda panel: ~_differ(panel.columns("ndecoded")),
    ),
    Filter(
        name="find-size-discrepancies",
        description="drop if those that succeed give one length",
        reads=_STATUS | _LENGTH,
        cost=3,
        keeps=0.4,
        keep=_sizes_disagree,
    ),
    _destroy("capstone", "xed", "zydis"),
    _destroy("bddisasm", "xed", "zydis"),
    _destroy("ghidra", "xed", "zydis", "iced"),
    _xed_against_peers("overaccept", accepts=True),
    _xed_against_peers("underaccept", accepts=False),
    _drop_answer("bddisasm", "SALC"),
    _drop_answer("ghidra", "LOCK"),
    Filter(
        name="minimize-input",
        description="cut the input to the longest length, and drop if that is 0",
        reads=_LENGTH | {"input"},
        writes=frozenset({"input"}),
        cost=3,
        keeps=0.99,
        keep=lambda panel: _longest(panel) > 0,
        rewrite=lambda panel: [pl.col("input").str.slice(0, _longest(panel).cast(pl.UInt32) * 2)],
    ),
    Filter(
        name="normalize",
        description="even out the whitespace of each result",
        reads=_RESULT,
        writes=_RESULT,
        drops=False,
        cost=40,
        keeps=1,
        stage=_normalize,
    ),
    Filter(
        name="filter-same-effects",
        description="drop if all decodings mean the same, however they are spelled",
        reads=FIELDS,
        cost=80,
        keeps=0.1,
        stage=partial(_by_verdict, lambda verdicts: (verdicts["kind"] != AGREED) | ~verdicts["decoded"]),
    ),
    Filter(
        name="find-one-differs",
        description="keep if three or more targets answer and all but one agree",
        reads=FIELDS,
        cost=80,
        keeps=0.3,
        stage=partial(_by_verdict, lambda verdicts: verdicts["lone"]),
    ),
]
FILTERS = {each.name: each for each in _FILTERS}
