"""Order a pass's filters with the cheap and choosy ones first, where that cannot change the result."""

from collections.abc import Sequence

from winze.diff.passes.filter import Filter


def plan(filters: Sequence[Filter]) -> list[Filter]:
    """`filters` is the order that defines the result. One overtakes only those that it commutes with."""
    waiting, planned = list(filters), []
    while waiting:
        ready = [each for at, each in enumerate(waiting) if all(map(each.commutes_with, waiting[:at]))]
        planned.append(min(ready, key=_cost_per_drop))
        waiting.remove(planned[-1])
    return planned


def _cost_per_drop(each: Filter) -> float:
    return each.cost / max(1 - each.keeps, 1e-6)
