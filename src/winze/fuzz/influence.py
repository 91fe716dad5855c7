"""Find which input bytes move which compares, by setting a nudged run's compares beside the original's."""

from typing import Annotated

import numpy as np

from winze.fuzz.arrays import (
    Compares,
    NumberRows,
    Runs,
    Sites,
    SmallNumbers,
    Texts,
)
from winze.fuzz.kernels import kernel, step, whole

# Changing the byte at `at` by `step` turned the operands of the original's compare `record` into these.
# For texts, `left` is the offset of the first byte that changed and `right` the side that it is on.
INFLUENCE = np.dtype([(name, "i8") for name in ("at", "step", "record", "left", "right")])
Influences = Annotated[np.ndarray, INFLUENCE, 1]
_ROWS_PER_NUDGE, _ROWS_AFTER_PARTING = 96, 16
FIRST_TEXT_KIND = 5


@step
def _is_copy(before: int, after: int, byte: int, nudge: int) -> bool:
    """Once two runs have parted, most differences have other causes. Only the byte itself is believed."""
    for shift in range(0, 64, 8):
        if before >> shift & 255 == byte and after - before == nudge << shift:
            return True
    return False


@kernel
def link_records(base: Compares, cursors: SmallNumbers, next_of_site: SmallNumbers) -> None:
    """Chain the records of each site. `cursors` must be -1 for these sites, and is left at their first."""
    for index in range(len(base) - 1, -1, -1):
        next_of_site[index] = cursors[base[index]["site"]]
        cursors[base[index]["site"]] = index


@kernel
def find_influences(
    base: Compares,
    base_texts: Texts,
    next_of_site: SmallNumbers,
    cursors: SmallNumbers,
    sites: Sites,
    nudges: NumberRows,
    runs: Runs,
    records: Compares,
    texts: Texts,
    found: Influences,
) -> int:
    """Match the n-th visit of each site in each run with its n-th in the original. Return the rows filled."""
    count = start = 0
    for run in range(len(runs)):
        end = min(whole(runs[run]["compares_end"]), len(records))
        for index in range(len(base) - 1, -1, -1):
            cursors[base[index]["site"]] = index
        limit, parted = min(count + _ROWS_PER_NUDGE, len(found)), False
        for index in range(start, end):
            record = records[index]
            site = record["site"]
            match = cursors[site] if site < len(cursors) else -1
            if match != index - start and not parted:
                limit, parted = min(limit, count + _ROWS_AFTER_PARTING), True
            if count == limit:
                break
            if match < 0:
                continue
            cursors[site] = next_of_site[match]
            original = base[match]
            left, right = whole(record["left"]), whole(record["right"])
            if sites[site]["kind"] >= FIRST_TEXT_KIND:
                old, new, right = base_texts[original["text"]], texts[record["text"] % len(texts)], -1
                for side in range(2):
                    sizes = (
                        (original["left"], record["left"])
                        if side == 0
                        else (original["right"], record["right"])
                    )
                    shared, same = min(whole(min(sizes[0], sizes[1])), old.shape[1]), 0
                    while same < shared and old[side, same] == new[side, same]:
                        same += 1
                    if same < shared or sizes[0] != sizes[1]:
                        left, right = same, side
                if right < 0:
                    continue
            else:
                unused = 64 - 8 * whole(sites[site]["width"])
                rise_left = left - whole(original["left"]) << unused >> unused
                rise_right = right - whole(original["right"]) << unused >> unused
                if not (rise_left or rise_right):
                    continue
                was, now = (original["left"], left) if rise_left else (original["right"], right)
                if parted and not _is_copy(whole(was), now, nudges[run, 2], nudges[run, 1]):
                    continue
            row = found[count]
            row["at"], row["step"], row["record"] = nudges[run, 0], nudges[run, 1], match
            row["left"], row["right"] = left, right
            count += 1
        start = end
    return count
