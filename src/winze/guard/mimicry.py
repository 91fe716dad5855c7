"""How much room each model leaves to an intruder who keeps to it."""

from typing import NamedTuple

from winze.guard import calls
from winze.guard.automata import CallGraph, Digraph
from winze.guard.graph import HANDLER, THROWS
from winze.guard.model import Model


class Opening(NamedTuple):
    """After what share of the program's system-call sites each model allows a dangerous call at once."""

    call: str
    danger: str
    digraph: float
    callgraph: float
    stack: float  # with no return in between; the callers on the stack can raise it to the call graph's share


def openings(model: Model, watch: str) -> list[Opening]:
    graph, digraph = CallGraph(model, watch), Digraph(model, watch, 2)
    order = graph.order
    nexts: list[tuple[set[str], ...]] = []
    for index, event in enumerate(graph.graph.events[HANDLER + 1 :], HANDLER + 1):
        if numbers := [number for number in event.numbers if calls.watched(graph.names[number], watch)]:
            in_frame = order.sets[order.firsts[event.after]] & ~THROWS | event.repeats << index
            after_call = set(digraph.allowed(digraph.after(numbers[0])))
            nexts.append((after_call, set(graph.allowed(1 << index)), set(graph.calls_in(in_frame))))

    def share(call: str, kind: int) -> float:
        return sum(call in each[kind] for each in nexts) / max(len(nexts), 1)

    return [
        Opening(call, danger, share(call, 0), share(call, 1), share(call, 2))
        for danger, some in calls.DANGEROUS.items()
        for call in sorted(some.intersection(model.calls))
    ]
