"""From the flow graph: which watched calls can come next, from each node and after each event."""

import numpy as np

from winze.binary.instructions import Indexes
from winze.guard import calls
from winze.guard.derive.failures import Context
from winze.guard.derive.flow import Frames, column
from winze.guard.graph import ANY_FUNCTION, CALL, EVENT, RETURN, THROW, THROWS, UNKNOWN, Graph, Order


def derive_order(graph: Graph, frames: Frames, watch: str) -> Order:
    kinds, callees = np.array(graph.kinds), np.array(graph.callees, np.int64)
    first_edges, targets = np.array(graph.first_edges), np.array(graph.edges, np.int64)
    sources = np.repeat(np.arange(len(kinds)), np.diff(first_edges))
    leads_on = (np.arange(len(targets)) == first_edges[sources]) & np.isin(kinds, (CALL, EVENT))[sources]

    own = [0] * len(kinds)
    own[THROW] = THROWS
    passes = ~np.isin(kinds, (CALL, EVENT))
    for index, event in enumerate(graph.events):
        watched = [calls.watched(frames.names[number], watch) for number in event.numbers]
        own[event.node] |= any(watched) << index
        passes[event.node] |= any(each is not True for each in watched)
    returns = _returning(sources, targets, leads_on, passes, callees)
    call_nodes = np.flatnonzero(kinds == CALL)
    passes[call_nodes] = returns[callees[call_nodes]]
    silent = passes[sources] | ~leads_on
    shortcuts = _Shortcuts(graph, frames, passes, own)
    entered = np.where(sources == ANY_FUNCTION, shortcuts.for_entry[targets], targets)
    firsts = _closure(
        np.concatenate([sources[silent], call_nodes, shortcuts.edges[:, 0]]),
        np.concatenate([entered[silent], shortcuts.for_call[call_nodes], shortcuts.edges[:, 1]]),
        [*own, *shortcuts.own],
    )[: len(own)]

    # What can follow a function's return: whatever can follow any call to it, or to one that jumps to it.
    owners, afters = frames.owners, targets[first_edges[call_nodes]]
    returned_to = [0] * len(kinds)
    for callee, after in zip(owners[callees[call_nodes]].tolist(), afters.tolist(), strict=True):
        returned_to[callee] |= firsts[after]
    onward = call_nodes[returns[afters]]
    jumps = (owners[sources] != owners[targets]) & (targets != RETURN) & ~(leads_on & (targets == 0))
    ascents = _closure(
        owners[np.append(callees[onward], targets[jumps])],
        owners[np.append(onward, sources[jumps])],
        returned_to,
    )

    def next_from(node: int, within: int) -> int:
        return firsts[node] | (ascents[owners[within]] if returns[node] else 0)

    everything, after_throw = 0, 0
    for event in graph.events:
        everything |= own[event.node]
    for handler in frames.handlers:
        after_throw |= next_from(handler, handler)
    follows = []
    for index, event in enumerate(graph.events):
        within = event.node if event.after == RETURN else event.after
        follow = next_from(event.after, within) | (own[event.node] if event.repeats else 0)
        if index == UNKNOWN or (follow & THROWS and graph.switches_stacks):
            follow = everything
        follows.append(follow | after_throw if follow & THROWS else follow)
    numbered = {events: index for index, events in enumerate(dict.fromkeys([*firsts, *follows]))}
    return Order(
        column("b", passes),
        column("b", returns),
        column("i", [numbered[events] for events in firsts]),
        column("i", [numbered[events] for events in follows]),
        list(numbered),
    )


class _Shortcuts:
    """Extra nodes that stand for a function's entry, and lead only to what `failures` finds."""

    def __init__(self, graph: Graph, frames: Frames, passes: np.ndarray, own: list[int]) -> None:
        silences = frames.silences(lambda where: bool(passes[frames.node_at(where)]))
        contexts = {call: silences.context_of(call) for call in silences.calls()}
        wanted = dict.fromkeys([*map(Context, sorted(frames.near_opens)), *filter(None, contexts.values())])
        nodes = {context: len(own) + index for index, context in enumerate(wanted)}
        self.for_entry, self.for_call = np.arange(len(own)), np.array(graph.callees, np.int64)
        for entry in frames.near_opens:
            self.for_entry[frames.node_at(entry)] = nodes[Context(entry)]
        for call, context in contexts.items():
            if context:
                self.for_call[frames.node_at(call)] = nodes[context]
        self.own, edges = [0] * len(nodes), []
        for context, shortcut in nodes.items():
            silence = silences.of(context)
            assert silence
            for node in map(frames.node_at, silence.stops):
                self.own[shortcut - len(own)] |= own[node]
                handlers = graph.edges[graph.first_edges[node] + 1 : graph.first_edges[node + 1]]
                edges += [(shortcut, each) for each in (self.for_call[node], *handlers)]
            edges += [(shortcut, frames.node_at(where)) for where in silence.exits]
        self.edges = np.array(edges, np.int64).reshape(-1, 2)


def _grouped(keys: Indexes, count: int, *columns: np.ndarray) -> tuple[list[int], ...]:
    """The bounds of each key's entries, then the columns in that order."""
    order = np.argsort(keys, kind="stable")
    bounds = np.searchsorted(keys[order], np.arange(count + 1))
    return bounds.tolist(), *(each[order].tolist() for each in columns)


def _returning(
    sources: Indexes, targets: Indexes, leads_on: np.ndarray, passes: np.ndarray, callees: Indexes
) -> np.ndarray:
    """The nodes from which a frame can return with no watched call."""
    # An edge that leads on from a call holds once both its target and the callee return.
    across = leads_on & (callees[sources] != 0)
    plain = ~leads_on | passes[sources]
    called = callees[sources[across]]
    bounds, nodes, also = _grouped(
        np.concatenate([targets[plain], targets[across], called]),
        len(passes),
        np.concatenate([sources[plain], sources[across], sources[across]]),
        np.concatenate([targets[plain], called, targets[across]]),
    )
    returns = bytearray(len(passes))
    returns[RETURN] = True
    found = [RETURN]
    for node in found:
        for at in range(bounds[node], bounds[node + 1]):
            if returns[also[at]] and not returns[nodes[at]]:
                returns[nodes[at]] = True
                found.append(nodes[at])
    return np.frombuffer(returns, bool)


def _closure(sources: Indexes, targets: Indexes, own: list[int]) -> list[int]:
    """For each node, the union of the sets of all that it reaches, in one pass (DeRemer and Pennello)."""
    bounds, edges = _grouped(sources, len(own), targets)
    done = len(own) + 1
    sets, depth, cursor = own.copy(), [0] * len(own), bounds.copy()
    open_nodes: list[int] = []
    for root in np.unique(sources)[::-1].tolist():
        if depth[root]:
            continue
        open_nodes.append(root)
        depth[root] = 1
        path = [(root, 1)]
        while path:
            node, own_depth = path[-1]
            for at in range(cursor[node], bounds[node + 1]):
                target = edges[at]
                if not depth[target]:
                    cursor[node] = at
                    open_nodes.append(target)
                    depth[target] = len(open_nodes)
                    path.append((target, depth[target]))
                    break
                if depth[target] < depth[node]:
                    depth[node] = depth[target]
                mine, theirs = sets[node], sets[target]
                if theirs and mine is not theirs:
                    sets[node] = mine | theirs if mine else theirs
            else:
                path.pop()
                if depth[node] == own_depth:
                    for member in open_nodes[own_depth - 1 :]:
                        sets[member], depth[member] = sets[node], done
                    del open_nodes[own_depth - 1 :]
    return sets
