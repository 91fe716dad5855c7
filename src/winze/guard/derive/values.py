"""The constants that can reach an argument, followed up through the callers."""

from functools import cache
from typing import NamedTuple

import numpy as np

from winze.binary import dataflow
from winze.binary.dataflow import PARAMETER, Known, Value, Ways
from winze.binary.effects import ADDRESS, LOAD, NUMBER
from winze.binary.instructions import Flow
from winze.guard.derive.module import Module
from winze.guard.derive.reach import ANY_POINTER, Reach, spot
from winze.guard.model import ADDRESS_MASK, place

_RETURNS_TWICE = ("setjmp", "getcontext", "swapcontext", "vfork")
_NOTHING_KNOWN = Known([None] * 8, None)


class Parameter(NamedTuple):
    entry: int
    position: int


class Values:
    """Functions are studied only when asked about, which most never are."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._known: dict[int, Known] = {}
        self._studied: set[int] = set()
        self._can_return: dict[int, bool] = {}
        self._saves_context = cache(self._saves_context_at)

    def known(self, where: int) -> Known | None:
        """None for code that nothing leads to."""
        module, row = self._reach.at(where)
        group = module.group(module.function_of[row])
        if spot(module, group[0]) not in self._studied:
            self._studied.add(spot(module, group[0]))
            self._study(module, group)
        return self._known.get(where)

    def argument(self, where: int, position: int) -> tuple[set[int], list[Parameter]] | None:
        """The constants and the caller's parameters that an argument can be. None stands for anything."""
        module, _ = self._reach.at(where)
        value: Value = (self.known(where) or _NOTHING_KNOWN).arguments[position]
        if value is None:
            return None
        constants, parameters = set(), []
        for kind, number, origin, _ in sorted(value, key=lambda term: term[:3]):
            if kind == PARAMETER:
                parameters.append(Parameter(spot(module, origin), number))
            elif kind == NUMBER:
                constants.add(number)
            elif kind == ADDRESS and 0 <= number <= ADDRESS_MASK:
                constants.add(place(module.index, number))
            else:
                return None
        return constants, parameters

    def constants(
        self, where: int, position: int, limit: int, callers: list[int] | None = None, is_number: bool = False
    ) -> set[int] | None:
        """All that an argument can be. `callers` narrows the calls into its own function.

        With `is_number` it names a system call. A library that keeps a table of functions which take such a
        number is trusted to call them only itself, as libcap does.
        """
        found: set[int] = set()
        pending, seen = [(where, position)], set()
        while pending:
            asked = pending.pop()
            if (answer := self.argument(*asked)) is None:
                return None
            found |= answer[0]
            for parameter in answer[1]:
                if parameter not in seen:
                    seen.add(parameter)
                    if asked[0] == where and callers is not None:
                        pending += [(caller, parameter.position) for caller in callers]
                    elif self.has_unknown_callers(parameter.entry):
                        inner = self._calls_through_pointers(parameter.entry) if is_number else None
                        if inner is None:
                            return None
                        pending += [
                            (each, parameter.position) for each in inner + self.callers(parameter.entry)
                        ]
                    else:
                        pending += [(caller, parameter.position) for caller in self.callers(parameter.entry)]
            if len(found) > limit:
                return None
        return found

    def has_unknown_callers(self, entry: int) -> bool:
        reach = self._reach
        return entry in reach.taken or entry in (reach.entry, reach.main) or entry in reach.lazy_binders

    def _calls_through_pointers(self, entry: int) -> list[int] | None:
        """Those in the library of a function that no other module can name."""
        module, row = self._reach.at(entry)
        exports = (each.address for some in module.link.exports.values() for each in some)
        if not module.index or module.address[row] in exports:
            return None
        indirect = np.flatnonzero(module.code.flows(Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP)).tolist()
        return [
            spot(module, row)
            for row in indirect
            if self._reach.function_at(spot(module, row)) in self._reach.reached
            and self.targets(module, row) == [ANY_POINTER]
            and not (module.flow[row] == Flow.INDIRECT_JUMP and module.is_switch(row))
        ]

    def targets(self, module: Module, row: int) -> list[int]:
        """Where a call or jump leads, also if that is by way of a register."""
        targets = self._reach.targets(module, row)
        if targets != [ANY_POINTER] or module.code.reference[row]:
            return targets
        found = []
        for term in (self.known(spot(module, row)) or _NOTHING_KNOWN).target or [None]:
            base = term.base if term and term.kind == LOAD and not term.number else None
            if base and base.kind == ADDRESS and base.number in module.link.slots:
                found += self._reach.bound(module, module.link.slots[base.number])
            elif term and term.kind == ADDRESS and term.number in module.entries:
                found += self._reach.through_stub(module, module.entries[term.number])
            else:
                return targets
        return found

    def callers(self, entry: int) -> list[int]:
        """Jumps within its own group are followed there, and so are not callers."""
        module, row = self._reach.at(entry)
        group = module.group(module.function_of[row])

        def is_inner_jump(caller: int) -> bool:
            other, source = self._reach.at(caller)
            inside = other is module and module.function_of[source] in group
            return inside and module.flow[source] != Flow.CALL and self.known(caller) is None

        return [caller for caller in self._reach.callers.get(entry, ()) if not is_inner_jump(caller)]

    def returns(self, module: Module, call: int) -> int:
        """How often a call may return: 0, 1 or 2."""
        targets = self._reach.targets(module, call)
        if any(map(self._saves_context, targets)):
            return 2
        return int(not targets or any(map(self._may_return, targets)))

    def _saves_context_at(self, entry: int) -> bool:
        if entry == ANY_POINTER:
            return False
        module, row = self._reach.at(entry)
        names = module.map.names.get(module.address[row], ())
        return any(name.endswith(_RETURNS_TWICE) for name in names) or module.reads_return_address(row)

    def _may_return(self, entry: int) -> bool:
        if entry == ANY_POINTER:
            return True
        pending = [self._reach.function_at(entry)]
        if pending[0] not in self._can_return:
            self._can_return[pending[0]] = False
            for start in pending:
                module, first = self._reach.at(start)
                function = module.function_of[first]
                onward = [
                    target
                    for row, direct in module.transfers[function]
                    if module.flow[row] != Flow.CALL
                    for target in self._reach.through_stub(module, direct)
                ]
                if module.ends_openly[function] or ANY_POINTER in onward:
                    self._can_return[pending[0]] = True
                    break
                pending += {*map(self._reach.function_at, onward)}.difference(pending)
        return self._can_return[pending[0]]

    def _study(self, module: Module, group: list[int]) -> None:
        rows = np.concatenate([module.rows_of(function) for function in group])
        ways = Ways(
            rows[module.ways_in[rows]].tolist() or [int(rows[0])],
            rows[module.pads[rows]].tolist(),
            rows[module.labels[rows]].tolist(),
            cache(lambda row: self.returns(module, row)),
        )
        for row, known in dataflow.follow(module.map, rows, module.block_starts, ways).items():
            self._known[spot(module, row)] = known
