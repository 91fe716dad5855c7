"""What a gate asks for, as far as its code tells: the compare, and where its operands come from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from winze.binary.instructions import Flow
from winze.binary.steps import Address, Number, Operation, Relation
from winze.binary.template import Compare
from winze.walls.code import Module, Program
from winze.walls.frontier import Gate
from winze.walls.origins import Origin, Place, Route, Slicer, Source
from winze.walls.sources import tests_bits
from winze.walls.words import compared_text

EQUAL = Relation("==")
_LOOP_BLOCKS = 4


class Test(NamedTuple):
    """A compare with a probe, and what would turn it."""

    place: Place
    site: int
    kind: Compare
    width: int
    relation: Relation
    bias: int = 0  # what the compiler subtracted from the left operand, to check two bounds at once
    case: int | None = None  # of a switch: the index that is wanted
    text: bytes = b""  # what an inlined memcmp compares with
    is_flag: bool = False  # it tests a sign, but the source asks for one bit

    @property
    def is_bound(self) -> bool:
        return self.relation.is_ordered and self.kind not in (Compare.MASK, Compare.BIT) and not self.is_flag


@dataclass
class Condition:
    gate: Gate
    test: Test | None = None
    sides: list[list[Origin]] = field(default_factory=list)
    inner: list[Test] = field(default_factory=list)  # the compares whose results it tests
    nearby: list[Test] = field(default_factory=list)  # those that end its loop early, or pick a result

    @property
    def tests(self) -> list[Test]:
        return [*filter(None, [self.test]), *self.inner, *self.nearby]

    @property
    def origins(self) -> list[Origin]:
        return [origin for side in self.sides for origin in side]


class Conditions:
    def __init__(self, program: Program, slicer: Slicer) -> None:
        self._program, self._slicer = program, slicer
        self._known: dict[Gate, Condition] = {}

    def of(self, gate: Gate) -> Condition:
        if gate not in self._known:
            self._known[gate] = self._read(gate)
        return self._known[gate]

    def _read(self, gate: Gate) -> Condition:
        module = gate.module
        branch = self.guard_of(module, gate.row) if gate.is_case else gate.row
        if (setter := module.setter_of.get(branch)) is None:
            return Condition(gate)
        at, step = Place(module, setter), module.step(setter)
        sides = [self._slicer.origins(at, each) for each in dict.fromkeys(step.reads)]
        condition = Condition(gate, self.test_for(module, gate.row, gate.target), sides)
        direct = [each for each in condition.origins if each.has_run and Route.STORED not in each.route]
        carried = [each for each in direct if each.source == Source.ITSELF]
        for origin in direct:
            if carried and Route.MASKED not in origin.route and Route.TESTED in origin.route:
                continue  # a variable that has been through a loop is state, whatever steered it
            if origin.source == Source.CALL and origin.place.row in origin.place.module.site_at:
                condition.inner[:0] = self._test(*origin.place, EQUAL)
            elif origin.source == Source.CONDITION:
                condition.inner += self._test_read_by(*origin.place)
            elif origin.source == Source.CONSTANT and Route.RETURNED in origin.route:
                condition.nearby += self._guards(origin.place)
        if carried and not gate.is_case:
            condition.nearby += self._next_in_loop(gate)
        return condition

    def guard_of(self, module: Module, jump: int) -> int:
        """The branch that checks a switch's bounds, or -1."""
        ways = self._slicer.definitions(module).ways_into(module.block_of(jump))
        rows = (module.block_ends[way.block] - 1 for way in ways)
        return next(
            (
                row
                for row in rows
                if module.code.flow[row] == Flow.BRANCH
                and (relation := module.relation(row))
                and relation.is_ordered
            ),
            -1,
        )

    def test_for(self, module: Module, row: int, target: int) -> Test | None:
        """What sends a branch or a switch to a target."""
        if module.code.flow[row] != Flow.BRANCH:
            cases, tests = (
                module.case_numbers(row, target),
                self._test_read_by(module, self.guard_of(module, row)),
            )
            return tests[0]._replace(relation=EQUAL, case=cases[0]) if cases and tests else None
        return next(iter(self._test_read_by(module, row, holds=module.code.target_row[row] == target)), None)

    def _test_read_by(self, module: Module, reader: int, holds: bool = True) -> list[Test]:
        if reader not in module.setter_of or not (relation := module.relation(reader)):
            return []
        return self._test(module, module.setter_of[reader], relation if holds else relation.negated())

    def _test(self, module: Module, row: int, relation: Relation) -> list[Test]:
        if (site := module.site_at.get(row)) is None:
            return []
        kind, width = self._program.sites[site][["kind", "width"]].tolist()
        is_bound = relation.is_ordered and not relation.signed and kind in (Compare.INTEGERS, Compare.SWITCH)
        bias = self._bias(Place(module, row)) if is_bound else 0
        is_equality = kind == Compare.INTEGERS and not relation.is_ordered
        text = compared_text(module, self._slicer.definitions(module), row) if is_equality else b""
        reads = set(module.step(row).reads) - {Number(0)}
        is_flag = relation.signed and len(reads) == 1 and tests_bits(module.lines(row))
        return [Test(Place(module, row), site, Compare(kind), width, relation, bias, None, text, is_flag)]

    def _bias(self, compare: Place) -> int:
        module, step = compare.module, compare.module.step(compare.row)
        if step.operation != Operation.COMPARE or not isinstance(step.reads[-1], Number):
            return 0
        register = step.reads[0]
        rows = self._slicer.definitions(module).of(compare.row, register) if isinstance(register, int) else []
        if len(rows) != 1 or rows[0].row < 0:
            return 0
        match module.step(rows[0].row)[:2]:
            case (Operation.ADD, (_, Number(amount))):
                return max(-amount, 0)
            case (Operation.COPY, (Address(memory),)):
                return max(-memory.offset, 0)
        return 0

    def _guards(self, place: Place) -> list[Test]:
        """The compares that lead straight to an instruction, as they would lead away from it."""
        module = place.module
        block = module.block_of(place.row)
        rows = (module.block_ends[way.block] - 1 for way in self._slicer.definitions(module).ways_into(block))
        return [
            test
            for row in rows
            if module.code.flow[row] == Flow.BRANCH
            for test in self._test_read_by(module, row, module.code.target_row[row] != module.blocks[block])
        ]

    def _next_in_loop(self, gate: Gate) -> list[Test]:
        module, graph = gate.module, gate.module.graph
        block = module.block_of(int(graph.counter_target[gate.beside[0] - module.first_node]))
        for _ in range(_LOOP_BLOCKS):
            if graph.onward[block] < 0:
                tests = self._test_read_by(module, module.block_ends[block] - 1)
                return [test._replace(relation=EQUAL) for test in tests if not test.relation.is_ordered]
            block = int(graph.onward[block])
        return []
