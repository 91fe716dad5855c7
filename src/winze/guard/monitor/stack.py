"""Read a thread's call stack, by the unwind tables."""

from typing import NamedTuple

from winze.binary.frame_rules import OUTERMOST, Saved
from winze.binary.x86_64.system import DWARF_FRAME_POINTER, DWARF_STACK_POINTER
from winze.guard.graph import LAZY_BINDING, PLAIN, SIGNAL
from winze.guard.monitor.evidence import Evidence
from winze.guard.monitor.layout import Layout
from winze.guard.monitor.rules import Rules

MAX_FRAMES = 4096
_ON_TOP = Saved(-8)


class Walk(NamedTuple):
    frames: list[int]  # nodes, innermost first
    whole: bool = False
    stray: int | None = None  # a return address that follows no call of the model
    in_lazy_binding: bool = False


def walk(rules: Rules, layout: Layout, evidence: Evidence, site: int) -> Walk:
    """It stops early at code that has no unwind entry, or one that needs more than the usual registers."""
    assert rules.automaton
    graph, frames, where = rules.automaton.graph, list[int](), site
    while len(frames) < MAX_FRAMES and (found := rules.frame_rule(where)):
        rule, return_address = found
        if return_address == OUTERMOST:
            return Walk(frames, whole=True)
        saved_frame = rule.saved.get(DWARF_FRAME_POINTER, Saved(0)).offset
        if rule.register not in (DWARF_STACK_POINTER, DWARF_FRAME_POINTER) or saved_frame is None:
            break
        if return_address == _ON_TOP:
            address = evidence.caller(rule.register == DWARF_FRAME_POINTER, rule.offset, saved_frame)
        elif not frames and return_address.register in range(DWARF_STACK_POINTER):
            address = evidence.caller_in_register(return_address.register or 0, rule.offset)
        else:
            break
        if address is None:
            break
        where = layout.place_after(address) or 0
        if where in graph.restorers:
            return Walk([*frames, SIGNAL], whole=True)
        node = rules.automaton.node_before(where) if where else None
        if node is None or graph.kinds[node] == PLAIN:
            return Walk(frames, stray=address)
        if graph.kinds[node] == LAZY_BINDING:
            return Walk(frames, in_lazy_binding=True)
        frames.append(node)
    return Walk(frames)
