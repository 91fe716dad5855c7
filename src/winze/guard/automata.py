"""The three ordered models. From a thread's state and its next call, each gives the new state or None."""

import bisect
from collections.abc import Hashable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from winze.guard import calls
from winze.guard.graph import (
    ANY_FUNCTION,
    EVENT,
    HANDLER,
    RETURN,
    SIGNAL,
    START,
    THROWS,
    UNKNOWN,
    Graph,
    Order,
    members,
)
from winze.guard.model import Model

State = Hashable
_REMEMBERED_STATES = 1 << 12


class Call(NamedTuple):
    site: int
    number: int
    frames: tuple[int, ...]  # the nodes of the calls in progress, outermost first
    whole: bool  # false if the stack could not be read to its bottom


class CallGraph:
    """A state is the set of events that the last call can have been."""

    def __init__(self, model: Model, watch: str) -> None:
        self.graph = Graph.from_fields(model.fields["graph"])
        self.order = Order.from_fields(model.fields["orders"][watch])
        self.names = {site.number: site.call for site in model.sites}
        self._at_site: dict[tuple[int, int], int] = {}
        self._by_number: dict[int, int] = {}
        for index, event in enumerate(self.graph.events):
            for number in event.numbers:
                if calls.watched(self.names[number], watch):
                    key = event.site, number
                    self._at_site[key] = self._at_site.get(key, 0) | 1 << index
                    self._by_number[number] = self._by_number.get(number, 0) | 1 << index
        self.follow = cache(self._follow)
        self.calls_in = cache(self._calls_in)

    def begin(self, event: int) -> State:
        """The state at START, at HANDLER, or when nothing is known."""
        return 1 << event

    def step(self, state: State, call: Call) -> State | None:
        return self.next_events(state) & self._at_site.get((call.site, call.number), 0) or None

    def next_events(self, state: State) -> int:
        return self.follow(state)

    def on_new_stack(self, state: State) -> State:
        """The state of a new thread or process, from that of its parent."""
        return state

    def allowed(self, state: State) -> list[str]:
        return self.calls_in(self.next_events(state))

    def node_before(self, where: int) -> int | None:
        node = bisect.bisect_left(self.graph.ends, where)
        return node if node < len(self.graph.ends) and self.graph.ends[node] == where else None

    def _follow(self, events: int) -> int:
        following = 0
        for event in members(events):
            following |= self.order.sets[self.order.follows[event]]
        return following

    def _calls_in(self, events: int) -> list[str]:
        return sorted(self.names[number] for number, some in self._by_number.items() if some & events)


class Digraph(CallGraph):
    """A state is the last k - 1 calls, each as the set of all events that can make it."""

    def __init__(self, model: Model, watch: str, k: int) -> None:
        super().__init__(model, watch)
        self._remembered = k - 1

    def begin(self, event: int) -> State:
        return (1 << event,)

    def step(self, state: State, call: Call) -> State | None:
        assert isinstance(state, tuple)
        events = self._by_number.get(call.number, 0)
        return (*state, events)[-self._remembered :] if events & self.next_events(state) else None

    def next_events(self, state: State) -> int:
        assert isinstance(state, tuple)
        following = -1
        for events in state:
            following = self.follow(events & following)
        return following

    def after(self, number: int) -> State:
        return (self._by_number[number],)


class _Stacked(NamedTuple):
    events: int
    frames: tuple[int, ...] | None  # None if they are not known


class Stack(CallGraph):
    """A state is the last event with the calls in progress at that time.

    The next stack must come of it by returning from some of those calls and making others, with no watched
    call on the way. Where either stack is not known, the step is checked as in the call graph.
    """

    def __init__(self, model: Model, watch: str) -> None:
        super().__init__(model, watch)
        self._event_at = {event.node: index for index, event in enumerate(self.graph.events)}
        self._closure = cache(self._silent_closure)
        self._next_after = lru_cache(_REMEMBERED_STATES)(self._events_after)

    def begin(self, event: int) -> State:
        return _Stacked(1 << event, {START: (), HANDLER: (SIGNAL,), UNKNOWN: None}[event])

    def on_new_stack(self, state: State) -> State:
        assert isinstance(state, _Stacked)
        return _Stacked(state.events, None)

    def step(self, state: State, call: Call) -> State | None:
        assert isinstance(state, _Stacked)
        events = self.next_events(state) & self._at_site.get((call.site, call.number), 0)
        frames, nodes = call.frames, [self.graph.events[each].node for each in members(events)]
        if not call.whole:
            return _Stacked(events, None) if events else None
        if frames and self.graph.kinds[frames[-1]] == EVENT:  # a call like syscall(N)
            frames, nodes = frames[:-1], [node for node in nodes if node == frames[-1]]
        else:  # the site itself, or a jump to a function like syscall(), which leaves no frame
            site = self.node_before(call.site)
            nodes = [
                node
                for node in nodes
                if node == site or self.graph.events[self._event_at[node]].after == RETURN
            ]
        found = (node for node in nodes if self._leads(state, (*frames, node)))
        return next((_Stacked(1 << self._event_at[node], frames) for node in found), None)

    def next_events(self, state: State) -> int:
        return self._next_after(state)

    def _events_after(self, state: _Stacked) -> int:
        if self._is_loose(state):
            return self.follow(state.events)
        event = self.graph.events[state.events.bit_length() - 1]
        events = state.events if event.repeats else 0
        for _, node in self._resumptions(state):
            events |= self.order.sets[self.order.firsts[node]]
        return events

    def _leads(self, state: _Stacked, path: tuple[int, ...]) -> bool:
        if self._is_loose(state):
            return True
        assert state.frames is not None
        event = self.graph.events[state.events.bit_length() - 1]
        if event.repeats and path == (*state.frames, event.node):
            return True
        # The frames from here up can have been entered since the last call.
        fresh = len(path) - 1
        while fresh and self._reaches(self.graph.callees[path[fresh - 1]], path[fresh]):
            fresh -= 1
        shared = 0
        while shared < min(len(state.frames), len(path) - 1) and state.frames[shared] == path[shared]:
            shared += 1
        return any(
            fresh <= depth <= shared and self._reaches(node, path[depth])
            for depth, node in self._resumptions(state)
        )

    def _is_loose(self, state: _Stacked) -> bool:
        """A jump out of a signal handler, or between coroutines, goes on in frames of another stack."""
        if state.frames is None:
            return True
        if not self.graph.switches_stacks and state.frames[:1] != (SIGNAL,):
            return False
        return any(self.order.sets[self.order.firsts[node]] & THROWS for _, node in self._resumptions(state))

    def _resumptions(self, state: _Stacked) -> Iterator[tuple[int, int]]:
        """Where control can go on, as frames return or are jumped over: how many are left, and the node."""
        graph, order, frames = self.graph, self.order, state.frames or ()
        nodes, thrown = [graph.events[state.events.bit_length() - 1].after], False
        for depth in range(len(frames), -1, -1):
            yield from ((depth, node) for node in nodes)
            returns = any(order.returns[node] for node in nodes)
            thrown = thrown or any(order.sets[order.firsts[node]] & THROWS for node in nodes)
            if not depth or not (returns or thrown):
                return
            call = frames[depth - 1]
            after, *handlers = graph.edges[graph.first_edges[call] : graph.first_edges[call + 1]]
            nodes = ([after] if returns else []) + (handlers if thrown else [])

    def _reaches(self, start: int, goal: int) -> bool:
        # Most of the program lies behind ANY_FUNCTION, so its closure is kept once, apart from the others.
        near = self._closure(start)
        return goal in near or (ANY_FUNCTION in near and goal in self._closure(ANY_FUNCTION))

    def _silent_closure(self, start: int) -> set[int]:
        """The nodes that a frame can come to with no watched call."""
        first_edges, edges, passes = self.graph.first_edges, self.graph.edges, self.order.passes
        seen, pending = {start}, [start]
        for node in pending:
            for target in edges[first_edges[node] + (not passes[node]) : first_edges[node + 1]]:
                if target not in seen:
                    seen.add(target)
                    if target != ANY_FUNCTION:
                        pending.append(target)
        return seen


def automaton(model: Model, kind: str, watch: str, k: int) -> CallGraph:
    if kind == "digraph":
        return Digraph(model, watch, k)
    return Stack(model, watch) if kind == "stack" else CallGraph(model, watch)
