"""Move a module's functions to a copy, which has places for probes between its instructions.

Calls and jumps inside the copy stay inside it. Function pointers keep their original values and reach
the copy through a jump patched over each function's start. docs/rewriting.md has the whole picture.
"""

import mmap
from collections.abc import Callable
from enum import IntEnum
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.template import Template
from winze.binary.x86_64 import probe_code
from winze.binary.x86_64.shapes import shapes
from winze.probes.assembler import Assembled, Assembler, in_module, in_region
from winze.probes.patches import entry_patches
from winze.probes.plan import PLAN_HEADER, SLOTS

# These look up their caller's module by the return address, so it has to be the original one.
_CALLER_SENSITIVE = {"dlopen", "dlmopen", "dlsym", "dlvsym"}
_ORIGIN_GRAIN = 4  # the table of original addresses has one entry for this many bytes of the copy
_NONE = np.zeros(0, np.int64)


class Step(IntEnum):
    """The order of the pieces that one instruction becomes. An edge's stub has those named for it."""

    SKIP_STUB = 0
    STUB_START = 1
    STUB_MARK = 2
    STUB_COUNT = 3
    STUB_FUEL = 4
    STUB_EXIT = 5
    START = 6
    COUNT_ENTRY = 7
    COMPARE = 8
    PRELUDE = 9
    INSTRUCTION = 10
    COMPARE_RESULT = 11
    COUNT_ONWARD = 12
    EXIT = 13


def key(rows: ArrayLike, step: int = Step.START) -> Indexes:
    return np.asarray(rows, np.int64) << 32 | step


def keys_after(rows: ArrayLike, numbers: Indexes) -> Indexes:
    """Keys for code that is out of line, behind all the steps of a row."""
    return key(rows, 0) | (numbers + 1) << 4


def whole_pages(size: int) -> int:
    return -(-int(size) // mmap.PAGESIZE) * mmap.PAGESIZE


class Copier:
    """The region starts with `data_size` bytes for the probes to write."""

    def __init__(self, found: CodeMap, probed: Mask, data_size: int) -> None:
        self.map, self.code = found, found.instructions
        self.moved = probed[found.function_of]
        self.assembler = Assembler()
        self._slots_at = whole_pages(data_size)
        self._landings_at = self._slots_at + whole_pages(SLOTS.itemsize)
        self._code_at = self._landings_at + whole_pages(4 * len(found.content) if probed.any() else 0)

    def slot(self, name: str) -> Indexes:
        return in_region(self._slots_at + SLOTS.fields[name][1])  # type: ignore[index]

    def thunk(self, number: int) -> Indexes:
        """The key of a routine that probes share."""
        return key([len(self.code) + number])

    def _leads_back(self, rows: Indexes) -> Mask:
        targets, function_of = self.code.target_row[rows], self.map.function_of
        return np.asarray((targets >= 0) & (targets <= rows) & (function_of[targets] == function_of[rows]))

    def add_stubs(self, landings: Indexes) -> tuple[Indexes, Indexes]:
        """Give every branch's taken side, and each landing, a stub for its probe. Return their keys."""
        code, put = self.code, self.assembler.put
        branches = np.flatnonzero(self.moved & code.flows(Flow.BRANCH))
        owners = np.append(branches, landings)
        targets = np.append(code.target_row[branches], landings)
        is_landing = np.arange(len(owners)) >= len(branches)
        loops = np.append(self._leads_back(branches), np.zeros(len(landings), bool))

        # One stub can sit right before its target and save a jump. Loops have first call on that place.
        wanted = np.flatnonzero((targets >= 0) & self.moved[targets] & (loops | ~code.fallen_into[targets]))
        wanted = wanted[np.lexsort((~is_landing[wanted], ~loops[wanted]))]
        inline = np.zeros(len(owners), bool)
        inline[wanted[np.unique(targets[wanted], return_index=True)[1]]] = True
        function_last = self.map.function_ends[self.map.function_of[owners]] - 1
        stubs = np.where(inline, key(targets, 0), keys_after(function_last, np.arange(len(owners))))

        skipped = targets[inline & code.falls_through[targets - 1]]
        put(key(skipped, Step.SKIP_STUB), probe_code.JUMP, to=key(skipped))
        put(stubs[is_landing] | Step.STUB_START, probe_code.LANDING)
        exits = self._place(np.append(code.target[branches], code.address[landings]))
        put(stubs[~inline] | Step.STUB_EXIT, probe_code.JUMP, to=exits[~inline])
        self._landings = landings
        self._taken_stubs, self._landing_stubs = stubs[~is_landing], stubs[is_landing]
        return self._taken_stubs, self._landing_stubs

    def add_instructions(
        self,
        *,
        dropped: Indexes = _NONE,
        in_place: Indexes = _NONE,
        windows: tuple[Indexes, Indexes] = (_NONE, _NONE),
        system_call_thunk: Indexes | None = None,
    ) -> None:
        """Calls can be `dropped`, or run `in_place`. `windows` are runs of rows that move without probes."""
        code, put = self.code, self.assembler.put
        pending = self.moved.copy()
        for first, last in zip(*windows, strict=True):
            pending[first : last + 1] = True
        ends = np.append(self.map.function_ends[self.moved[self.map.function_starts]] - 1, windows[1])
        ends = ends[code.falls_through[ends]]
        put(key(ends, Step.EXIT), probe_code.JUMP, to=self._place(code.end[ends]))

        def take(wanted: Mask) -> tuple[Indexes, Indexes]:
            rows = np.flatnonzero(pending & wanted)
            pending[rows] = False
            return rows, key(rows, Step.INSTRUCTION)

        is_call = code.flows(Flow.CALL, Flow.INDIRECT_CALL)
        take(is_call & code.mask(dropped))
        in_place, keys = take(is_call & code.mask(np.append(in_place, self.map.calls_to(_CALLER_SENSITIVE))))
        put(keys, probe_code.JUMP, to=in_module(code.address[in_place]))
        self._patched = np.append(entry_patches(self.map, self.moved, in_place), windows[0])
        # A call that ran in place returns to the probe that follows it.
        returns = np.isin(self._patched - 1, in_place) & ~self.map.jumped_to[self._patched]
        self._patch_keys = np.where(returns, key(self._patched - 1, Step.INSTRUCTION + 1), key(self._patched))

        self._calls = np.flatnonzero(pending & is_call)
        # Two return addresses must not share an entry in the table of original addresses.
        crowded = self._calls[(code.size[self._calls] < _ORIGIN_GRAIN) & is_call[self._calls - 1]]
        put(key(crowded, Step.PRELUDE), probe_code.SHORT_PADDING)
        for flow, template in ((Flow.CALL, probe_code.CALL), (Flow.JUMP, probe_code.JUMP)):
            rows, keys = take(code.flows(flow))
            put(keys, template, to=self._place(code.target[rows]))

        rows, _ = take(code.flows(Flow.BRANCH))
        destinations = self._place(code.target[rows])
        destinations[self.moved[rows]] = self._taken_stubs | Step.STUB_START
        self._reshape(rows, probe_code.branch, to=destinations)

        has_landings = self.map.functions_with(np.append(self._landings, self.map.table_jumps))
        dispatched = self.map.computed_jumps & has_landings[self.map.function_of]
        slots = {name: self.slot(name) for name in ("code_start", "landings", "region")}
        for keeps_flags in (False, True):
            rows, _ = take(dispatched & (self.map.flags_live == keeps_flags))
            dispatch = partial(probe_code.dispatch, keeps_flags=keeps_flags)
            self._reshape(rows, dispatch, code_size=len(self.map.content), **slots)

        if system_call_thunk is not None:
            rows, keys = take(code.flows(Flow.SYSTEM_CALL))
            put(keys, probe_code.SYSTEM_CALL, thunk=system_call_thunk)
        rows, _ = take(code.reference != 0)
        self._reshape(rows, probe_code.pc_relative, operand=in_module(code.reference[rows]))
        rows, keys = take(pending)
        self.assembler.copy(keys, self.map.content, code.address[rows] - code.address[0], code.size[rows])

    def image(self, group_starts: ArrayLike = (0,), **probe_fields: int) -> bytes:
        """The file that the runtime loads; `struct plan` in its protocol header describes it."""
        layout = self._layout = self.assembler.assemble(self._code_at)
        code = layout.code.tobytes().ljust(whole_pages(len(layout.code)), b"\0")
        origins = self._origins(layout).ljust(len(code), b"\0")
        patches = np.stack([self.code.address[self._patched], layout.offset_of(self._patch_keys)], axis=1)
        landings = self.code.address[self._landings] - self.code.address[0]
        landing_entries = np.stack(
            [landings, layout.offset_of(self._landing_stubs | Step.STUB_START)], axis=1
        )
        lists = (np.asarray(group_starts), layout.module_references, patches, landing_entries)
        fields = probe_fields | {
            "slots": self._slots_at,
            "landings": self._landings_at,
            "code": self._code_at,
            "code_size": len(code),
            "origins": self._code_at + len(code),
            "region_size": self._code_at + 2 * len(code),
            "original_start": self.code.address[0],
            "groups": len(lists[0]) - 1,
            "references": len(layout.module_references),
            "patches": len(patches),
            "landing_entries": len(landing_entries),
        }
        header = np.zeros((), PLAN_HEADER)
        for name, value in fields.items():
            header[name] = value
        first_page = header.tobytes().ljust(mmap.PAGESIZE, b"\0")
        return b"".join([first_page, code, origins, *(each.astype("<u4").tobytes() for each in lists)])

    def _reshape(self, rows: Indexes, template_for: Callable[[bytes], Template], **values: ArrayLike) -> None:
        distinct, choice = shapes(self.map, rows)
        templates = [template_for(shape) for shape in distinct]
        self.assembler.put_chosen(key(rows, Step.INSTRUCTION), templates, choice, **values)

    def offsets_of(self, rows: Indexes) -> Indexes:
        """Where instructions lie in the code of the latest image."""
        return self._layout.offset_of(key(rows, Step.INSTRUCTION)) - self._code_at

    def _place(self, addresses: Indexes) -> Indexes:
        """The copy of each address if it has one, else the original."""
        rows = self.code.at(addresses)
        return np.where((rows >= 0) & self.moved[rows], key(rows), in_module(addresses))

    def _origins(self, layout: Assembled) -> bytes:
        """The original address behind each grain of the copy, exact at the end of every call."""
        grains_before = -((layout.offsets[0] - layout.offsets) // _ORIGIN_GRAIN)
        addresses = np.append(self.code.address, 0).astype("<u4")
        origins = np.repeat(addresses.take(layout.keys >> 32, mode="clip"), np.diff(grains_before))
        call_ends = layout.offset_of(key(self._calls, Step.INSTRUCTION + 1)) - layout.offsets[0]
        origins[(call_ends - 1) // _ORIGIN_GRAIN] = addresses[self._calls]
        return origins.tobytes()
