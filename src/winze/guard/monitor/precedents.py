"""The tables of the fast loop: verdicts already given, and the states of the threads in its care."""

import numpy as np

from winze.guard.automata import State
from winze.guard.monitor import fast_loop
from winze.guard.monitor.evidence import STATE, VERDICT, Question
from winze.guard.monitor.fast_loop import BRANCHING, CHILD, NEW_STATE, THREAD, THREAD_STATE, USES
from winze.guard.monitor.judge import Judge, Verdict
from winze.guard.monitor.threads import Thread

MAX_NODES = 1 << 18
_THREAD_SLOTS = 1 << 12


class Precedents:
    def __init__(self) -> None:
        self._threads = np.zeros((_THREAD_SLOTS, 4), np.int64)
        self._scratch = np.zeros(fast_loop.SCRATCH_WORDS, np.int64)
        self._scratch_address = self._scratch.ctypes.data
        self._holders: dict[int, Thread] = {}  # by slot
        self._earlier_totals = 0, 0, 0
        self._start_afresh()

    def follow(self) -> tuple[int, int]:
        """Like waitpid, but only for stops that are new."""
        tid = fast_loop.follow(self._threads, self._nodes, self._links, self._scratch, self._scratch_address)
        if tid < 0:
            raise ChildProcessError
        return tid, int(self._scratch[fast_loop.STATUS])

    def hand_over(self, thread: Thread) -> None:
        slot = thread.tid % _THREAD_SLOTS
        if thread.process.judge in self._roots:
            if slot in self._holders:
                self.take_back(self._holders[slot])
            self._holders[slot] = thread
            root, state = self._roots[thread.process.judge], self._number(thread.state)
            self._threads[slot] = thread.tid, root, state, thread.is_stepped

    def take_back(self, thread: Thread) -> None:
        slot = thread.tid % _THREAD_SLOTS
        if self._holders.get(slot) is thread:
            del self._holders[slot]
            self._threads[slot, THREAD] = 0
            thread.state = self._states[self._threads[slot, THREAD_STATE]]

    def add(self, thread: Thread, trail: list[tuple[Question, int]], verdict: Verdict) -> None:
        if self._used + len(trail) + 2 > MAX_NODES:
            for holder in list(self._holders.values()):
                self.take_back(holder)
            self._earlier_totals = self.totals()
            self._start_afresh()
        last = Question(VERDICT)
        if verdict.state is not None:
            trail = [*trail, (Question(STATE), self._number(thread.state))]
            last = Question(VERDICT, self._number(verdict.state), verdict.branching)
        judge = thread.process.judge
        if judge not in self._roots:
            self._roots[judge] = self._new_node(trail[0][0])
        node, links = self._roots[judge], self._links
        for (_, answer), question in zip(trail, [*(each for each, _ in trail[1:]), last], strict=True):
            row = fast_loop.link_of(links, node, answer)
            if not links[row, CHILD]:
                links[row] = node, answer, self._new_node(question)
            node = int(links[row, CHILD])

    def totals(self) -> tuple[int, int, int]:
        """How many calls the loop let through, how many of them were in the order, and their branching."""
        nodes = self._nodes[: self._used]
        uses = nodes[:, USES]
        checked, ordered, branches = self._earlier_totals
        return (
            checked + int(uses.sum()),
            ordered + int(uses[nodes[:, NEW_STATE] != 0].sum()),
            branches + int(uses @ nodes[:, BRANCHING]),
        )

    def _start_afresh(self) -> None:
        self._nodes = np.zeros((MAX_NODES, fast_loop.NODE_WIDTH), np.int64)
        self._links = np.zeros((2 * MAX_NODES, 3), np.int64)
        self._used = 1  # node 0 stands for none, and so does state 0
        self._roots: dict[Judge | None, int] = {}
        self._states: list[State | None] = [None]
        self._numbers: dict[State | None, int] = {None: 0}

    def _new_node(self, question: Question) -> int:
        self._nodes[self._used, :USES] = question
        self._used += 1
        return self._used - 1

    def _number(self, state: State | None) -> int:
        if state not in self._numbers:
            self._numbers[state] = len(self._states)
            self._states.append(state)
        return self._numbers[state]
