"""Choose the fewest inputs that cover all that a corpus covers."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from winze.run.protocol import CUT, ENDLESS_FUEL
from winze.run.runner import Runner
from winze.run.survey import CLASSES, survey


class Distillate(NamedTuple):
    chosen: list[int]
    faulty: list[int]  # crashes and hangs, which are left out


def distill(runner: Runner, inputs: Sequence[bytes], kept: Sequence[bytes], edges_only: bool) -> Distillate:
    """What `kept` covers needs no other input."""
    covers = list(_covers(runner, [*kept, *inputs], edges_only))
    known = 0
    for cover in covers[: len(kept)]:
        known |= cover or 0
    smallest: dict[int, int] = {}
    for index in sorted(range(len(inputs)), key=lambda index: len(inputs[index])):
        smallest.setdefault((covers[len(kept) + index] or 0) & ~known, index)
    faulty = [index for index, cover in enumerate(covers[len(kept) :]) if cover is None]
    return Distillate(sorted(smallest[cover] for cover in fewest(list(smallest))), faulty)


def fewest(covers: list[int]) -> list[int]:
    """A set cover, in which each set is the bits of a number. Among equals, the earlier wins."""
    once = twice = 0
    for cover in covers:
        once, twice = once | cover, twice | once & cover
    chosen = [cover for cover in covers if cover & ~twice]  # nothing else has some part of these
    missing = once
    for cover in chosen:
        missing &= ~cover
    # Greedy. A gain only ever falls, so it is counted again only when it comes to the top.
    heap = [(-gain, index) for index, cover in enumerate(covers) if (gain := (cover & missing).bit_count())]
    heapq.heapify(heap)
    while missing:
        promised, index = heapq.heappop(heap)
        if (gain := (covers[index] & missing).bit_count()) == -promised:
            chosen.append(covers[index])
            missing &= ~covers[index]
        elif gain:
            heapq.heappush(heap, (-gain, index))
    return _without_spare(chosen)


def _without_spare(chosen: list[int]) -> list[int]:
    """Later choices may cover all of an earlier one between them."""
    after = [0]
    for cover in reversed(chosen):
        after.append(after[-1] | cover)
    needed, before = [], 0
    for cover, later in zip(chosen, reversed(after[:-1]), strict=True):
        if cover & ~(before | later):
            needed.append(cover)
            before |= cover
    return needed


def _covers(runner: Runner, inputs: Sequence[bytes], edges_only: bool) -> Iterator[int | None]:
    """Features get bits in the order in which they turn up, which keeps the numbers short."""
    bit_of, bits = np.zeros(runner.modules.counters * CLASSES, np.int32), 1
    for stretch in survey(runner, inputs, ENDLESS_FUEL, list_edges=True):
        features = stretch.features // CLASSES if edges_only else stretch.features
        if not (columns := bit_of[features]).all():
            new = np.unique(features[columns == 0])
            bit_of[new], bits = bits + np.arange(len(new)), bits + len(new)
            columns = bit_of[features]
        table = np.zeros((len(stretch.endings), bits), bool)
        table.reshape(-1)[np.repeat(np.arange(len(table)) * bits, np.diff(stretch.bounds)) + columns] = True
        rows = np.packbits(table, axis=1, bitorder="little")
        rows[stretch.rejected] = 0
        for row, ending in zip(rows, stretch.endings.tolist(), strict=True):
            yield int.from_bytes(row.data, "little") if ending < CUT else None
