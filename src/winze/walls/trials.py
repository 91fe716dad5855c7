"""Change an input that reaches a wall, byte by byte and in size, and see what becomes of the operands.

Each byte is changed in two ways that share no bit. A byte that an operand is computed from gives two
different results. One that only steers the program gives the same result twice.
"""

from dataclasses import dataclass

import numpy as np

from winze.binary.template import Compare
from winze.run.protocol import HITS_PER_SITE
from winze.run.runner import COMPARE, Runner
from winze.run.target import MAX_INPUT_BYTES
from winze.walls import operands
from winze.walls.operands import FIRST, LAST, OUTCOMES, SUMMARY_COLUMNS, VISITS, Value
from winze.walls.survey import logged_compares, run_inputs

_FLIPS = (0x01, 0xFE)
_GROWTHS = (1, 16, 256, 4096)
FILLER = b"~"
_FIRST_VISITS, _LAST_VISITS = 2, 4
_MAX_PLACES, _MAX_OCCURRENCES = 384, 8


@dataclass(frozen=True)
class Effect:
    """What the trials of one input did to one visit of a compare."""

    data: bytes
    pair: tuple[Value, Value]
    weights: tuple[dict[int, int], dict[int, int]]  # for each side: its rise for a step of one in each byte
    copied: frozenset[int]  # the bytes that move a side in proportion
    steering: list[int]
    rates: tuple[
        float, float
    ]  # for each side: its rise for each byte that the input grows by, if that is steady
    reads_past_end: bool  # it moved when bytes were appended, but not with their number
    visits: int
    by_bytes: dict[int, bytes]  # an input for each outcome that a changed byte gave
    by_size: dict[int, bytes]

    @property
    def sources(self) -> list[int]:
        return sorted({*self.weights[0], *self.weights[1]})


def padded(data: bytes) -> bytes:
    return (data + FILLER * _GROWTHS[2])[:MAX_INPUT_BYTES]


class Trials:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._sites = runner, runner.modules.sites

    def run(self, data: bytes, fuel: int, wanted: np.ndarray, urgent: list[int]) -> dict[int, Effect]:
        """For each site that the input visits and the mask wants. Long inputs are tried for `urgent` ones."""
        log, texts = logged_compares(self._runner, data, fuel)
        log = log[wanted[log["site"]]]
        if not len(log):
            return {}
        places = self._places(data, log[np.isin(log["site"], urgent)], texts)
        return _Table(self._runner, data, places, log, texts, fuel).effects()

    def _places(self, data: bytes, log: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """All, or else both ends, wherever an operand's value occurs, and an even sample."""
        if len(data) <= _MAX_PLACES:
            return np.arange(len(data))
        places = [
            *range(_MAX_PLACES // 3),
            *range(len(data) - 16, len(data)),
            *range(0, len(data), len(data) // 64),
        ]
        for record in log[-_LAST_VISITS:]:
            for value in _spellings(record, self._sites[record["site"]], texts):
                at = -1
                for _ in range(_MAX_OCCURRENCES):
                    if (at := data.find(value, at + 1)) < 0:
                        break
                    places += range(max(at - 3, 0), min(at + len(value) + 3, len(data)))
        return np.unique(places[: 2 * _MAX_PLACES])


def _spellings(record: np.void, site: np.void, texts: np.ndarray) -> list[bytes]:
    if site["kind"] >= Compare.STRINGS:
        return [text[:16] for text in operands.text_pair(record, texts[record["text"]]) if text]
    numbers = [int(record[side]) % 256 ** int(site["width"]) for side in ("left", "right")]
    forms = [number.to_bytes(8, "little").rstrip(b"\0") for number in numbers if number]
    return [*forms, *(form[::-1] for form in forms), *(b"%d" % number for number in numbers if number > 9)]


class _Table:
    """Rows are runs: the input, its nudges by each flip, its other sizes, and the input again."""

    def __init__(
        self, runner: Runner, data: bytes, places: np.ndarray, log: np.ndarray, texts: np.ndarray, fuel: int
    ) -> None:
        self._data, self._places, self._log, self._texts = data, places, log, texts
        self._sites = runner.modules.sites
        self._watched, visits = np.unique(log["site"], return_counts=True)
        slots = np.full(len(self._sites), -1, np.int32)
        slots[self._watched] = np.arange(len(self._watched))
        numbers = np.arange(HITS_PER_SITE)
        chosen = (numbers < visits[:, None]) & (
            (numbers < _FIRST_VISITS) | (numbers >= visits[:, None] - _LAST_VISITS)
        )
        self._slot_of, self._visit_of = np.nonzero(chosen)
        cell_of_visit = np.where(chosen, np.cumsum(chosen).reshape(chosen.shape) - 1, -1)

        nudged = [
            data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :] for flip in _FLIPS for at in places.tolist()
        ]
        resized = [(data + FILLER * growth)[:MAX_INPUT_BYTES] for growth in _GROWTHS]
        resized += [data[:size] for size in (len(data) - 1, len(data) - 2, len(data) // 2, 0)]
        self._inputs = [data, *nudged, *resized, data]
        cells = np.full((len(self._inputs), 3 * len(self._slot_of)), -1)
        summaries = np.zeros((len(self._inputs), SUMMARY_COLUMNS * len(self._watched)), np.int64)
        memory = runner.memory
        for first, runs in run_inputs(runner, COMPARE, self._inputs, 0, fuel):
            tables = (self._sites, slots, cell_of_visit, cells[first:], summaries[first:])
            operands.read_visits(runs, memory.compares, memory.texts, *tables)
        self._cells = cells.reshape(len(cells), -1, 3)
        self._summaries = summaries.reshape(len(cells), -1, SUMMARY_COLUMNS)
        self._resized = slice(1 + len(nudged), -1)

    def effects(self) -> dict[int, Effect]:
        count, cells = len(self._places), self._cells
        low, high, base = cells[1 : 1 + count], cells[1 + count : 1 + 2 * count], cells[0]
        unused = 64 - 8 * self._sites["width"][self._watched[self._slot_of]].astype(np.int64)[:, None]
        steady = (base[:, :2] == cells[-1, :, :2]) & (base[:, 2:] >= 0)
        content = np.frombuffer(self._data, np.uint8)[self._places].astype(np.int64)[:, None, None]
        step, leap = ((content ^ flip) - content for flip in _FLIPS)
        rise, jump = (
            np.where(steady & (each[..., 2:] >= 0), (each[..., :2] - base[:, :2]) << unused >> unused, 0)
            for each in (low, high)
        )
        copied = (rise != 0) & (high[..., 2:] >= 0) & ((rise * leap - jump * step) << unused == 0)
        on_course = (rise != 0) & (low[..., 2:] == base[:, 2:]) | (jump != 0) & (high[..., 2:] == base[:, 2:])
        source = copied | on_course & (rise != jump)
        steering = ((rise != 0) | (jump != 0)).any(axis=2) & ~source.any(axis=2)

        # For each site, its last visit among those that show the most.
        merit = 4 * copied.any(axis=(0, 2)) + 2 * source.any(axis=(0, 2)) + steering.any(axis=0)
        order = np.lexsort((merit, self._slot_of))
        best = order[np.append(np.diff(self._slot_of[order]) != 0, True)]
        rates, moved = self._size_effects()
        found = {}
        for slot, cell in enumerate(best.tolist()):
            if base[cell, 2] < 0:
                continue
            sides = [
                np.flatnonzero(source[:, cell, side]).tolist() for side in (0, 1) if merit[cell] > 1
            ] or [[], []]
            weights = [
                {int(self._places[at]): int(rise[at, cell, side] * step[at, 0, 0]) for at in rows}
                for side, rows in enumerate(sides)
            ]
            found[int(self._watched[slot])] = Effect(
                self._data,
                self._pair(slot, cell),
                (weights[0], weights[1]),
                frozenset(self._places[copied[:, cell].any(axis=1)].tolist() if merit[cell] > 3 else ()),
                self._places[steering[:, cell]].tolist(),
                (float(rates[slot, 0]), float(rates[slot, 1])),
                bool(moved[slot] and not rates[slot].any()),
                int(self._summaries[0, slot, VISITS]),
                self._new_outcomes(slot, slice(1, self._resized.start)),
                self._new_outcomes(slot, self._resized),
            )
        return found

    def _size_effects(self) -> tuple[np.ndarray, np.ndarray]:
        """A side follows the size if two other sizes move its first or last visit at about one rate."""
        summaries = self._summaries
        values = summaries[..., FIRST : LAST + 2]
        growths = np.array([len(each) - len(self._data) for each in self._inputs[self._resized]])
        growths[np.setdiff1d(np.arange(len(growths)), np.unique(growths, return_index=True)[1])] = 0
        usable = (summaries[self._resized, :, VISITS:][..., :1] > 0) & (values[0] == values[-1])
        usable &= growths[:, None, None] != 0
        unused = 64 - 8 * self._sites["width"][self._watched].astype(np.int64)[:, None]
        rises = np.where(usable, (values[self._resized] - values[0]) << unused >> unused, 0)
        rates = rises / np.where(growths, growths, 1)[:, None, None]
        alike = (np.abs(rates[:, None] - rates) < 0.2 * np.abs(rates)) & (np.abs(rates) <= 64)
        steady = (alike.sum(axis=1) > 1) & (growths > 0)[:, None, None]
        rate = np.take_along_axis(rates * steady, steady.argmax(axis=0)[None], axis=0)[0]
        moved = np.asarray(rises[growths > 0][..., :2].any(axis=(0, 2)))
        return np.where(rate[:, :2] != 0, rate[:, :2], rate[:, 2:]), moved

    def _pair(self, slot: int, cell: int) -> tuple[Value, Value]:
        site = self._watched[slot]
        if self._sites[site]["kind"] < Compare.STRINGS:
            return int(self._cells[0, cell, 0]), int(self._cells[0, cell, 1])
        record = self._log[self._log["site"] == site][self._visit_of[cell]]
        return operands.text_pair(record, self._texts[record["text"]])

    def _new_outcomes(self, slot: int, rows: slice) -> dict[int, bytes]:
        new = self._summaries[rows, slot, OUTCOMES] & ~self._summaries[0, slot, OUTCOMES]
        return {int(new[at]): self._inputs[rows.start + at] for at in np.flatnonzero(new)[::-1].tolist()}
