"""Derive a code map from an ELF file, with or without symbols."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from winze.binary import libfuzzer
from winze.binary.codemap import CodeMap
from winze.binary.elf import Elf
from winze.binary.hazards import unsafe_functions
from winze.binary.instructions import Flow, Indexes, Instructions, Mask, previous
from winze.binary.jump_tables import find_jump_tables
from winze.binary.strings import find_strings
from winze.binary.x86_64.decode import decode


def analyse(path: Path) -> CodeMap:
    elf = Elf(path)
    frames = elf.frames
    declared = [(frame.start, frame.end) for frame in frames]
    declared += [(symbol.address, symbol.address + symbol.size) for symbol in elf.functions]
    ranges = _split(elf.code_ranges, declared)
    code = decode(elf, ranges)
    if not len(code):
        nothing = np.zeros(0, np.int64)
        return CodeMap(code, np.zeros(0, np.uint8), nothing, {}, {}, nothing, nothing, nothing, nothing, {})

    named = np.array(
        [*elf.loader_calls, *elf.stored_addresses, *(each.address for each in elf.functions)], np.int64
    )
    taken = np.concatenate([code.reference, code.constant, named])
    pointed_at = _rows(code, taken[taken != 0])
    undeclared = ~_within(code, declared)
    starts = _function_starts(code, ranges, undeclared, pointed_at)
    pads = _rows(code, np.array([pad for frame in frames for pad in frame.landing_pads], np.int64))
    jumps, targets, sizes = find_jump_tables(elf, code, starts)
    found = CodeMap(
        code, _content(elf, code), starts, _names(elf, code), {}, pointed_at, pads, jumps, targets, sizes
    )
    found = replace(found, strings=find_strings(elf, taken))
    stubs = _within(code, elf.stub_ranges)
    found = replace(
        found, unsafe=unsafe_functions(found, undeclared, _rows(code, named), stubs, elf.has_text_relocations)
    )
    return replace(found, names=found.names | libfuzzer.stripped_names(found, elf.entry))


def _content(elf: Elf, code: Instructions) -> NDArray[np.uint8]:
    content = np.zeros(code.end[-1] - code.address[0], np.uint8)
    for start, end in elf.code_ranges:
        part = np.frombuffer(elf.read(start, end - start), np.uint8)
        content[start - code.address[0] :][: len(part)] = part
    return content


def _split(code_ranges: list[tuple[int, int]], declared: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Cut the code wherever a function is declared to start or end, so that decoding restarts there."""
    cuts = np.unique(np.array(declared, np.int64))
    ranges: list[tuple[int, int]] = []
    for start, end in code_ranges:
        ranges += pairwise([start, *cuts[(cuts > start) & (cuts < end)].tolist(), end])
    return ranges


def _rows(code: Instructions, addresses: Indexes) -> Indexes:
    rows = code.at(np.unique(addresses))
    return rows[rows >= 0]


def _within(code: Instructions, ranges: list[tuple[int, int]]) -> Mask:
    bounds = np.searchsorted(code.address, np.array(ranges, np.int64).reshape(-1, 2))
    opened, closed = (np.bincount(side, minlength=len(code) + 1) for side in bounds.T)
    return np.cumsum(opened - closed)[:-1] > 0


def _function_starts(
    code: Instructions, ranges: list[tuple[int, int]], undeclared: Mask, pointed_at: Indexes
) -> Indexes:
    """Declared starts and, where nothing is declared, whatever is called or pointed at."""
    padding = code.flows(Flow.PADDING)
    range_start = code.mask(code.at([start for start, _ in ranges]))
    # Padding between functions stays with the one before it.
    first_real = ~padding & (
        previous(~padding) < np.where(range_start, np.arange(len(code)), previous(range_start))
    )
    called = code.mask(code.target_row[code.flows(Flow.CALL) & (code.target != code.end)])
    entered = called | (code.mask(pointed_at) & ~code.fallen_into)
    starts = np.where(undeclared, first_real | entered, range_start)
    starts[0] = True
    return np.flatnonzero(starts)


def _names(elf: Elf, code: Instructions) -> dict[int, list[str]]:
    names: defaultdict[int, list[str]] = defaultdict(list)
    for address, name in dict.fromkeys((symbol.address, symbol.name) for symbol in elf.functions):
        names[address].append(name)
    for slot, name in elf.slot_names.items():
        names[slot].append(name)
    stubs = np.flatnonzero(_within(code, elf.stub_ranges) & code.flows(Flow.INDIRECT_JUMP))
    for row in stubs.tolist():
        if name := elf.slot_names.get(int(code.reference[row]), ""):
            # A stub may open with a landing instruction for indirect branch tracking.
            names[int(code.address[row - code.fallen_into[row]])].append(name)
            names[int(code.address[row])].append(name)
    return dict(names)
