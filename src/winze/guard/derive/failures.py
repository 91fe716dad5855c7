"""Follow constants along the paths on which a function makes no watched call.

A function that opens a file can nearly always return without doing so, but then it returns a failure, and
its caller does not go on to read. The flow graph does not know that, and would let the read come first.
This is worked out for the few functions of glibc that lie near an `openat`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from winze.binary.dataflow import Follower, State, Term, Value, Ways, either
from winze.binary.effects import ADDRESS, NUMBER, OFFSET, STORE, USE, Effect
from winze.binary.instructions import FlagUse, Flow
from winze.binary.x86_64.conditions import comparison, switch_registers
from winze.binary.x86_64.effects import CONVENTION
from winze.guard.derive import glibc
from winze.guard.derive.module import Module
from winze.guard.derive.reach import Reach, spot
from winze.guard.derive.sites import Sites
from winze.guard.derive.values import Values

_CALLS_FROM_OPEN = 3
_MAX_ROWS_FROM_COMPARE = 4
_SMALL = range(1 << 31)


class Context(NamedTuple):
    entry: int
    first_argument: int | None = None


class Silence(NamedTuple):
    """What a function can do from its entry before any watched call."""

    stops: set[int]  # the calls and system calls that it comes to
    exits: set[int]  # the jumps after which the flow graph has to be believed
    result: Value  # empty if it cannot return


def near_opens(reach: Reach, sites: Sites) -> set[int]:
    near = {
        reach.function_at(where) for where, some in sites.by_spot.items() if some and some[0].call == "openat"
    }
    for _ in range(_CALLS_FROM_OPEN):
        near |= {reach.function_at(caller) for each in near for caller in reach.callers.get(each, ())}
    modules = (reach.at(each) for each in near)
    own = (each for each in modules if glibc.is_libc(each[0]) or glibc.is_loader(each[0]))
    return {spot(module, row) for module, row in own if spot(module, row) not in reach.lazy_binders}


class Silences:
    def __init__(self, reach: Reach, values: Values, near: set[int], passes: Callable[[int], bool]) -> None:
        """`passes` tells whether a call or system call can go by with no watched call."""
        self.reach, self.values, self.passes = reach, values, passes
        self._near = near
        self._found: dict[Context, Silence | None] = {}

    def calls(self) -> list[int]:
        callers = (
            self.reach.at(caller) for entry in self._near for caller in self.reach.callers.get(entry, ())
        )
        return [
            spot(module, row)
            for module, row in callers
            if module.flow[row] in (Flow.CALL, Flow.INDIRECT_CALL)
        ]

    def context_of(self, call: int) -> Context | None:
        """A function with a switch, like sysconf, is followed apart for each constant that it is given."""
        targets = self.reach.targets(*self.reach.at(call))
        if len(targets) != 1 or targets[0] not in self._near:
            return None
        module, row = self.reach.at(targets[0])
        if module.dispatches[module.function_of[row]]:
            constants, parameters = self.values.argument(call, 0) or (set(), [])
            if len(constants) == 1 and not parameters and min(constants) in _SMALL:
                return Context(targets[0], min(constants))
        return Context(targets[0])

    def of(self, context: Context) -> Silence | None:
        """None while it is being worked out, which recursion meets."""
        if context not in self._found:
            self._found[context] = None
            follower = _SilentFollower(self, *self.reach.at(context.entry), context.first_argument)
            follower.solve()
            self._found[context] = follower.silence
        return self._found[context]


class _SilentFollower(Follower):
    def __init__(self, silences: Silences, module: Module, entry: int, first_argument: int | None) -> None:
        rows = np.concatenate([module.rows_of(each) for each in module.group(module.function_of[entry])])
        ways = Ways([entry], [], [], lambda row: silences.values.returns(module, row))
        super().__init__(module.map, rows, module.block_starts, ways)
        self._silences, self._module, self._first_argument = silences, module, first_argument
        resumes = (module.pads[row] or ways.returns(row) > 1 for row in self._calls_and_pads(rows))
        self.silence = Silence(set(), set(), None if any(resumes) else frozenset())

    def _calls_and_pads(self, rows: np.ndarray) -> list[int]:
        is_call = np.isin(self._module.code.flow[rows], (Flow.CALL, Flow.INDIRECT_CALL))
        return list(rows[is_call | self._module.pads[rows]].tolist())

    def _at_entry(self, row: int) -> State:
        state = super()._at_entry(row)
        if self._first_argument is not None:
            state.registers[CONVENTION.arguments[0]] = frozenset([Term(NUMBER, self._first_argument)])
        return state

    def _apply(self, step: Effect, state: State) -> None:
        before = _only(state.registers[step.source], NUMBER) if step.kind == OFFSET and step.number else None
        super()._apply(step, state)
        if before is not None and before in _SMALL and before + step.number in _SMALL:
            state.registers[step.register] = frozenset([Term(NUMBER, before + step.number)])

    def _transfer(self, row: int, flow: int, target: int, state: State) -> bool:
        where, silences = spot(self._module, row), self._silences
        if flow in (Flow.CALL, Flow.INDIRECT_CALL, Flow.SYSTEM_CALL):
            self.silence.stops.add(where)
            if not silences.passes(where) or not super()._transfer(row, flow, target, state):
                return False
            context = silences.context_of(where) if flow != Flow.SYSTEM_CALL else None
            callee = context and silences.of(context)
            state.registers[CONVENTION.result] = result = _numbers(callee.result) if callee else None
            return result != frozenset()
        if flow == Flow.INDIRECT_JUMP:
            target = self._case(row, state)
        taken = self._is_taken(row, state) if flow == Flow.BRANCH else True
        if flow == Flow.RETURN:
            self._note_result(state.registers[CONVENTION.result])
        if flow in (Flow.BRANCH, Flow.JUMP, Flow.INDIRECT_JUMP) and taken is not False:
            if target in self._starts and target in self._code:
                self._arrive(target, state)
            else:
                self.silence.exits.add(where)
                self._note_result(None)
        elif flow == Flow.RETURN and row in self._module.far_jumps:
            self.silence.exits.add(where)
        return taken is not True or flow == Flow.UNSUPPORTED

    def _note_result(self, value: Value) -> None:
        self.silence = self.silence._replace(result=either(self.silence.result, value))

    def _is_taken(self, branch: int, state: State) -> bool | None:
        found, changed = self._module.map, set[int]()
        for row in range(branch - 1, branch - 1 - _MAX_ROWS_FROM_COMPARE, -1):
            if (
                found.jumped_to[row + 1]
                or row not in self._code
                or self._code[row][0] not in (Flow.NEXT, Flow.BRANCH)
            ):
                return None
            if found.instructions.flags[row] & FlagUse.WRITES:
                break
            steps = self._code[row][2]
            if any(step.kind == STORE for step in steps):
                return None
            changed.update(step.register for step in steps if step.kind != USE)
        else:
            return None
        setter, jump = found.bytes_of(np.array([row, branch]))
        test = comparison(setter)
        if test is None or any(step.source in changed for step in (*test.left, *test.right)):
            return None
        lefts, rights = (self._side(side, state) for side in (test.left, test.right))
        ways = {test.takes(jump, left.number, right.number) for left in lefts or () for right in rights or ()}
        return ways.pop() if len(ways) == 1 else None

    def _side(self, steps: list[Effect], state: State) -> Value:
        for step in steps or [Effect(NUMBER, CONVENTION.scratch)]:
            self._apply(step, state)
        return _numbers(state.registers[CONVENTION.scratch])

    def _case(self, jump: int, state: State) -> int:
        """Where a switch on a known number leads, or -1."""
        module = self._module
        if module.map.jumped_to[jump - 1 : jump + 1].any() or jump - 2 not in self._code:
            return -1
        registers = switch_registers(b"".join(module.map.bytes_of(np.arange(jump - 2, jump + 1))))
        table = registers and _only(state.registers[registers[0]], ADDRESS)
        index = registers and _only(state.registers[registers[1]], NUMBER)
        if table is None or index is None:
            return -1
        return module.row_at(
            table + int.from_bytes(module.read(table + 4 * index)[:4], "little", signed=True)
        )


def _numbers(value: Value) -> Value:
    return value if value is not None and all(term.kind == NUMBER for term in value) else None


def _only(value: Value, kind: int) -> int | None:
    terms = list(value or ())
    return terms[0].number if len(terms) == 1 and terms[0].kind == kind else None
