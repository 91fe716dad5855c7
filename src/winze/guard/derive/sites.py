"""The system calls in the code that is reached, with their numbers and constant arguments."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from winze.binary.dataflow import MAX_CHOICES
from winze.binary.instructions import Flow
from winze.binary.x86_64.system import OTHER_ABI_BIT
from winze.guard import calls
from winze.guard.derive import glibc
from winze.guard.derive.module import Module
from winze.guard.derive.reach import ANY_POINTER, Reach, spot
from winze.guard.derive.values import Parameter, Values
from winze.guard.model import Site, Unresolved, place

_MAX_CALLER_DEPTH = 3


def place_after(reach: Reach, where: int) -> int:
    module, row = reach.at(where)
    return place(module.index, int(module.code.end[row]))


def system_calls(module: Module) -> list[int]:
    return [spot(module, row) for row in np.flatnonzero(module.code.flows(Flow.SYSTEM_CALL)).tolist()]


class Sites:
    def __init__(self, reach: Reach, values: Values, by_caller: bool) -> None:
        """With `by_caller`, also list the constants that each caller passes, for the stack model."""
        self._reach, self._values, self._by_caller = reach, values, by_caller
        self._machine = reach.modules[0].link.machine
        self.unresolved: list[Unresolved] = []
        self.by_spot: dict[int, list[Site]] = {}
        self.parameters: list[list[tuple[int, list[int], list[int]]]] = []
        self._numbered: dict[Parameter, int | None] = {}

        repeating = []
        for where in (each for module in reach.modules for each in system_calls(module)):
            if reach.function_at(where) not in reach.reached:
                continue
            known = values.known(where)
            if known and glibc.repeats_identity_call(reach.at(where)[0], known):
                repeating.append(where)
            else:
                self.by_spot[where] = list(self._sites(where))
        # Each function that changes identity also makes the call itself, when it is the only thread.
        changes = {site.number for site in self.all() if site.call in glibc.IDENTITY_CALLS}
        for where in repeating:
            self.by_spot[where] = [self._bare(where, number) for number in sorted(changes)]
        restart = next(number for number, name in calls.names(self._machine).items() if name == calls.RESTART)
        for where, sites in self.by_spot.items():
            made = {site.call for site in sites}
            if made & calls.RESUMED_BY_RESTART and calls.RESTART not in made:
                sites.append(self._bare(where, restart))

    def all(self) -> list[Site]:
        return sorted((site for sites in self.by_spot.values() for site in sites), key=lambda site: site[:2])

    @cached_property
    def wrappers(self) -> dict[int, tuple[int, int]]:
        """Functions that do nothing but make the call which a parameter names: that site and parameter."""
        found = {}
        for where in self.by_spot:
            constants, parameters = self._values.argument(where, 0) or (set(), [])
            if len(parameters) == 1 and not constants and _is_only_action(*self._reach.at(where)):
                found[parameters[0].entry] = where, parameters[0].position
        return found

    def regardless_of_callers(self, where: int) -> list[Site]:
        """For code outside the reach: the calls whose number the function itself gives."""
        numbers, _ = self._values.argument(where, 0) or (set(), [])
        return [self._bare(where, number) for number in sorted(numbers) if number < calls.NUMBER_LIMIT]

    def _sites(self, where: int) -> Iterator[Site]:
        values = self._values
        numbers = values.constants(where, 0, calls.NUMBER_LIMIT, is_number=True)
        if numbers is None:
            what = "a system call whose number is computed: it may make any call"
            self.unresolved.append(Unresolved(place_after(self._reach, where), what))
            yield from (self._bare(where, number) for number in calls.names(self._machine))
            return
        for number in sorted(numbers):
            if number < OTHER_ABI_BIT:
                site, callers = self._bare(where, number), self._callers_asking(where, number)
                positions = range(
                    1, 0 if self._reach.at(where)[0].is_go else len(calls.signature(site.call)) + 1
                )
                choices = [values.constants(where, at, MAX_CHOICES, callers) for at in positions]
                yield site._replace(
                    constants=[sorted(each) if each else None for each in choices],
                    passed=[self._passed(where, at) for at in positions if self._by_caller],
                    path=self._path(where, callers),
                )

    def _callers_asking(self, where: int, number: int) -> list[int] | None:
        """For a function like syscall(): the calls that ask it for this number."""
        constants, parameters = self._values.argument(where, 0) or (set(), [])
        if constants or len(parameters) != 1 or self._values.has_unknown_callers(parameters[0].entry):
            return None
        entry, position = parameters[0]
        return [
            caller
            for caller in self._values.callers(entry)
            if number in (self._values.constants(caller, position, calls.NUMBER_LIMIT, is_number=True) or ())
        ]

    def _bare(self, where: int, number: int) -> Site:
        name = calls.name_of(number, self._machine)
        return Site(place_after(self._reach, where), name, number, [], [], self._path(where, None))

    def _path(self, where: int, callers: list[int] | None) -> list[int]:
        reach = self._reach
        path = [reach.function_at(each) for each in (where, *(callers or ())[:1])]
        while (origin := reach.reached.get(path[-1], ANY_POINTER)) != ANY_POINTER:
            path.append(origin)
        return [place(module.index, module.address[row]) for module, row in map(reach.at, reversed(path))]

    def _passed(self, where: int, position: int) -> int | None:
        constants, parameters = self._values.argument(where, position) or (set(), [])
        return (
            self._number(parameters[0], _MAX_CALLER_DEPTH) if len(parameters) == 1 and not constants else None
        )

    def _number(self, parameter: Parameter, depth: int) -> int | None:
        """List what each call passes for a parameter. None if nothing is known of any."""
        if parameter in self._numbered or not depth:
            return self._numbered.get(parameter)
        self._numbered[parameter] = None
        rows = []
        for caller in self._reach.callers.get(parameter.entry, ()):
            module, row = self._reach.at(caller)
            is_call = module.flow[row] in (Flow.CALL, Flow.INDIRECT_CALL)
            plain = is_call and self._reach.targets(module, row) == [parameter.entry]
            if plain and (passed := self._values.argument(caller, parameter.position)):
                outer = [self._number(each, depth - 1) for each in passed[1]]
                if None not in outer:
                    known = [each for each in outer if each is not None]
                    rows.append((place_after(self._reach, caller), sorted(passed[0]), known))
        if rows:
            self._numbered[parameter] = len(self.parameters)
            self.parameters.append(rows)
        return self._numbered[parameter]


def _is_only_action(module: Module, site: int) -> bool:
    """Whether a function runs straight to this site, and from there forward to a return."""
    rows = module.rows_of(module.function_of[site])
    flows, targets = module.code.flow[rows], module.code.target_row[rows]
    jumps = np.isin(flows, (Flow.BRANCH, Flow.JUMP)) & (targets > site) & (targets <= rows[-1])
    harmless = (flows <= Flow.PADDING) | (rows == site) | ((rows > site) & (jumps | (flows == Flow.RETURN)))
    return bool(harmless.all())
