"""What a filter declares, which is all that the planner knows of it."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from winze.diff.cohorts import Panel, Stream

FIELDS = frozenset({"input", "status", "ndecoded", "result"})
# Stands for the fields that only a user's filter knows.
OTHER = "other"
EVERYTHING = FIELDS | {OTHER}


@dataclass(frozen=True, kw_only=True)
class Filter:
    name: str
    description: str
    reads: frozenset[str]
    writes: frozenset[str] = frozenset()
    needs: tuple[str, ...] = ()  # filters to run before it, which join the pass if it lacks them
    not_before: tuple[str, ...] = ()  # filters to run before it, if the pass has them
    decoders: tuple[str, ...] = ()  # that must be among the targets
    remembers: bool = False  # what it does to a cohort depends on the earlier ones
    drops: bool = True
    cost: float = 1.0  # roughly, in tens of nanoseconds a cohort
    keeps: float = 0.5  # roughly, the share of cohorts that it lets through

    # It is either expressions, to be fused with its neighbours' into one query,
    keep: Callable[[Panel], pl.Expr] | None = None
    rewrite: Callable[[Panel], list[pl.Expr]] | None = None
    # or a stage of its own.
    stage: Callable[[Stream], Stream] | None = None

    def commutes_with(self, other: "Filter") -> bool:
        """Whether swapping the two leaves the result the same, for any cohorts."""
        return not (self._disturbs(other) or other._disturbs(self))

    def _disturbs(self, other: "Filter") -> bool:
        return (
            bool(self.writes & (other.reads | other.writes))
            or (self.drops and other.remembers)
            or self.name in (*other.needs, *other.not_before)
        )
