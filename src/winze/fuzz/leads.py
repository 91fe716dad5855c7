"""Leads: edits that turned a compare and met another, without reaching any new edge.

They are never saved. Solving them in turn passes walls that take several steps, such as two conditions
folded into one branch, or a loop that compares byte by byte.
"""

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.arrays import (
    Bytes,
    Compares,
    NumberRows,
    Numbers,
    Record,
    Runs,
    Sites,
    SmallNumbers,
    Texts,
)
from winze.fuzz.edits import EditRows
from winze.fuzz.kernels import kernel, step, whole

NO_LEAD, WEAK, STRONG, URGENT = range(4)
MEMORY_BYTES = 1 << 22
_MASK, _BIT, _SWITCH, _STRINGS = map(int, (Compare.MASK, Compare.BIT, Compare.SWITCH, Compare.STRINGS))
_INTEGERS = int(Compare.INTEGERS)
_TURNS = 3  # later differences belong to whatever the first ones led to
_REPAIRS = 4  # attempts for each pair of compares


@step
def _outcome(record: Record, sites: np.ndarray, texts: np.ndarray) -> int:
    """A small number for the way that a compare went. 0 is equality."""
    site = sites[record["site"]]
    unused = np.uint64(64 - 8 * whole(site["width"]))
    left, right = record["left"] << unused >> unused, record["right"] << unused >> unused
    if site["kind"] >= _STRINGS:
        text = texts[record["text"] % len(texts)]
        for at in range(min(whole(left), text.shape[1]) if left == right else 0):
            if text[0, at] != text[1, at]:
                return 1
        return int(left != right)
    if site["kind"] == _MASK:
        return 1 + int(left & right != 0)
    if site["kind"] == _BIT:
        return 1 + (whole(right >> (left & np.uint64(63))) & 1)
    if site["kind"] == _SWITCH:
        return 1 + int(left > right)
    return int((left != right) + (site["ordered"] and left > right))


@step
def _is_on_target(record: Record, sites: np.ndarray) -> bool:
    """An edit that wraps around or carries into another field turns a compare too, but with wild values."""
    site = sites[record["site"]]
    unused = 64 - 8 * whole(site["width"])
    gap = whole(record["left"] - record["right"]) << unused >> unused
    return bool(site["kind"] != _INTEGERS or -1 <= gap <= 1)


@step
def _recall(memory: np.ndarray, aimed_site: int, site: int, how: int) -> int:
    """How often before an edit for one compare has had this effect on another."""
    slot = ((aimed_site * 1000003 + site) * 100003 + how) * 0x2545F4914F6CDD1D >> 32 & len(memory) - 1
    times = whole(memory[slot])
    memory[slot] = min(times + 1, 255)
    return int(times)


@step
def _extend(streak: int, byte: int) -> int:
    """A streak is the bytes that one compare has found equal in a row: their hash, above their number."""
    return ((streak >> 8) * 1009 + byte & 0xFFFFFFFF) << 8 | streak + 1 & 255 if byte else 0


@step
def _rate_sequel(
    memory: np.ndarray,
    aimed_site: int,
    site: int,
    outcome: int,
    streak: int,
    open_ways: int,
    is_step: bool,
    scale: int,
) -> int:
    """Rate one compare that went another way because an edit did what it was meant to."""
    rating, matched = NO_LEAD, streak & 255
    if is_step and not _recall(memory, aimed_site, site, -2 - outcome - 4 * scale):
        rating = WEAK
    if matched and site == aimed_site and not _recall(memory, -2, site, streak):
        rating = STRONG if matched > 1 else WEAK  # the start of another word of a table
    if not _recall(memory, aimed_site, site, outcome * 256 + matched):
        if matched > 1:
            rating = URGENT
        elif open_ways > 0 or (open_ways < 0 and not _recall(memory, -1, site, outcome)):
            rating = STRONG
    return rating


@kernel
def rate_leads(
    base: Compares,
    base_texts: Texts,
    next_of_site: SmallNumbers,
    cursors: SmallNumbers,
    sites: Sites,
    edits: EditRows,
    frontier: int,
    runs: Runs,
    records: Compares,
    texts: Texts,
    open_ways: SmallNumbers,
    streaks: Numbers,
    memory: Bytes,
    ratings: NumberRows,
) -> None:
    """Fill in each run's rating, and the first of the original's compares that it turned."""
    start = 0
    for run in range(len(runs)):
        end = stop = min(whole(runs[run]["compares_end"]), len(records))
        aim, rating, first_turned, turns = edits[run]["aim"], NO_LEAD, -1, 0
        scale = int(np.log2(runs[run]["size"] + 1)) // 2  # a much smaller input deserves its own chance
        aimed_site = whole(base[aim]["site"])
        for index in range(len(base) - 1, -1, -1):
            cursors[base[index]["site"]] = index
        for index in range(start, end):
            record = records[index]
            site = whole(record["site"])
            if site >= len(sites) or turns == _TURNS:
                stop = index
                break
            outcome, match = _outcome(record, sites, texts), cursors[site]
            streaks[site] = _extend(streaks[site], whole(record["left"]) & 255 if outcome == 0 else 0)
            before = -1
            if match >= 0:
                cursors[site], before = next_of_site[match], _outcome(base[match], sites, base_texts)
            if before == outcome and not (match == aim and sites[site]["kind"] == _SWITCH):
                continue
            if not turns:
                first_turned = match
                if 0 <= match < aim and outcome == 0:  # the same edit was proposed for this compare too
                    aim, aimed_site = match, site
            turns += 1
            if match == aim and not _is_on_target(record, sites):
                turns = _TURNS
                continue
            if first_turned < aim and turns == 1 and before == 0 and open_ways[aimed_site] > 0:
                # On its way to a wall the edit broke an equality, such as a length or a checksum.
                rating = STRONG * (_recall(memory, aimed_site, site, -1 - 4 * scale) < _REPAIRS)
            elif first_turned == aim:
                is_step = (
                    turns == 2
                    and aim >= frontier
                    and edits[run]["length"] > 0
                    and sites[aimed_site]["kind"] != _SWITCH
                )
                rating = max(
                    rating,
                    _rate_sequel(
                        memory, aimed_site, site, outcome, streaks[site], open_ways[site], is_step, scale
                    ),
                )
        for index in range(start, stop):
            streaks[records[index]["site"]] = 0
        ratings[run, 0], ratings[run, 1], start = rating, first_turned, end
