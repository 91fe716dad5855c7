"""Run planned filters over a stream of cohorts, and log what each dropped."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby, takewhile

import polars as pl

from winze.diff.cohorts import Cohorts, Stream
from winze.diff.passes.builtin import position_of
from winze.diff.passes.filter import OTHER, Filter
from winze.errors import UsageError


def run(filters: Sequence[Filter], stream: Stream, log: Callable[[str], None]) -> Stream:
    dropped: Counter[str] = Counter()
    for each in filters:
        log(f"[+] pass: {each.name}")
    stream = _checked(list(takewhile(lambda each: OTHER not in each.writes, filters)), stream)
    for is_fused, neighbours in groupby(filters, lambda each: each.stage is None):
        if is_fused:
            stream = _fused(list(neighbours), stream, dropped)
        else:
            for each in neighbours:
                stream = _staged(each, stream, dropped)
    yield from stream
    for each in filters:
        log(f"[+] pass: {each.name} done: {dropped[each.name]} filtered")


def _checked(filters: list[Filter], stream: Stream) -> Stream:
    """A missing decoder is an error even where no cohort gets as far as the filter that needs it."""
    for cohorts in stream:
        for each in filters if len(cohorts) else ():
            _check_decoders(each, cohorts)
        yield cohorts


def _fused(filters: list[Filter], stream: Stream, dropped: Counter[str]) -> Stream:
    """One query marks what each filter keeps, so the table is copied once for all of them."""
    for cohorts in stream:
        if not len(cohorts):
            continue
        query, kept = cohorts.table.lazy(), pl.lit(True)
        for each in filters:
            _check_decoders(each, cohorts)
            assert each.keep
            query = query.with_columns((kept & each.keep(cohorts.panel)).alias(f"kept by {each.name}"))
            query = query.with_columns(each.rewrite(cohorts.panel) if each.rewrite else [])
            kept = pl.col(f"kept by {each.name}")
        marked = query.collect(engine="in-memory")
        left = len(cohorts)
        for each in filters:
            before, left = left, int(marked[f"kept by {each.name}"].sum())
            dropped[each.name] += before - left
        yield cohorts.with_table(marked.select(cohorts.table.columns).filter(marked.select(kept).to_series()))


def _check_decoders(each: Filter, cohorts: Cohorts) -> None:
    if missing := [name for name in each.decoders if position_of(name, cohorts.panel) is None]:
        raise UsageError(
            f"{each.name} needs the answers of {' and '.join(missing)}, "
            f"and these cohorts have those of {', '.join(cohorts.panel.names) or 'no target'}.\n"
            "Add the missing decoder with `winze diff decoders --worker`, or use the pass one-differs."
        )


def _staged(each: Filter, stream: Stream, dropped: Counter[str]) -> Stream:
    # A stage may read its input in another thread, so the two counts are kept apart.
    entered = left = 0

    def counted() -> Stream:
        nonlocal entered
        for cohorts in stream:
            entered += len(cohorts)
            yield cohorts

    assert each.stage
    for cohorts in each.stage(counted()):
        left += len(cohorts)
        yield cohorts
    dropped[each.name] = entered - left
