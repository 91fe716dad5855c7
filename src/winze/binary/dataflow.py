"""What is known of the registers at a function's calls, system calls and jumps out.

Numbers are known by their low 32 bits. A word of the stack frame is followed only if it lies below every
address in the frame that the function hands out, since whatever gets such an address may write above it.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.effects import ADDRESS, CHANGE, EITHER, LOAD, NUMBER, OFFSET, STORE, Effect
from winze.binary.instructions import Flow, Indexes
from winze.binary.x86_64.effects import CONVENTION, effects

PARAMETER, FRAME = -1, -2
MAX_CHOICES = 8
_STACK_PARAMETERS = 2  # enough for syscall() and for glibc's cancellable calls
_NOTHING_EXPOSED = 1 << 30
_RECORD_BYTES = 256  # a callee may work back this far from a member's address to the record that holds it
_SP, _FP = CONVENTION.stack, CONVENTION.frame


class Term(NamedTuple):
    """A NUMBER, an ADDRESS, a PARAMETER of the entry row `origin`, or a LOAD from `number` past `base`."""

    kind: int
    number: int
    origin: int = 0
    base: "Term | None" = None


Value = frozenset[Term] | None  # one of these terms, or anything


class Known(NamedTuple):
    arguments: list[Value]  # for a system call, its number comes first
    target: Value  # of an indirect call or jump


class Ways(NamedTuple):
    """How control enters and leaves the rows under study."""

    entries: list[int]  # as a function
    surprises: list[int]  # with nothing known, like an exception
    labels: list[int]  # by a computed jump
    returns: Callable[[int], int]  # how often the call at a row may return: 0, 1 or 2


class State(NamedTuple):
    registers: list[Value]
    words: dict[int, tuple[int, Value]]  # size and content, by distance from the first stack pointer


def follow(found: CodeMap, rows: Indexes, block_starts: np.ndarray, ways: Ways) -> dict[int, Known]:
    """The rows are those of functions that jump into one another."""
    return Follower(found, rows, block_starts, ways).solve()


def row_effects(found: CodeMap, rows: Indexes) -> list[tuple[Effect, ...]]:
    return list(map(effects, found.bytes_of(rows), found.instructions.address[rows].tolist()))


class Follower:
    def __init__(self, found: CodeMap, rows: Indexes, block_starts: np.ndarray, ways: Ways) -> None:
        code = found.instructions
        self._ways = ways
        columns = (code.flow[rows].tolist(), code.target_row[rows].tolist(), row_effects(found, rows))
        self._code = dict(zip(rows.tolist(), zip(*columns, strict=True), strict=True))
        self._starts = {*rows[block_starts[rows]].tolist(), *ways.entries, *ways.surprises, *ways.labels}
        self.known: dict[int, Known] = {}
        self.lowest_exposed, self.highest_trusted = _NOTHING_EXPOSED, -_NOTHING_EXPOSED
        self._before: dict[int, State] = {}
        self._pending: list[int] = []
        self._dispatch = max(self._code) + 2  # stands for all computed jumps, to keep their edges few

    def solve(self) -> dict[int, Known]:
        """Again from the start, if a word that was trusted turns out to be exposed."""
        self._settle()
        while self.highest_trusted >= self.lowest_exposed:
            self._settle()
        return self.known

    def _settle(self) -> None:
        self._before, self.highest_trusted = {}, -_NOTHING_EXPOSED
        for row in self._ways.entries:
            self._arrive(row, self._at_entry(row))
        for row in self._ways.surprises:
            self._arrive(row, State([None] * CONVENTION.register_count, {}))
        while self._pending:
            row = heapq.heappop(self._pending)
            if row == self._dispatch:
                for label in self._ways.labels:
                    self._arrive(label, self._before[row])
            elif not (self._pending and self._pending[0] == row):
                self._run(row, _copy(self._before[row]))

    def _arrive(self, row: int, state: State) -> None:
        old = self._before.get(row)
        if old is None:
            self._before[row] = _copy(state)
        elif old == state or not self._merge(old, state):
            return
        heapq.heappush(self._pending, row)

    def _merge(self, old: State, new: State) -> bool:
        changed = False
        for register, (mine, theirs) in enumerate(zip(old.registers, new.registers, strict=True)):
            if mine is not theirs and mine != theirs:
                if register == _FP:
                    self._expose(mine, 0)
                    self._expose(theirs, 0)
                old.registers[register] = merged = either(mine, theirs)
                changed |= merged != mine
        for place, word in list(old.words.items()):
            if word != (other := new.words.get(place)):
                merged = either(word[1], other[1]) if other and other[0] == word[0] else None
                changed |= merged != word[1]
                if merged is None:
                    del old.words[place]
                else:
                    old.words[place] = word[0], merged
        return changed

    def _run(self, row: int, state: State) -> None:
        code, starts = self._code, self._starts
        while True:
            flow, target, steps = code[row]
            for step in steps:
                self._apply(step, state)
            if flow > 1 and not self._transfer(row, flow, target, state):
                return
            row += 1
            if row not in code:
                return
            if row in starts:
                self._arrive(row, state)
                return

    def _transfer(self, row: int, flow: int, target: int, state: State) -> bool:
        """Return whether control goes on to the next row."""
        registers = state.registers
        if flow == Flow.BRANCH or flow == Flow.JUMP:
            if target in self._code:
                self._arrive(target, state)
            else:
                self._note(row, state, CONVENTION.return_address_size)
            return flow == Flow.BRANCH
        if flow == Flow.SYSTEM_CALL:
            self.known[row] = Known([registers[each] for each in CONVENTION.system_call], None)
            for register in CONVENTION.changed_by_system_call:
                registers[register] = None
            return True
        if flow == Flow.CALL or flow == Flow.INDIRECT_CALL:
            self._note(row, state, 0)
            for register in CONVENTION.changed_by_call:
                registers[register] = None
            returns = self._ways.returns(row)
            lowest_changed = self.lowest_exposed - _RECORD_BYTES if returns < 2 else -_NOTHING_EXPOSED
            for place in [place for place in state.words if place >= lowest_changed]:
                del state.words[place]
            return returns > 0
        if flow == Flow.INDIRECT_JUMP:
            self._note(row, state, CONVENTION.return_address_size)
            self._arrive(self._dispatch, state)
        return flow == Flow.UNSUPPORTED  # it may be an instruction that the decoder does not know

    def _note(self, row: int, state: State, skipped: int) -> None:
        arguments = [state.registers[register] for register in CONVENTION.arguments]
        top = _in_frame(state.registers[_SP])
        for index in range(_STACK_PARAMETERS):
            word = None if top is None else state.words.get(top + skipped + 8 * index)
            arguments.append(word and word[1])
        self.known[row] = Known(arguments, state.registers[CONVENTION.scratch])

    def _apply(self, step: Effect, state: State) -> None:
        kind, register, source, number, size = step
        registers = state.registers
        if kind == CHANGE:
            registers[register] = None
        elif kind == OFFSET:
            value = registers[source]
            place = _in_frame(value) if source in (_SP, _FP) else None
            if place is None:
                registers[register] = None if number else value
            elif register in (_SP, _FP):
                registers[register] = frozenset([Term(FRAME, place + number)])
            else:
                self._expose(value, number)
                registers[register] = None
        elif kind in (NUMBER, ADDRESS):
            registers[register] = frozenset([Term(kind, number)])
        elif kind == LOAD:
            place = _in_frame(registers[source]) if source in (_SP, _FP) else None
            if place is None:
                registers[register] = _loaded(registers[source], number)
            else:
                registers[register] = self._word(state, place + number, size)
        elif kind == EITHER:
            self._expose(registers[register], 0)
            registers[register] = either(registers[register], registers[source])
        elif source in (_SP, _FP):
            if kind != STORE:
                self._expose(registers[source], number)
            elif (place := _in_frame(registers[source])) is not None:
                _store(state, place + number, size, registers[register])

    def _word(self, state: State, place: int, size: int) -> Value:
        word = state.words.get(place)
        if word is None or word[0] < size or place + size > self.lowest_exposed:
            return None
        self.highest_trusted = max(self.highest_trusted, place + size - 1)
        return word[1]

    def _expose(self, value: Value, offset: int) -> None:
        if (place := _in_frame(value)) is not None:
            self.lowest_exposed = min(self.lowest_exposed, place + offset)

    def _at_entry(self, row: int) -> State:
        def parameter(index: int) -> Value:
            return frozenset([Term(PARAMETER, index, row)])

        state = State([None] * CONVENTION.register_count, {})
        state.registers[_SP] = frozenset([Term(FRAME, 0)])
        for index, register in enumerate(CONVENTION.arguments):
            state.registers[register] = parameter(index)
        for index in range(_STACK_PARAMETERS):
            place = CONVENTION.return_address_size + 8 * index
            state.words[place] = 8, parameter(len(CONVENTION.arguments) + index)
        return state


def _copy(state: State) -> State:
    return State(state.registers.copy(), state.words.copy())


def _store(state: State, place: int, size: int, value: Value) -> None:
    words = state.words
    for other in [other for other in words if other - size < place < other + words[other][0]]:
        del words[other]
    if value is not None and size >= 4:
        words[place] = size, value


def _in_frame(value: Value) -> int | None:
    for term in value or ():
        return term.number if term.kind == FRAME else None
    return None


def _loaded(base: Value, offset: int) -> Value:
    """Keeps two steps of a chain of pointers, which is enough to recognise a table of functions."""
    term = next(iter(base)) if base and len(base) == 1 else None
    if term and term.kind == LOAD and term.base and term.base.kind == LOAD:
        term = Term(LOAD, term.number)
    return frozenset([Term(LOAD, offset, base=term if term and term.kind in (LOAD, ADDRESS) else None)])


def either(one: Value, other: Value) -> Value:
    if one is None or other is None:
        return None
    if one == other:
        return one
    both = one | other
    return None if len(both) > MAX_CHOICES or any(term.kind == FRAME for term in both) else both
