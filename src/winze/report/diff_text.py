"""Groups, plans and the list of passes, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from winze.diff.cohorts import input_bytes
from winze.diff.passes.builtin import FILTERS
from winze.diff.passes.catalog import Catalog
from winze.diff.passes.filter import Filter

if TYPE_CHECKING:
    from winze.diff.groups import Group

_EXAMPLE_BYTES = 60


def group_lines(groups: Sequence["Group"]) -> Iterator[str]:
    """One line for each, so that grep and head work."""
    if groups:
        yield f"{'kind':8}  {'marks':11}  {'count':>10}  {'example':20}  who says what"
    for group in groups:
        marks = " ".join(
            mark for mark, applies in [("flow", group.flow), ("vendor", group.vendor)] if applies
        )
        remarks = list(filter(None, [group.note, " + ".join(group.options)]))
        if len(group.instructions) > 1:
            remarks.append(f"{group.prefixes}, on {len(group.instructions):,} instructions")
        said = " | ".join(f"{', '.join(side)}: {_answer(group, side)}" for side in group.sides)
        tail = "".join(f"  ({remark})" for remark in remarks)
        yield f"{group.kind:8}  {marks:11}  {group.count:10,}  {_example(group):20}  {said}{tail}"


def _answer(group: "Group", side: list[str]) -> str:
    """Those that agree in what the kind names may still differ in more."""
    by_start = defaultdict(list)
    for name in side:
        by_start[group.answers[name].partition(" ")[0]].append(name)
    first, *others = (group.answers[names[0]] for names in by_start.values())
    return " or ".join([first, *others])


def _example(group: "Group") -> str:
    if group.targets == "decoders":
        return group.example
    data = input_bytes(group.example)
    return repr(data[:_EXAMPLE_BYTES])[1:] + ("..." if len(data) > _EXAMPLE_BYTES else "")


def explain(name: str, filters: Sequence[Filter]) -> str:
    lines = [f"{name}:"]
    for number, each in enumerate(filters, 1):
        facts = {
            "reads": sorted(each.reads),
            "writes": sorted(each.writes),
            "needs": [*each.needs, *each.decoders],
            "remembers": ["earlier cohorts"] * each.remembers,
        }
        declared = "".join(f"{verb} {', '.join(what)}; " for verb, what in facts.items() if what)
        lines += [
            f"{number:3}. {each.name}: {each.description}",
            f"     {declared}cost {each.cost:g}; keeps about {each.keeps:.0%}",
        ]
    return "\n".join(lines)


def listing(catalog: Catalog) -> str:
    passes = (f"  {name:31} {', '.join(filters)}" for name, filters in catalog.passes.items())
    filters = (f"  {name:31} {each.description}" for name, each in FILTERS.items())
    return "\n".join(["passes:", *passes, "", "built-in filters:", *filters])
