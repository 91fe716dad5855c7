"""Read the compares that runs have logged, for the few sites that decide walls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from winze.binary.steps import Relation
from winze.binary.template import Compare
from winze.fuzz.arrays import Compares, NumberRows, Numbers, Record, Runs, Sites, SmallNumbers, Texts
from winze.fuzz.kernels import kernel, move, signed, step, whole
from winze.run.protocol import STRUCTS, TEXT_BYTES

# Addresses differ from run to run, so one stands for all. Two of them are read as their distance and zero.
POINTER = 0x7F00_0000_0000
_FEW = 8
_MASK, _BIT, _FLOATS, _STRINGS = map(int, (Compare.MASK, Compare.BIT, Compare.FLOATS, Compare.STRINGS))
# A compare's outcome is one of these bits: equal, or else by whether left is lower unsigned and signed.
_EQUAL, _ABOVE_GREATER, _BELOW_GREATER, _ABOVE_LESS, _BELOW_LESS = 1, 2, 4, 8, 16
_ANY_OUTCOME = 31
# The columns that a trial has for each watched site.
VISITS, OUTCOMES, FIRST, LAST, SUMMARY_COLUMNS = 0, 1, 2, 4, 6

Value = int | bytes


def outcomes_of(relation: Relation) -> int:
    lower = _BELOW_LESS | (_ABOVE_LESS if relation.signed else _BELOW_GREATER)
    parts = {"=": _EQUAL, "<": lower, ">": _ANY_OUTCOME - _EQUAL - lower}
    return (
        _ANY_OUTCOME - _EQUAL
        if relation.symbol == "!="
        else sum(parts[each] for each in set(relation.symbol))
    )


@step
def _operands(record: Record, site: Record, texts: np.ndarray) -> tuple[int, int]:
    """For texts, the sums of their bytes: a copied byte moves a sum as it would move a number."""
    left, right = whole(record["left"]), whole(record["right"])
    if site["kind"] >= _STRINGS:
        text, left_sum, right_sum = texts[record["text"] % len(texts)], 0, 0
        for at in range(TEXT_BYTES):
            left_sum += whole(text[0, at]) * (at < left)
            right_sum += whole(text[1, at]) * (at < right)
        return left_sum, right_sum
    if site["width"] < 8:
        mask = (1 << 8 * whole(site["width"])) - 1
        return left & mask, right & mask
    left_points, right_points = 0x50 <= left >> 40 < 0x80, 0x50 <= right >> 40 < 0x80
    if left_points and right_points:
        return left - right, 0
    return POINTER if left_points and not right else left, POINTER if right_points and not left else right


@step
def _outcome(record: Record, site: Record, texts: np.ndarray) -> int:
    width = whole(site["width"])
    left, right = signed(record["left"], width), signed(record["right"], width)
    if site["kind"] >= _STRINGS:
        text = texts[record["text"] % len(texts)]
        for at in range(min(left, TEXT_BYTES)):
            if text[0, at] != text[1, at]:
                return _ABOVE_GREATER
    elif site["kind"] == _MASK:
        left, right = left & right, 0
    elif site["kind"] == _BIT:
        left, right = 0, right >> (left & 8 * width - 1) & 1
    elif site["kind"] == _FLOATS:
        is_less = left > right if left < 0 and right < 0 else left < right
        return _EQUAL if left == right else _BELOW_LESS if is_less else _ABOVE_GREATER
    is_below = (left < right) == (left ^ right >= 0)
    return _EQUAL if left == right else _ABOVE_GREATER << is_below + 2 * (left < right)


@kernel
def read_visits(
    runs: Runs,
    records: Compares,
    texts: Texts,
    sites: Sites,
    slots: SmallNumbers,
    cell_of_visit: NumberRows,
    cells: NumberRows,
    summaries: NumberRows,
) -> None:
    """Each run has a row of `cells`, with two operands and a place in the run for each chosen visit."""
    start = 0
    for run in range(len(runs)):
        end = min(whole(runs[run]["compares_end"]), len(records))
        for index in range(start, end):
            record = records[index]
            slot = slots[record["site"]] if record["site"] < len(slots) else -1
            if slot < 0:
                continue
            site, summary = sites[record["site"]], summaries[run, slot * SUMMARY_COLUMNS :]
            (left, right), visit = _operands(record, site, texts), summary[VISITS]
            if not visit:
                summary[FIRST], summary[FIRST + 1] = left, right
            summary[VISITS], summary[LAST], summary[LAST + 1] = visit + 1, left, right
            summary[OUTCOMES] |= _outcome(record, site, texts)
            cell = 3 * cell_of_visit[slot, visit] if visit < cell_of_visit.shape[1] else -1
            if cell >= 0:
                cells[run, cell], cells[run, cell + 1], cells[run, cell + 2] = left, right, index - start
        start = end


@kernel
def _collect(
    records: Compares,
    texts: Texts,
    sites: Sites,
    slots: SmallNumbers,
    counts: Numbers,
    outcomes: Numbers,
    pairs: NumberRows,
    kept: Compares,
    kept_texts: Texts,
) -> None:
    """Keep each site's first few distinct pairs. The last place is for the closest pair of all."""
    for record in records:
        slot = slots[record["site"]] if record["site"] < len(slots) else -1
        if slot < 0:
            continue
        site, first = sites[record["site"]], slot * _FEW
        left, right = _operands(record, site, texts)
        outcomes[slot] |= _outcome(record, site, texts)
        at = first + min(counts[slot], _FEW - 1)
        if counts[slot] == _FEW:
            if abs(left - right) >= abs(pairs[at, 0] - pairs[at, 1]):
                continue
        else:
            known = first
            while known < at and (pairs[known, 0] != left or pairs[known, 1] != right):
                known += 1
            if known < at:
                continue
            counts[slot] += 1
        pairs[at, 0], pairs[at, 1], kept[at] = left, right, record
        for side in range(2 if site["kind"] >= _STRINGS else 0):
            move(kept_texts[at, side], 0, texts[record["text"] % len(texts), side], 0, TEXT_BYTES)


def text_pair(record: np.void, texts: np.ndarray) -> tuple[bytes, bytes]:
    return texts[0, : record["left"]].tobytes(), texts[1, : record["right"]].tobytes()


@dataclass(frozen=True)
class Seen:
    pairs: list[tuple[Value, Value]]
    outcomes: int


class Collector:
    """The values that a corpus brings to the watched sites."""

    def __init__(self, sites: np.ndarray, watched: Sequence[int]) -> None:
        self._sites, self._slots = sites, np.full(len(sites), -1, np.int32)
        self._slots[watched] = np.arange(len(watched))
        self._counts, self._outcomes = np.zeros((2, len(watched)), np.int64)
        self._pairs = np.zeros((len(watched) * _FEW, 2), np.int64)
        self._kept = np.zeros(len(self._pairs), STRUCTS["compare"])
        self._texts = np.zeros((len(self._pairs), 2, TEXT_BYTES), np.uint8)

    def add(self, records: np.ndarray, texts: np.ndarray) -> None:
        tables = (self._counts, self._outcomes, self._pairs, self._kept, self._texts)
        _collect(records, texts, self._sites, self._slots, *tables)

    def seen(self, site: int) -> Seen:
        slot = int(self._slots[site])
        if slot < 0:
            return Seen([], 0)
        places = range(slot * _FEW, slot * _FEW + self._counts[slot])
        pairs: list[tuple[Value, Value]]
        if self._sites[site]["kind"] >= Compare.STRINGS:
            pairs = [text_pair(self._kept[at], self._texts[at]) for at in places]
        else:
            pairs = [(left, right) for left, right in self._pairs[places.start : places.stop].tolist()]
        return Seen(pairs, int(self._outcomes[slot]))
