"""Why no input takes a gate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from winze.binary.steps import Relation
from winze.walls import libc
from winze.walls.conditions import Condition, Conditions, Test
from winze.walls.evidence import SETTLED_INPUTS, Evidence
from winze.walls.frontier import Frontier, Gate
from winze.walls.operands import POINTER, outcomes_of
from winze.walls.origins import Origin, Place, Route, Source
from winze.walls.readings import cause_shown
from winze.walls.result import Cause
from winze.walls.trials import Effect
from winze.walls.values import holds, signed

_MAX_CHAIN, _MAX_ALTERNATIVES = 12, 16
# Where several findings fit, the first of these says the most.
_PRECEDENCE = (Cause.CHECKSUM, Cause.LENGTH, Cause.MAGIC, Cause.RANGE, Cause.STATE)


class Ground(Enum):
    """What a verdict rests on, beyond its cause."""

    OPERANDS = auto()
    CALL = auto()  # `origin` is that call
    SETTING = auto()  # the operand comes from the command line or the environment
    SET_BEHIND = auto()  # `origin` would pass, and lies behind the gate `after`
    SET_ELSEWHERE = auto()  # `origin` would pass, and has run for some input
    NEVER_CALLED = auto()  # `origin` would pass, but nothing leads to it
    FIXED = auto()  # no code gives it another value than `origin`
    NEVER_NULL = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Verdict:
    cause: Cause
    ground: Ground
    test: Test | None = None
    effect: Effect | None = None
    origin: Origin | None = None
    after: Gate | None = None


class Judge:
    def __init__(self, frontier: Frontier, conditions: Conditions, evidence: Evidence) -> None:
        self._frontier, self._conditions, self._evidence = frontier, conditions, evidence
        self._verdicts: dict[Gate, Verdict] = {}
        self._depth = 0

    def verdict(self, gate: Gate) -> Verdict:
        if gate not in self._verdicts:
            unknown = Verdict(Cause.UNKNOWN, Ground.NOTHING)
            if not gate.inputs:  # only start-up code comes there
                return Verdict(Cause.OPTION, Ground.NOTHING)
            if self._depth > _MAX_CHAIN:
                return unknown
            self._verdicts[gate] = unknown  # gates may wait for each other
            self._depth += 1
            self._verdicts[gate] = self._judge(self._conditions.of(gate))
            self._depth -= 1
        return self._verdicts[gate]

    def _judge(self, condition: Condition) -> Verdict:
        test = condition.test
        effects = self._evidence.effects[test.site] if test else []
        found = (
            self._failing_call(condition) or self._from_operands(condition) or self._from_setting(condition)
        )
        found = (
            found
            or self._from_size(condition)
            or self._from_callee(condition)
            or self._from_nearby(condition)
        )
        found = found or self._from_other_values(condition)
        return found if found.test else replace(found, test=test, effect=next(iter(effects), None))

    def _values(self, test: Test | None) -> set[int]:
        """The left operands that the corpus gave."""
        pairs = self._evidence.seen(test.site).pairs if test else []
        return {signed(left, test.width) for left, _ in pairs if test and isinstance(left, int)}

    def _wants_null(self, test: Test | None) -> bool:
        pairs = self._evidence.seen(test.site).pairs if test else []
        return bool(pairs) and all(set(pair) == {POINTER, 0} for pair in pairs)

    def _is_open_to_input(self, test: Test | None) -> bool:
        """Whether inputs differ in its operands."""
        if test is None:
            return False
        effects = self._evidence.effects[test.site]
        if any(
            each.sources or each.steering or each.by_bytes or each.by_size or each.reads_past_end
            for each in effects
        ):
            return True
        return len(self._evidence.seen(test.site).pairs) > 1

    def _failing_call(self, condition: Condition) -> Verdict | None:
        test, values = condition.test, self._values(condition.test)
        origins = [each for each in condition.origins if Route.GUESSED not in each.route]
        ran = [each for each in origins if each.has_run]
        against_constant = _has_constant_side(condition)
        for origin in sorted(origins, key=lambda each: not each.has_run):
            if (
                origin.source != Source.CALL
                or origin.route & (Route.CHANGED ^ Route.ADDED ^ Route.ORED)
                or not test
            ):
                continue
            if origin.route & (Route.STORED | Route.PASSED) or not origin.has_run:
                rivals = (
                    each for each in ran if each.source not in (Source.UNSET, Source.ITSELF, Source.CONSTANT)
                )
                if not self._wants_null(test) or any(
                    each.name not in libc.ALLOCATIONS
                    for each in rivals
                    if origin.route & (Route.STORED | Route.PASSED)
                ):
                    continue
            passing = [holds(test, each, self._right(test)) for each in (-1, 0, 1 << 30)]
            is_error = against_constant and passing == [True, False, False]
            is_null = values == {0} and test.width == 8 and Route.TESTED not in origin.route
            allocates = origin.name in libc.ALLOCATIONS and against_constant and not is_null
            allocates &= Route.ADDED not in origin.route
            if (
                allocates
                or origin.name in libc.SYSTEM_CALLS
                or (origin.name in libc.SIZES and is_error and not self._passed_by_size(test))
            ):
                if Route.RETURNED in origin.route and self._from_callee(
                    condition, Cause.MAGIC, Cause.CHECKSUM
                ):
                    return None
                has_failed = (
                    not allocates
                    and Route.TESTED not in origin.route
                    and (
                        values == {-1} or (values == {0} and test.width == 8 and test.relation.symbol == "!=")
                    )
                )
                return Verdict(Cause.OPTION if has_failed else Cause.RESOURCE, Ground.CALL, origin=origin)
        return None

    def _right(self, test: Test) -> int:
        pairs = self._evidence.seen(test.site).pairs
        return pairs[0][1] if pairs and isinstance(pairs[0][1], int) else 0

    def _passed_by_size(self, test: Test) -> Effect | None:
        wanted = outcomes_of(test.relation) * (test.case is None)
        effects = self._evidence.effects[test.site]
        return next((each for each in effects if any(outcome & wanted for outcome in each.by_size)), None)

    def _from_operands(self, condition: Condition) -> Verdict | None:
        for test in condition.tests:
            if self._evidence.is_checksum(test.site) and test not in condition.nearby:
                return Verdict(Cause.CHECKSUM, Ground.OPERANDS, test._replace(relation=Relation("!=")))

        def is_blocked(test: Test) -> bool:
            return not self._evidence.seen(test.site).outcomes & outcomes_of(test.relation)

        # The code does not say which result of an inner compare is wanted. It is the one that never came.
        both_ways = [
            each
            for test in condition.inner
            for each in (test, test._replace(relation=test.relation.negated()))
        ]
        blocked = list(filter(is_blocked, both_ways))
        for test in blocked or [each for each in both_ways if each.relation.symbol != "!="]:
            if found := self._best(test, []):
                return found
        if condition.test and not blocked:
            return self._best(condition.test, [each for each in condition.origins if each.has_run])
        return None

    def _best(self, test: Test, origins: list[Origin]) -> Verdict | None:
        causes = (
            (cause_shown(test, effect, origins), effect) for effect in self._evidence.effects[test.site]
        )
        found = [Verdict(cause, Ground.OPERANDS, test, effect) for cause, effect in causes if cause]
        return min(found, key=lambda each: _PRECEDENCE.index(each.cause), default=None)

    def _from_setting(self, condition: Condition) -> Verdict | None:
        settings = [each for each in condition.origins if each.source == Source.SETTING and each.has_run]
        settings = [each for each in settings if Route.GUESSED not in each.route]
        effects = self._evidence.effects[condition.test.site] if condition.test else []
        if not settings or any(each.by_bytes or each.by_size for each in effects):
            return None
        if all(Route.STORED in each.route for each in settings) and self._is_open_to_input(condition.test):
            return None
        return Verdict(Cause.OPTION, Ground.SETTING, next(iter(condition.inner), None), origin=settings[0])

    def _from_size(self, condition: Condition) -> Verdict | None:
        test = condition.test
        if test and (effect := self._passed_by_size(test)) and not effect.steering:
            return Verdict(Cause.LENGTH, Ground.OPERANDS, test, effect)
        for origin in condition.origins:
            is_size = origin.source == Source.SIZE or (
                origin.source == Source.CALL and origin.name in libc.SIZES
            )
            if (
                is_size
                and origin.has_run
                and Route.STORED not in origin.route
                and (origin.name != "strlen" or self._is_open_to_input(test))
            ):
                return Verdict(Cause.LENGTH, Ground.OPERANDS)
        return None

    def _alternatives(self, condition: Condition) -> list[Origin]:
        """The origins that might give a value which passes, the most credible first."""
        test, sides = condition.test, condition.sides[:2]
        pairs = self._evidence.seen(test.site).pairs if test else []
        is_null = test is not None and pairs == [(0, 0)] and test.width == 8 and _has_constant_side(condition)
        found = []
        for number, side in enumerate(sides):
            usual = {each.value for each in side if each.source == Source.CONSTANT and each.has_run}
            is_exact = len(sides) == 1 or _is_constant(sides[1 - number])
            for origin in side:
                if (
                    origin.source in (Source.UNSET, Source.ITSELF, Source.CONDITION)
                    or Route.TESTED in origin.route
                ):
                    passes = origin.source != Source.UNSET and not origin.has_run
                elif origin.source != Source.CONSTANT:
                    is_pointer = origin.source != Source.UNKNOWN and (
                        origin.source != Source.CALL or origin.name in libc.ALLOCATIONS
                    )
                    passes = not origin.has_run or (is_null and is_pointer and Route.STORED in origin.route)
                elif test and pairs and is_exact and not origin.route & (Route.CHANGED ^ Route.ORED):
                    (left, right), value = pairs[0], origin.value - test.bias
                    passes = holds(test, value, right) if number == 0 else holds(test, left, value)
                else:
                    passes = (
                        not origin.has_run
                        and origin.value not in {0, *usual}
                        and not origin.route & Route.MASKED
                    )
                if passes:
                    found.append(origin)
        return sorted(
            found, key=lambda each: (Route.GUESSED in each.route, not _is_definite(each), not each.has_run)
        )

    def _gates(self, origins: list[Origin]) -> Iterator[tuple[Origin, Gate, Verdict]]:
        """Of several gates that lead to an origin, only those with a known cause count."""
        for origin in origins[:_MAX_ALTERNATIVES]:
            gates = [] if origin.has_run else self._frontier.gates_before(origin.via)
            judged = [(origin, gate, self.verdict(gate)) for gate in gates]
            judged = [each for each in judged if each[2].cause != Cause.UNKNOWN or len(gates) == 1]
            yield from sorted(judged, key=lambda each: each[2].ground != Ground.OPERANDS)

    def _from_callee(self, condition: Condition, *causes: Cause) -> Verdict | None:
        """A result that a callee never gives has the cause of the gate that keeps it from doing so."""
        results = [
            each
            for each in self._alternatives(condition)
            if each.route & (Route.RETURNED | Route.STORED | Route.PASSED) == Route.RETURNED
        ]
        gates = [each for each in self._gates(results) if each[1] is not condition.gate]
        for cause in causes or (*_PRECEDENCE, Cause.RESOURCE, Cause.OPTION):
            for _, gate, verdict in gates:
                if verdict.cause == cause:
                    return replace(verdict, after=verdict.after or gate)
        return None

    def _from_nearby(self, condition: Condition) -> Verdict | None:
        own = self._evidence.effects[condition.test.site] if condition.test else []
        for test in condition.nearby:
            found = self._best(test, [])
            if not (found and found.effect and found.cause in (Cause.MAGIC, Cause.CHECKSUM)):
                continue
            left, right = found.effect.pair
            is_callee = test.place.module.function_rows(
                test.place.row
            ) != condition.gate.module.function_rows(condition.gate.row)
            keeps_step = any(
                each.data == found.effect.data
                and abs(each.visits - found.effect.visits) <= 1
                and not each.steering
                for each in own
            )
            is_steered = any(each.steering for each in own)
            if (
                left != right
                and test.relation.symbol == "=="
                and ((is_callee and not is_steered) or keeps_step)
            ):
                return found
        return None

    def _from_other_values(self, condition: Condition) -> Verdict:
        """The operand is a variable. Its cause is whatever keeps it from being set to a value that passes."""
        test, alternatives = condition.test, self._alternatives(condition)
        if self._wants_null(test):
            return Verdict(Cause.UNKNOWN, Ground.NEVER_NULL)
        ran = [each for each in condition.origins if each.has_run]
        sure = [each for each in ran if Route.GUESSED not in each.route]
        is_open = self._is_open_to_input(test)
        is_still = not is_open and all(map(_is_fixed, sure))
        gates = [each for each in self._gates(alternatives) if each[1] is not condition.gate]
        states = [
            Verdict(Cause.STATE, Ground.SET_ELSEWHERE, origin=each) for each in alternatives if each.has_run
        ]
        options = []
        for origin, gate, verdict in gates:
            if verdict.cause.is_passable:
                states.append(Verdict(Cause.STATE, Ground.SET_BEHIND, origin=origin, after=gate))
            elif verdict.cause == Cause.OPTION or Route.GUESSED not in origin.route:
                options.append(Verdict(verdict.cause, Ground.SET_BEHIND, origin=origin, after=gate))
        credible = [each for each in states if each.origin and Route.GUESSED not in each.origin.route]
        definite = [each for each in states if each.origin and _is_definite(each.origin)]

        if found := next((each for each in definite if each in credible), None):
            return found
        handed = [
            each
            for each in sure
            if each.source == Source.CONSTANT and each.setter and _is_in_harness(each.place)
        ]
        is_definite = bool(options) and _is_definite(options[0].origin)
        # What other callers might pass on says less than the constant that the harness does pass.
        is_passed = bool(handed) and handed[0].route & (Route.PASSED | Route.STORED) == Route.PASSED
        if is_still and handed and not is_definite and (is_passed or not (options or credible)):
            return Verdict(Cause.OPTION, Ground.FIXED, origin=handed[0])
        # Stores that only share its offset weigh little against a value that so many inputs leave alone.
        is_settled = is_definite and condition.gate.inputs >= SETTLED_INPUTS
        if is_still and options and (is_settled or not definite) and (is_definite or not credible):
            return options[0]
        if credible:
            return credible[0]
        if test and test.text and test.relation.symbol == "==":
            return Verdict(Cause.MAGIC, Ground.OPERANDS)
        steered = test and any(each.steering or each.sources for each in self._evidence.effects[test.site])
        if steered or (is_open and any(each.source == Source.ITSELF for each in sure)):
            return Verdict(Cause.STATE, Ground.OPERANDS)
        are_dead = all(self._frontier.is_dead(each.via) for each in alternatives if not each.has_run)
        if test and is_still and not states and are_dead and all(map(_is_fixed, ran)):
            if alternatives and Route.GUESSED not in alternatives[0].route:
                return Verdict(Cause.OPTION, Ground.NEVER_CALLED, origin=alternatives[0])
            named = (each for each in sure if each.setter or (each.source == Source.UNSET and each.value))
            if fixed := max(named, key=lambda each: each.setter is not None, default=None):
                return Verdict(Cause.OPTION, Ground.FIXED, origin=fixed)
        hints = (each for each in (*alternatives, *sure) if each.setter and Route.GUESSED not in each.route)
        return Verdict(Cause.UNKNOWN, Ground.NOTHING, origin=next(hints, None))


def _is_constant(side: list[Origin]) -> bool:
    return all(each.source == Source.CONSTANT and each.setter is None for each in side if each.has_run)


def _has_constant_side(condition: Condition) -> bool:
    return len(condition.sides) == 1 or any(map(_is_constant, condition.sides))


def _is_definite(origin: Origin | None) -> bool:
    """A value that is known to pass, rather than one that might."""
    kinds = (Source.CONSTANT, Source.ADDRESS, Source.STACK)
    return origin is not None and (origin.source in kinds or origin.name in libc.ALLOCATIONS)


def _is_fixed(origin: Origin) -> bool:
    if origin.source == Source.ITSELF:
        return not origin.route & (Route.ADDED | Route.COMPUTED)
    return origin.source not in (Source.UNKNOWN, Source.CALL, Source.SIZE)


def _is_in_harness(place: Place) -> bool:
    entry = place.module.function_rows(place.row).start
    return place.module.is_harness(entry) or place.module.takes_command_line(entry)
