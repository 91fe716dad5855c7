"""The cause that one input's trials show, from how its bytes and its size moved a compare."""

import itertools

from winze.binary.template import Compare
from winze.walls.conditions import Test
from winze.walls.origins import Origin, Route, Source
from winze.walls.result import Cause
from winze.walls.trials import Effect

_RADIXES = (256, 128, 16, 10, 8)
_MANY_BYTES, _MAX_DIGITS = 3, 20


def cause_shown(test: Test, effect: Effect, origins: list[Origin]) -> Cause | None:
    routes = Route.COPIED
    for origin in origins:
        routes |= origin.route
    is_equality = not test.relation.is_ordered and test.kind not in (Compare.MASK, Compare.BIT)
    if test.text and (effect.sources or effect.steering):
        return Cause.MAGIC
    rises = [abs(rise) for side in effect.weights for rise in side.values()]
    counts = any(each.source in (Source.ITSELF, Source.CONDITION) for each in origins) and not routes & (
        Route.XORED | Route.MASKED
    )
    if rises and counts and not effect.copied and max(rises) <= 2:
        return Cause.LENGTH if any(effect.rates) and not effect.steering else None
    # A compare of several words at once ORs their differences together.
    is_difference = routes & Route.CHANGED == Route.ORED | Route.XORED
    if is_equality and not is_difference and any(_is_computed(side, effect, test) for side in effect.weights):
        return Cause.CHECKSUM
    if any(effect.rates) and test.kind < Compare.STRINGS:
        return Cause.LENGTH
    if not rises:
        return None
    if (
        test.relation.symbol == "=="
        and effect.pair[1] == 256**test.width - 1
        and any(outcome & 1 for outcome in effect.by_size)
    ):
        return Cause.LENGTH  # it waits for the end of the input
    return Cause.RANGE if test.is_bound else Cause.MAGIC


def _is_computed(weights: dict[int, int], effect: Effect, test: Test) -> bool:
    """From many bytes, rather than read from them as digits of one number."""
    copied = {at: weight for at, weight in weights.items() if at in effect.copied}
    if test.kind >= Compare.STRINGS:
        return (
            len(weights) - len(copied) > max(len(copied), _MANY_BYTES)
            and any(abs(each) > 1 for each in weights.values())
        ) or len(weights) > 64
    # A few other bytes may say where the number lies.
    return len(weights) >= _MANY_BYTES and not (
        _is_number(weights, test.width)
        or (copied and _is_number(copied, test.width) and len(weights) - len(copied) < _MANY_BYTES)
    )


def _is_number(weights: dict[int, int], width: int) -> bool:
    places, modulus = sorted(weights), 256**width
    if len(places) > _MAX_DIGITS:
        return False
    rises = [weights[at] for at in places]
    if sorted(map(abs, rises)) == [256**power for power in range(len(rises))]:
        return True
    return any(
        all(
            (low * radix - high) % modulus == 0 or (low * radix + high) % modulus == 0
            for low, high in itertools.pairwise(order)
        )
        for radix in _RADIXES
        for order in (rises, rises[::-1])
    )
