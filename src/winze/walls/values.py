"""The values that a compare has seen and the one that it wants, in the source's terms."""

import math
import operator
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from winze.binary.steps import Relation
from winze.binary.template import Compare
from winze.run.target import MAX_INPUT_BYTES
from winze.walls.conditions import Test
from winze.walls.operands import POINTER, Seen, Value, outcomes_of
from winze.walls.result import Cause, Shown, Values
from winze.walls.trials import FILLER, Effect

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FLOATS = {4: "<f", 8: "<d"}
_SHOWN = 4


def signed(value: int, width: int) -> int:
    half = 1 << 8 * width - 1
    return (value + half) % (2 * half) - half


def holds(test: Test, left: Value, right: Value) -> bool:
    if isinstance(left, bytes) or isinstance(right, bytes):
        return False
    if test.case is not None:
        right = test.case
    elif test.kind == Compare.MASK:
        left, right = left & right, 0
    elif test.kind == Compare.BIT:
        left, right = 0, right >> left % (8 * test.width) & 1
    left, right = (
        signed(each, test.width) if test.relation.signed else each % 256**test.width for each in (left, right)
    )
    return bool(_OPERATORS[test.relation.symbol](left, right))


def describe(
    cause: Cause, test: Test, effect: Effect | None, seen: Seen, literals: Sequence[bytes]
) -> Values:
    """`literals` are the strings on its line, which the compiler may have cut into words."""
    pairs = [*([effect.pair] if effect else []), *seen.pairs]
    if not pairs:
        return Values()
    side = _subject(test, effect, seen)
    relation = test.relation.mirrored() if side else test.relation
    subjects, other = list(dict.fromkeys(pair[side] for pair in pairs)), pairs[0][1 - side]
    start = min(effect.weights[side], default=None) if effect else None
    if test.text:
        held = (
            [effect.data[start:][: len(test.text)]]
            if effect and start is not None and len(effect.sources) > 1
            else []
        )
        values = _texts(held, test.text, relation, effect if held else None, start)
    elif isinstance(other, bytes):
        whole = next((each for each in literals if other and each.startswith(other)), other)
        values = _texts(
            [each for each in subjects if isinstance(each, bytes)], whole, relation, effect, start
        )
    elif test.kind == Compare.FLOATS:
        values = _floats(test, relation, [each for each in subjects if isinstance(each, int)], other)
    else:
        numbers = [each for each in subjects if isinstance(each, int)]
        values = _numbers(cause, test._replace(relation=relation), numbers, other, effect, side)
        if effect and start is not None and values.token and cause == Cause.MAGIC:
            values = _completed(values, literals, effect.data, start)
        if len(values.token) > 1 and cause == Cause.MAGIC and _is_word(values.token):
            values = replace(values, demand=f"{values.demand} ({quoted(values.token)})")
    if effect and values.guess is None:
        trials = (effect.by_bytes | effect.by_size).items()
        passing = (data for outcome, data in trials if outcome & outcomes_of(test.relation))
        values = replace(values, guess=next(passing, None) if test.case is None else None)
        if values.guess and len(effect.sources) == 1 and not values.token:
            values = replace(values, token=values.guess[effect.sources[0] :][:1])
    return replace(
        values,
        offsets=(effect.sources or effect.steering) if effect and (values.seen or not test.text) else [],
        token=values.token if cause in (Cause.MAGIC, Cause.RANGE) else b"",
    )


def _completed(values: Values, literals: Sequence[bytes], data: bytes, start: int) -> Values:
    """The token may be the next part of a literal whose earlier parts the input has matched."""
    for literal in literals:
        for at in reversed(range(min(len(literal), start + 1))):
            if literal.startswith(values.token, at) and data[start - at : start] == literal[:at]:
                return replace(values, token=literal, guess=_put(data, start - at, literal))
    return values


def _is_word(token: bytes) -> bool:
    return token.isascii() and token.decode().isprintable() and not token.isdigit()


def _texts(
    seen: list[bytes], other: bytes, relation: Relation, effect: Effect | None, start: int | None
) -> Values:
    token = other if relation.symbol == "==" else b""
    return Values(
        [each.decode("latin-1") for each in seen],
        token.decode("latin-1") or None,
        quoted(other) if relation.symbol == "==" else f"anything but {quoted(other)}",
        _listed([quoted(each) for each in seen]),
        token=token,
        guess=_put(effect.data, start, token) if effect and token and start is not None else None,
    )


def _numbers(
    cause: Cause, test: Test, seen: list[int], other: int, effect: Effect | None, side: int
) -> Values:
    field = _field(effect, side, seen[0] + test.bias) if effect else None
    checks_two_bounds = test.case is not None or (test.is_bound and not test.relation.signed)
    if field and field.slope == 1 and checks_two_bounds and cause != Cause.LENGTH and not field.is_text:
        test = test._replace(bias=(field.number - seen[0]) % 256**test.width)
    wanted, demand = _wanted(test, seen[0], other, cause == Cause.MAGIC)
    token, guess = b"", None
    if effect and wanted is not None:
        gap, rate = signed(wanted - seen[0], test.width), effect.rates[side] - effect.rates[1 - side]
        if field and (token := field.changed(seen[0], wanted, test.width)):
            guess = effect.data[: field.start] + token + effect.data[field.end :]
        elif (
            cause == Cause.LENGTH
            and rate
            and 0 <= (size := len(effect.data) + math.ceil(gap / rate)) <= MAX_INPUT_BYTES
        ):
            guess = effect.data.ljust(size, FILLER)[:size]
    shown = [_as_in_source(test, each) for each in seen]
    return Values(
        ["a pointer" if each == POINTER else each for each in shown],
        None if wanted is None else _as_in_source(test, wanted),
        demand,
        _listed([_spell(each, cause == Cause.MAGIC and not (field and field.is_text)) for each in shown]),
        token=token,
        guess=guess,
    )


def _subject(test: Test, effect: Effect | None, seen: Seen) -> int:
    """The side that the input is to change."""
    if test.kind in (Compare.BIT, Compare.SWITCH) or test.bias:
        return 0
    sizes = [len(side) for side in effect.weights] if effect else [0, 0]
    if all(sizes):
        return int(sizes[1] < sizes[0])  # a stored checksum has fewer bytes than what it covers
    if any(sizes):
        return int(sizes[1] > 0)
    if effect and any(effect.rates):
        return int(not effect.rates[0])
    left, right = (len({pair[side] for pair in seen.pairs}) for side in (0, 1))
    return int(right > left)


def _as_in_source(test: Test, value: int) -> int:
    """Where the compare does not tell, a small negative number is more likely than a huge one."""
    value = (value + test.bias) % 256**test.width
    negative = signed(value, test.width)
    is_signed = test.relation.signed and not test.is_flag
    return negative if is_signed or (test.width > 2 and negative > -(16**test.width)) else value


def _wanted(test: Test, value: int, other: int, is_code: bool) -> tuple[int | None, str]:
    def spell(number: int) -> str:
        return _spell(_as_in_source(test, number), is_code)

    if test.is_flag:
        top = 256**test.width // 2
        return value ^ top, f"{'without' if value & top else 'with'} the bit {top:#x}"
    symbol = test.relation.symbol
    if test.case is not None:
        return test.case, spell(test.case)
    if test.kind == Compare.MASK:
        if symbol == "==":
            return value & ~other, f"none of the bits {other:#x}"
        return value | other & -other, f"one of the bits {other:#x}"
    if test.kind == Compare.BIT:
        bits = [bit for bit in range(8 * test.width) if (other >> bit & 1) == (symbol == "<")]
        return next(iter(bits), None), "one of " + _listed(list(map(str, bits)))
    if symbol == "==":
        return other, "a null pointer" if value == POINTER else spell(other)
    if symbol == "!=":
        return other ^ 1, f"anything but {spell(other)}"
    limit = other + (symbol == ">") - (symbol == "<")
    if test.bias:
        inside = f"{spell(0)} to {spell(limit - ('>' in symbol))}"
        return limit, f"outside {inside}" if ">" in symbol else inside
    return limit, f"{'at least' if '>' in symbol else 'at most'} {spell(limit)}"


def _floats(test: Test, relation: Relation, numbers: list[int], other: int) -> Values:
    limit, *seen = (
        struct.unpack(_FLOATS[test.width], (each % 256**test.width).to_bytes(test.width, "little"))[0]
        for each in (other, *numbers)
    )
    shown: list[Shown] = [each if math.isfinite(each) else str(each) for each in (limit, *seen)]
    demand = f"{relation.symbol.replace('==', '')} {limit:g}".strip()
    return Values(shown[1:], shown[0], demand, _listed([f"{each:g}" for each in seen]))


class _Field(NamedTuple):
    """Bytes of the input that hold one number."""

    start: int
    end: int
    order: Literal["little", "big"]
    number: int
    slope: int  # the operand's rise for each step of it; 0 if it is not in proportion
    is_text: bool

    def changed(self, value: int, wanted: int, width: int) -> bytes:
        """What they must be for the operand to go from `value` to `wanted`, or nothing."""
        size, gap = self.end - self.start, signed(wanted - value, width)
        if self.is_text:
            return b"%d" % (self.number + gap)
        if self.slope and gap % self.slope:
            return b""
        number = (
            self.number + gap // self.slope if self.slope else self.number ^ (value ^ wanted) % 256**width
        )
        if size == width or -(256**size) // 2 <= number == signed(wanted, width) < 0:
            number %= 256**size
        return number.to_bytes(size, self.order) if 0 <= number < 256**size else b""


def _field(effect: Effect, side: int, value: int) -> _Field | None:
    weights = effect.weights[side]
    places = sorted(weights)
    if len(places) > 8 or (places and places[-1] - places[0] >= len(places)):
        places = sorted(effect.copied.intersection(weights)) or places  # the others say where it lies
    if not places or places[-1] - places[0] >= max(len(places), 8):
        return None
    start, end = places[0], places[-1] + 1
    held, slope = effect.data[start:end], min((weights[at] for at in places), key=abs)
    if held.isdigit() and int(held) == value % 2**32:
        return _Field(start, end, "big", int(held), 1, is_text=True)
    if not effect.copied and abs(slope) != 1:
        return None
    order: Literal["little", "big"] = "little" if abs(weights[start]) <= abs(weights[end - 1]) else "big"
    return _Field(start, end, order, int.from_bytes(held, order), slope * bool(effect.copied), is_text=False)


def _put(data: bytes, start: int, token: bytes) -> bytes:
    return data[:start] + token + data[start + len(token) :]


def _spell(number: int, as_code: bool) -> str:
    if number == POINTER:
        return "a pointer"
    if as_code and 32 <= number < 127:
        return f"{number} ('{chr(number)}')"
    return f"{number:#x}" if number > (127 if as_code else 1 << 24) else str(number)


def _listed(words: list[str]) -> str:
    return ", ".join(words[:_SHOWN]) + (", ..." if len(words) > _SHOWN else "")


def quoted(token: bytes) -> str:
    """As a dictionary spells it."""
    spelled = (
        f"\\{chr(byte)}" if byte in b'"\\' else chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}"
        for byte in token
    )
    return f'"{"".join(spelled)}"'
