"""Tables, and the figures in them."""

import math
from collections.abc import Iterable, Sequence
from statistics import median

NOT_MEASURED = "-"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float | None, form: str = "{:,.0f}") -> str:
    """Infinity stands for a search that reached its limit, so that it ranks last in a median."""
    if value is None:
        return NOT_MEASURED
    return "not found" if math.isinf(value) else form.format(value)


def median_and_each(values: Sequence[float], form: str = "{:,.0f}") -> list[str]:
    return [figure(median(values), form), "; ".join(figure(value, form) for value in values)]


def ratio(value: float | None) -> str:
    return figure(value, "{:.2f}\N{MULTIPLICATION SIGN}")
