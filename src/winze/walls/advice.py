"""What to do about a wall."""

import re
from collections.abc import Iterator

from winze.binary import names
from winze.binary.instructions import Flow
from winze.binary.steps import Number
from winze.walls import libc
from winze.walls.causes import Ground, Judge, Verdict
from winze.walls.conditions import Conditions
from winze.walls.frontier import Gate
from winze.walls.origins import Origin, Place, Route, Slicer
from winze.walls.places import gate_locations, locations
from winze.walls.result import Cause, Location, Values
from winze.walls.sources import line_text
from winze.walls.values import quoted

_FLAG = re.compile(r"[-+\w][-\w.=:]{0,40}")
_BLOCKS_BACK, _MAX_QUOTE = 4, 60
_GETOPT = {name for name in libc.SETTINGS if "getopt" in name}
_FUZZING_BUILD = "#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"


def byte_ranges(offsets: list[int]) -> str:
    runs: list[list[int]] = []
    for offset in offsets:
        if runs and runs[-1][1] == offset - 1:
            runs[-1][1] = offset
        else:
            runs.append([offset, offset])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return f"byte{'s' * (len(offsets) > 1)} " + ", ".join(words[:6]) + (", ..." if len(words) > 6 else "")


def _where(origin: Origin) -> Location:
    return locations(*(origin.setter or origin.place))[0]


def _in(location: Location) -> str:
    return f"{location.function} ({location})"


class Advisor:
    def __init__(self, slicer: Slicer, conditions: Conditions, judge: Judge) -> None:
        self._slicer, self._conditions, self._judge = slicer, conditions, judge

    def advise(self, gate: Gate, verdict: Verdict, values: Values) -> str:
        inner = verdict.after if verdict.ground != Ground.SET_BEHIND else None
        opening = f"It waits for the check at {gate_locations(inner)[0]}. " if inner else ""
        if verdict.cause == Cause.OPTION:
            return opening + self._for_option(inner or gate, verdict)
        if verdict.cause == Cause.RESOURCE:
            call = (
                names.demangled(verdict.origin.name)
                if verdict.origin and verdict.ground == Ground.CALL
                else ""
            )
            call = "" if call == libc.ERRNO else call
            call = call or "an allocation or a system call"
            return f"{opening}It needs {call} to fail. Test that by fault injection."
        if verdict.cause == Cause.STATE:
            return opening + _for_state(verdict, values)
        return opening + _for_input(verdict, values)

    def _for_option(self, gate: Gate, verdict: Verdict) -> str:
        origin = verdict.origin
        if origin is None:
            return "It is decided at start-up, before any input."
        where = _where(origin)
        match verdict.ground:
            case Ground.CALL:
                texts = self._slicer.texts_passed(origin.place)
                return (
                    f"{origin.name} always fails here. Provide {texts[0] if texts else 'what it looks for'}."
                )
            case Ground.NEVER_CALLED:
                return (
                    f"Only code that is never called sets it, such as {_in(where)}. Call that in a harness."
                )
            case Ground.FIXED if not origin.setter:
                return "It tests a global that no code changes. Set it in a harness, or change its default."
            case Ground.FIXED:
                verb = "passes" if Route.PASSED in origin.route else "sets"
                return f"{_in(where)} always {verb} the same value. Change it, or take it from the input."
            case Ground.SET_BEHIND if verdict.after:
                return f"It is set in {_in(where)}. {self._how_to_set(origin, verdict.after)}"
        if "getenv" in origin.name:
            return self._for_call(origin.place) or "Set the environment variable that it reads."
        if origin.name in libc.SETTINGS - _GETOPT and not origin.name.startswith("opt"):
            return f"It depends on {origin.name}, and so on where the program runs."
        found = next(self._settings_before(Place(gate.module, gate.target)), None) or self._flags_behind(gate)
        return found or "It depends on the command line. Fuzz with other arguments as well."

    def _how_to_set(self, origin: Origin, gate: Gate) -> str:
        if setting := next(self._settings_before(origin.setter or origin.place), None):
            return setting
        behind, text = self._judge.verdict(gate), line_text(gate.lines).rstrip(" {")[:_MAX_QUOTE]
        needs = (
            f"That is behind `{text}`." if text else f"That is behind the check at {gate_locations(gate)[0]}."
        )
        is_root = behind.cause == Cause.OPTION and behind.ground != Ground.SET_BEHIND
        return f"{needs} {self._for_option(gate, behind)}" if is_root else needs

    def _for_call(self, call: Place) -> str | None:
        texts = [text for text in self._slicer.texts_passed(call) if _FLAG.fullmatch(text)]
        if not texts:
            return None
        if "getenv" in call.module.callee_name(call.row):
            return f"Set the environment variable {texts[0]}."
        return f"Pass {texts[0]}." if texts[0][0] == "-" else f'Pass the option "{texts[0]}".'

    def _settings_before(self, place: Place) -> Iterator[str]:
        """What the checks on the way to an instruction compare the command line with, the nearest first."""
        module, block = place.module, place.module.block_of(place.row)
        rows = module.function_rows(place.row)
        parses = any(row in rows for row in module.map.calls_to(_GETOPT).tolist())
        for _ in range(_BLOCKS_BACK):
            if not (ways := self._slicer.definitions(module).ways_into(block)):
                return
            start, block = module.blocks[block], ways[0].block
            last = next(
                (
                    row
                    for row in range(module.block_ends[block] - 1, 0, -1)
                    if module.code.flow[row] != Flow.PADDING
                ),
                0,
            )
            test = (
                self._conditions.test_for(module, last, start)
                if parses and module.code.flow[last] in (Flow.BRANCH, Flow.INDIRECT_JUMP)
                else None
            )
            if test and test.relation.symbol == "==":
                constant = module.step(test.place.row).reads[-1]
                letter = (
                    test.case + test.bias
                    if test.case is not None
                    else constant.value
                    if isinstance(constant, Number)
                    else 0
                )
                if 0 < letter < 127 and chr(letter).isalnum():
                    yield f"Pass -{chr(letter)}."
            for call in reversed(module.calls_in(block)):
                name = module.callee_name(call)
                if name not in _GETOPT | libc.SYSTEM_CALLS and (
                    advice := self._for_call(Place(module, call))
                ):
                    yield advice

    def _flags_behind(self, gate: Gate) -> str | None:
        """The options that the code right behind a gate, or the call of getopt before it, knows."""
        module = gate.module
        rows = module.function_rows(gate.row)
        for call in module.map.calls_to(_GETOPT).tolist():
            if call in rows and (letters := self._slicer.texts_passed(Place(module, call), 2)):
                return f"Pass one of {', '.join(f'-{each}' for each in letters[0] if each.isalnum())}."
        texts = module.texts_in(rows.start, rows.stop)
        flags = list(
            dict.fromkeys(
                text for text in texts if text[0] == "-" and len(text) > 1 and _FLAG.fullmatch(text)
            )
        )
        return f"Pass {'one of ' * (len(flags) > 1)}{', '.join(flags[:8])}." if flags else None


def _for_state(verdict: Verdict, values: Values) -> str:
    if verdict.origin and verdict.after:
        check = gate_locations(verdict.after)[0]
        return f"It is set in {_in(_where(verdict.origin))}, behind the check at {check}. Pass that first."
    if verdict.origin:
        return (
            f"Some inputs set it, in {_in(_where(verdict.origin))}, but none comes here afterwards. "
            "Add a seed that does both in that order."
        )
    steered = (
        f", as {byte_ranges(values.offsets)} do{'es' * (len(values.offsets) == 1)}" if values.offsets else ""
    )
    wanted = values.demand or "the value wanted"
    return f"Earlier input builds this value up{steered}. Add a seed that makes it {wanted}."


def _for_input(verdict: Verdict, values: Values) -> str:
    place = f" at {byte_ranges(values.offsets)}" if values.offsets else ""
    wanted = values.demand or "the value wanted"
    match verdict.cause:
        case Cause.MAGIC if len(values.token) > 1:
            start = (
                values.guess.find(values.token, max(min(values.offsets, default=0) - len(values.token), 0))
                if values.guess
                else -1
            )
            place = f" from byte {start} on" if start >= 0 else ""
            return f"Add {quoted(values.token)} to the dictionary, or a seed that has it{place}."
        case Cause.MAGIC | Cause.RANGE if values.token:
            return f"Add a seed that has {quoted(values.token)}{place}."
        case Cause.MAGIC | Cause.RANGE:
            return f"Add a seed whose value{place} makes this {wanted}."
        case Cause.CHECKSUM if verdict.test and verdict.test.relation.symbol == "!=":
            return "No input has a wrong checksum here. Add a seed that does."
        case Cause.CHECKSUM:
            return f"Switch this check off in fuzzing builds ({_FUZZING_BUILD}), or let the harness mend it."
        case Cause.LENGTH if (
            values.guess is not None and verdict.effect and len(values.guess) != len(verdict.effect.data)
        ):
            return f"Add a seed of {len(values.guess):,} bytes."
        case Cause.LENGTH if values.offsets:
            return f"Add a seed in which the length{place} and the size of the input make this {wanted}."
        case Cause.LENGTH:
            return f"Add a seed whose size makes this {wanted}."
    if verdict.ground == Ground.NEVER_NULL:
        return "This pointer is never null. Most likely the check is defensive, and no input can turn it."
    source = f"The value comes from {_in(_where(verdict.origin))}. " if verdict.origin else ""
    return f"{source}No byte of the input was seen to move it. Add a seed that uses this feature."
