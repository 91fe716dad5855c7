"""Where a value comes from: back through registers, variables, calls and callers.

It follows what has run. Code that has not run but would give the value too is listed with the way to it.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, Flag, auto
from typing import NamedTuple

import numpy as np

from winze.binary.instructions import Flow, Mask
from winze.binary.steps import FIXED, THREAD, Address, Memory, Number, Operand, Operation
from winze.binary.x86_64.steps import ARGUMENTS, RESULT
from winze.walls import libc
from winze.walls.code import Module, Program
from winze.walls.definitions import ENTRY, RAN, Definitions
from winze.walls.sources import is_plain_variable, members_read, members_written

_MAX_STEPS, _MAX_DEPTH, _MAX_CALLS = 300, 40, 3
_REACH = 5  # in hops through memory, callers and callees
_MAX_STORES, _MAX_CALLERS, _MAX_OBJECT = 200, 24, 1024
_STORE_REACH, _ALIKE = 3, 3
_FEW_STORES = 4


class Source(Enum):
    CONSTANT = auto()
    ADDRESS = auto()
    STACK = auto()  # an address in a frame
    CALL = auto()  # what a function without probes returned
    CONDITION = auto()
    SETTING = auto()  # the command line or the environment
    SIZE = auto()  # of a harness's input
    UNSET = auto()  # a variable that nothing has written
    ITSELF = auto()  # its own earlier value
    UNKNOWN = auto()


class Route(Flag):
    """What happened to a value on its way."""

    COPIED = 0
    ADDED = auto()
    MASKED = auto()
    ORED = auto()
    XORED = auto()
    COMPUTED = auto()
    TESTED = auto()  # it only decided the value
    RETURNED = auto()
    PASSED = auto()
    STORED = auto()  # outside the frame
    GUESSED = auto()  # by one of many stores at the same offset, which may belong to another structure
    CHANGED = ADDED | MASKED | ORED | XORED | COMPUTED


_ROUTES = {
    Operation.COPY: Route.COPIED,
    Operation.CHOOSE: Route.COPIED,
    Operation.COMPARE: Route.COPIED,
    Operation.ADD: Route.ADDED,
    Operation.AND: Route.MASKED,
    Operation.OR: Route.ORED,
    Operation.XOR: Route.XORED,
}


class Place(NamedTuple):
    module: Module
    row: int


class Origin(NamedTuple):
    source: Source
    place: Place
    value: int = 0
    name: str = ""
    via: int = RAN
    route: Route = Route.COPIED
    setter: Place | None = None  # the store or call that hands the value on

    @property
    def has_run(self) -> bool:
        return self.via == RAN


class _Scope(NamedTuple):
    reach: int
    calls: tuple[Place, ...] = ()  # those that led into this function
    path: tuple[Place, ...] = ()
    for_pointer: bool = False  # all that matters is whether it points to a variable or to the command line

    def by_way_of(self, via: int) -> "_Scope":
        """Beyond code that has not run, only what the same function sets says anything."""
        return self if via == RAN else self._replace(reach=min(self.reach, 0))

    def hop(self, has_run: bool = True) -> "_Scope":
        return _Scope(self.reach - 1 if has_run else min(self.reach - 1, 0), (), self.path, self.for_pointer)


def _onward(
    origins: Iterable[Origin], route: Route, via: int = RAN, setter: Place | None = None
) -> Iterable[Origin]:
    if not route and via == RAN and setter is None:
        return origins
    return [
        Origin(*each[:4], each.via if via == RAN else via, each.route | route, each.setter or setter)
        for each in origins
    ]


def _variable_behind(pointer: Origin, module: Module) -> int | None:
    """Position-independent code reaches a global through its address, or through a slot that holds that."""
    if pointer.place.module is not module or pointer.route & (Route.CHANGED | Route.PASSED):
        return None
    if pointer.source == Source.ADDRESS and Route.STORED not in pointer.route:
        return pointer.value
    exports = module.linkage.exports.get(pointer.name) if pointer.source == Source.UNSET else None
    return exports[0].address if exports and pointer.value in module.linkage.slots else None


class Slicer:
    def __init__(self, program: Program, ran: Mask) -> None:
        self._program, self._ran = program, ran
        self._definitions: dict[Module, Definitions] = {}
        self._known: dict[object, list[Origin]] = {}
        self._steps = 0

    def definitions(self, module: Module) -> Definitions:
        if module not in self._definitions:
            self._definitions[module] = Definitions(module, self._ran)
        return self._definitions[module]

    def origins(self, at: Place, operand: Operand, reach: int = _REACH) -> list[Origin]:
        """Of an operand as it is before the instruction."""
        self._steps = 0
        return _thinned(self._value(at, operand, _Scope(reach)))

    def texts_passed(self, call: Place, first: int = 0) -> list[str]:
        """The constant strings among two of a call's arguments."""
        origins = (origin for each in ARGUMENTS[first:][:2] for origin in self.origins(call, each, reach=0))
        addresses = (each for each in origins if each.source in (Source.ADDRESS, Source.CONSTANT))
        return [text for each in addresses if (text := each.place.module.text_at(each.value))]

    def _via(self, place: Place) -> int:
        node = place.module.node_of(place.row)
        return RAN if self._ran[node] else node

    def _value(self, at: Place, operand: Operand, scope: _Scope) -> Iterable[Origin]:
        definitions = self.definitions(at.module)
        match operand:
            case Number(value):
                return [Origin(Source.CONSTANT, at, value)]
            case Address(Memory(base, offset)):
                if base == FIXED:
                    return [Origin(Source.ADDRESS, at, offset)]
                if definitions.is_frame(at.row, base):
                    return [Origin(Source.STACK, at, offset, name=str(base))]
                return _onward(self._value(at, base, scope), Route.ADDED if offset else Route.COPIED)
            case Memory():
                return list(self._load(at, operand, scope))
        if definitions.is_frame(at.row, operand):
            return [Origin(Source.STACK, at, name=str(operand))]
        found: list[Origin] = []
        for row, via in definitions.of(at.row, operand):
            inner = scope.by_way_of(via)
            origins = (
                self._parameter(at, operand, inner) if row == ENTRY else self._result(at.module, row, inner)
            )
            found += _onward(origins, Route.COPIED, via)
        return found

    def _result(self, module: Module, row: int, scope: _Scope) -> Iterable[Origin]:
        """What an instruction writes."""
        at = Place(module, max(row, 0))
        self._steps += 1
        if at in scope.path:
            return [Origin(Source.ITSELF, at)]
        if row < 0 or self._steps > _MAX_STEPS or len(scope.path) > _MAX_DEPTH:
            return [Origin(Source.UNKNOWN, at)]
        scope = _Scope(scope.reach, scope.calls, (*scope.path, at), scope.for_pointer)
        if module.code.flow[row] > Flow.SYSTEM_CALL:
            return list(self._returned(at, scope))
        step = module.step(row)
        found = {origin: None for operand in step.reads for origin in self._value(at, operand, scope)}
        if step.operation in (Operation.CONDITION, Operation.CHOOSE):
            found |= dict.fromkeys(_onward(self._tested(at, scope), Route.TESTED))
        return _onward(
            found or [Origin(Source.UNKNOWN, at)],
            _ROUTES.get(step.operation, Route.COMPUTED) if step.reads else Route.COPIED,
        )

    def _tested(self, at: Place, scope: _Scope) -> Iterator[Origin]:
        """A condition, and the calls and settings that it looks at."""
        yield Origin(Source.CONDITION, at)
        if (row := at.module.setter_of.get(at.row)) is not None:
            for operand in dict.fromkeys(at.module.step(row).reads):
                origins = self._value(
                    Place(at.module, row), operand, scope._replace(reach=min(scope.reach, 2))
                )
                yield from (
                    each
                    for each in origins
                    if each.has_run and each.source in (Source.CALL, Source.SETTING, Source.CONDITION)
                )

    def _returned(self, call: Place, scope: _Scope) -> Iterator[Origin]:
        name = call.module.callee_name(call.row)
        callee = None if libc.is_known(name) else self._program.callee(*call)
        if callee is None:
            if not name and call.module.code.flow[call.row] in (Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP):
                pointers = self._value(call, call.module.step(call.row).reads[0], _Scope(0, (), scope.path))
                name = next((each.name for each in pointers if each.source == Source.UNSET), "")
            yield Origin(Source.CALL, call, name=name)
            if name in libc.READS_TEXT:
                arguments = (self._value(call, each, scope) for each in ARGUMENTS[: libc.READS_TEXT[name]])
                yield from (
                    each for origins in arguments for each in origins if each.source == Source.SETTING
                )
            elif name in libc.SETTINGS:
                yield Origin(Source.SETTING, call, name=name)
        elif scope.reach <= 0 or len(scope.calls) == _MAX_CALLS or scope.for_pointer:
            yield Origin(Source.UNKNOWN, call)
        else:
            module = callee[0]
            for row in module.exits(callee[1]):
                exit_, via = Place(module, row), self._via(Place(module, row))
                inner = scope.hop(via == RAN)._replace(calls=(*scope.calls, call))
                is_return = module.code.flow[row] == Flow.RETURN
                origins = self._value(exit_, RESULT, inner) if is_return else self._result(module, row, inner)
                yield from _onward(origins, Route.RETURNED, via)

    def _parameter(self, at: Place, register: int, scope: _Scope) -> Iterator[Origin]:
        module = at.module
        entry = int(module.map.function_starts[module.function_of(at.row)])
        if register not in ARGUMENTS:
            yield Origin(Source.UNKNOWN, at)
        elif scope.calls:
            yield from self._value(scope.calls[-1], register, scope._replace(calls=scope.calls[:-1]))
        elif module.takes_command_line(entry):
            yield Origin(Source.SETTING, Place(module, entry))
        elif module.is_harness(entry):
            yield Origin(Source.SIZE if register == ARGUMENTS[1] else Source.UNKNOWN, Place(module, entry))
        else:
            key = (module, entry, register, scope.reach, scope.for_pointer)
            yield from self._once(
                key, at, lambda: self._passed(Place(module, entry), register, scope._replace(path=()))
            )

    def _passed(self, entry: Place, register: int, scope: _Scope) -> Iterator[Origin]:
        callers = [Place(*each) for each in self._program.callers(*entry)] if scope.reach > 0 else []
        vias = sorted(((self._via(each), each) for each in callers), key=lambda each: each[0])
        if not 0 < sum(via == RAN for via, _ in vias) <= _MAX_CALLERS:
            yield Origin(Source.UNKNOWN, entry)
        for via, caller in vias[:_MAX_CALLERS]:
            if via == RAN or not scope.for_pointer:
                yield from _onward(
                    self._value(caller, register, scope.hop(via == RAN)), Route.PASSED, via, caller
                )

    def _once(self, key: object, at: Place, find: Callable[[], Iterable[Origin]]) -> list[Origin]:
        """Many walls ask about one variable or parameter, so each is followed once, on its own budget."""
        if key not in self._known:
            self._known[key] = [Origin(Source.ITSELF, at)]
            steps, self._steps = self._steps, _MAX_STEPS // 2
            self._known[key], self._steps = _thinned(find()), steps
        return self._known[key]

    def _load(self, at: Place, memory: Memory, scope: _Scope) -> Iterator[Origin]:
        module, definitions = at.module, self.definitions(at.module)
        is_local = definitions.is_frame(at.row, memory.base)
        if memory.base == THREAD or (memory.indexed and (is_local or memory.base == FIXED)):
            yield Origin(Source.UNKNOWN, at)
        elif is_local:
            yield from self._local(at, memory, scope)
        elif not memory.indexed and all(
            row >= 0 for row, via in definitions.of(at.row, memory) if via == RAN
        ):
            for row, via in definitions.of(at.row, memory):
                if row >= 0:
                    yield from _onward(self._result(module, row, scope.by_way_of(via)), Route.COPIED, via)
        elif memory.base == FIXED:
            yield from self._global(at, memory, scope)
        else:
            yield from self._pointed_at(at, memory, scope)

    def _local(self, at: Place, memory: Memory, scope: _Scope) -> Iterator[Origin]:
        module = at.module
        for row, via in self.definitions(module).of(at.row, memory):
            setter = Place(module, row) if row >= 0 else None
            yield from _onward(self._result(module, row, scope.by_way_of(via)), Route.COPIED, via, setter)
        rows, addresses = module.function_rows(at.row), module.writes.addresses
        own = addresses[slice(*addresses["row"].searchsorted([rows.start, rows.stop]))]
        below = memory.offset - own["offset"][own["base"] == memory.base]
        if 0 in below:
            yield Origin(Source.UNKNOWN, at)  # whoever gets its address may write it
        yield from self._as_member(at, memory, below, scope)

    def _global(self, at: Place, memory: Memory, scope: _Scope) -> Iterator[Origin]:
        module = at.module
        name = module.map.names.get(memory.offset, [""])[0]
        if name in libc.SETTINGS:
            yield Origin(Source.SETTING, at, name=name)
            return
        yield Origin(Source.UNSET, at, memory.offset, name, route=Route.STORED)
        if memory.offset in module.linkage.slots:
            return
        yield from self._stored(at, memory, scope)
        yield from self._as_member(at, memory, memory.offset - module.fixed_addresses, scope)

    def _as_member(self, at: Place, memory: Memory, distances: np.ndarray, scope: _Scope) -> Iterable[Origin]:
        """A variable may be part of a structure whose address goes to other functions."""
        offset = int(distances[distances >= 0].min(initial=_MAX_OBJECT))
        if offset == _MAX_OBJECT or is_plain_variable(at.module.lines(at.row)):
            return []
        found = self._stored(at, Memory(0, offset, memory.size), scope)
        return [each for each in found if Route.GUESSED not in each.route and each.source != Source.UNKNOWN]

    def _pointed_at(self, at: Place, memory: Memory, scope: _Scope) -> Iterator[Origin]:
        pointers = [
            each
            for each in self._value(
                at, memory.base, scope._replace(reach=min(scope.reach, 2), for_pointer=True)
            )
            if each.has_run and Route.GUESSED not in each.route
        ]
        if settings := [each for each in pointers if each.source == Source.SETTING]:
            yield from settings
            return
        if any(each.name == libc.ERRNO for each in pointers):
            yield Origin(Source.CALL, at, name=libc.ERRNO)
            return
        if (
            len(pointers) == 1
            and not memory.indexed
            and (address := _variable_behind(pointers[0], at.module)) is not None
        ):
            yield from self._global(at, Memory(FIXED, address + memory.offset, memory.size), scope)
            return
        if memory.indexed or scope.reach <= 0 or scope.for_pointer:
            yield Origin(Source.UNKNOWN, at)
            return
        for each in pointers:
            if each.source in (Source.STACK, Source.ADDRESS) and not each.route & Route.CHANGED:
                base = FIXED if each.source == Source.ADDRESS else int(each.name)
                member, inner = Memory(base, each.value + memory.offset, memory.size), scope.hop()
                if base == FIXED and each.place.module is at.module:
                    yield from self._stored(at, member, inner)
                elif base != FIXED:
                    caller = each.setter or each.place
                    if caller.module.function_rows(caller.row) != each.place.module.function_rows(
                        each.place.row
                    ):
                        caller = each.place
                    for row, via in self.definitions(caller.module).of(caller.row, member):
                        if row >= 0:
                            origins = self._result(caller.module, row, inner)
                            yield from _onward(origins, Route.STORED, via, Place(caller.module, row))
        yield Origin(Source.UNSET, at, route=Route.STORED)
        yield from self._stored(at, memory._replace(base=0), scope)

    def _stored(self, load: Place, memory: Memory, scope: _Scope) -> list[Origin]:
        """What any code writes to a global, or at this offset from any pointer."""
        if scope.reach <= 0:
            return [Origin(Source.UNKNOWN, load)]
        members = frozenset[str]() if memory.base == FIXED else members_read(load.module.lines(load.row))
        reach = min(scope.reach - 1, _STORE_REACH)
        key = (load.module, memory, members, reach)
        return self._once(key, load, lambda: self._written(load, memory, members, reach))

    def _written(self, load: Place, memory: Memory, members: frozenset[str], reach: int) -> Iterator[Origin]:
        stores = list(itertools.islice(self._stores(load.module, memory), _MAX_STORES + 1))
        if len(stores) > _MAX_STORES:
            yield Origin(Source.UNKNOWN, load, route=Route.GUESSED)
            return
        are_few = memory.base == FIXED or len(stores) <= _FEW_STORES
        for store in stores:
            written = members_written(store.module.lines(store.row)) if members else members
            if written and written.isdisjoint(members):
                continue
            via, is_sure = self._via(store), bool(written) or are_few
            self._steps = _MAX_STEPS * 3 // 4
            origins = self._result(*store, _Scope(reach if via == RAN and is_sure else 0))
            # The store that is worth naming is the first that the value goes through.
            named = [each if Route.STORED in each.route else each._replace(setter=None) for each in origins]
            yield from _onward(named, Route.STORED if is_sure else Route.STORED | Route.GUESSED, via, store)

    def _stores(self, home: Module, memory: Memory) -> Iterator[Place]:
        for module in [home] if memory.base == FIXED else self._program.modules:
            stores = module.stores_near(memory.offset)
            covers = stores["offset"] + stores["size"] > memory.offset
            if memory.base == FIXED:
                fits = covers & (stores["base"] == FIXED)
            else:
                exact = (stores["offset"] == memory.offset) & (stores["size"] == memory.size)
                fits = exact | covers & (memory.size < 4) & (stores["size"] == 4)
                fits &= (stores["base"] >= 0) & ~self.definitions(module).in_frame(stores)
            yield from (Place(module, row) for row in stores["row"][fits].tolist() if module.is_probed(row))


def _thinned(origins: Iterable[Origin]) -> list[Origin]:
    """Of those that tell the same, a few are enough."""
    alike: defaultdict[object, dict[Origin, None]] = defaultdict(dict)
    for each in origins:
        if len(group := alike[each.source, each.value, each.name, each.route, each.has_run]) < _ALIKE:
            group[each] = None
    return [origin for group in alike.values() for origin in group]
