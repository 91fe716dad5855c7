"""Copy a module's functions with probes inline.

Calls and jumps inside the copy stay inside it. Function pointers keep their original values and reach
the copy through a jump patched over each function's start. docs/architecture.md has the whole picture.
"""

import copy
import mmap
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from winze.binary.codemap import CodeMap, code_map
from winze.binary.elf import Elf
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.x86_64 import probe_code
from winze.probes.assembler import Assembled, Assembler, in_module, in_region
from winze.probes.counters import place_counters
from winze.probes.patches import entry_patches, system_call_windows
from winze.probes.plan import KIND_SHIFT, PLAN_HEADER, SITE, SLOTS, Facts, Probes
from winze.probes.selection import is_system_library, probed_functions
from winze.probes.sites import Sites, find_sites

# These look up their caller's module by the return address, so it has to be the original one.
_CALLER_SENSITIVE = {"dlopen", "dlmopen", "dlsym", "dlvsym"}
# A libFuzzer build's own callbacks, which only its engine needs.
_COVERAGE_CALLBACK = "__sanitizer_cov_trace_"
_ENTRY_POINTS = {
    *("LLVMFuzzerTestOneInput", "LLVMFuzzerInitialize"),
    *("__asan_init", "__hwasan_init", "__lsan_init", "__msan_init", "__tsan_init"),
}
_ORIGIN_GRAIN = 4  # the table of original addresses has one entry for this many bytes of the copy
_FUEL = in_region(0)
_MARKS = 64


class Step(IntEnum):
    """The order of the pieces that one instruction becomes. An edge's stub has the first four."""

    SKIP_STUB = 0
    STUB_MARK = 1
    STUB_COUNT = 2
    STUB_FUEL = 3
    STUB_LANDING = 4
    STUB_EXIT = 5
    START = 6
    COUNT_ENTRY = 7
    COMPARE = 8
    PRELUDE = 9
    INSTRUCTION = 10
    COMPARE_RESULT = 11
    COUNT_NOT_TAKEN = 12
    EXIT = 13


def _key(rows: ArrayLike, step: int = Step.START) -> Indexes:
    return np.asarray(rows, np.int64) << 32 | step


def _pages(size: int) -> int:
    return -(-int(size) // mmap.PAGESIZE) * mmap.PAGESIZE


def rewrite(path: Path, key: str) -> tuple[Facts, dict[Probes, bytes]]:
    found = code_map(path)
    if not len(found.instructions):
        return Facts(key, 0, 0, np.zeros(0, SITE), np.zeros(0, np.int64), {}, []), dict.fromkeys(Probes, b"")
    system = is_system_library(path)
    probed = np.zeros(len(found.function_starts), bool) if system else probed_functions(found)
    rewriter = _Rewriter(Elf(path), found, probed)
    sites = find_sites(found, rewriter.moved, rewriter.counters, rewriter.code_at)
    addresses = found.instructions.address[found.function_starts]
    entry_points = {
        name: address
        for address in addresses.tolist()
        for name in _ENTRY_POINTS.intersection(found.names.get(address, ()))
    }
    left = [
        ((found.function_names(function) or [f"{addresses[function]:#x}"])[0], reason)
        for function, reason in found.unsafe.items()
        if not system
    ]
    total = int(rewriter.counters.group_starts[-1])
    facts = Facts(key, total, rewriter.counters.edges, sites.table, sites.site_of_counter, entry_points, left)
    return facts, {Probes.COUNTERS: rewriter.image(None), Probes.COMPARES: rewriter.image(sites)}


class _Rewriter:
    def __init__(self, elf: Elf, found: CodeMap, probed: Mask) -> None:
        self.map, self.code = found, found.instructions
        self.moved = probed[found.function_of]
        self.counters = place_counters(found, probed)
        self.original_start = int(self.code.address[0])
        self.original = np.zeros(self.code.end[-1] - self.original_start, np.uint8)
        for start, end in elf.code_ranges:
            content = np.frombuffer(elf.read(start, end - start), np.uint8)
            self.original[start - self.original_start :][: len(content)] = content

        groups = len(self.counters.group_starts) - 1
        self.counters_at = _MARKS + -(-groups // 64) * 64
        self.slots_at = _pages(self.counters_at + 4 * self.counters.group_starts[-1])
        self.landings_at = self.slots_at + _pages(SLOTS.itemsize)
        self.code_at_offset = self.landings_at + _pages(4 * len(self.original) if groups else 0)
        self.cut, self.system_call, self.compare = (_key([len(self.code) + thunk]) for thunk in range(3))

        self.assembler = Assembler()
        self._add_thunks()
        taken_edges = self._add_stubs()
        self._add_counters()
        self._add_instructions(taken_edges)

    def code_at(self, rows: Indexes) -> list[bytes]:
        starts = (self.code.address[rows] - self.original_start).tolist()
        original = self.original.data
        return [
            bytes(original[s : s + n]) for s, n in zip(starts, self.code.size[rows].tolist(), strict=True)
        ]

    def _slot(self, name: str) -> Indexes:
        return in_region(self.slots_at + SLOTS.fields[name][1])  # type: ignore[index]

    def _place(self, addresses: Indexes) -> Indexes:
        """The copy of each address if it has one, else the original."""
        rows = self.code.at(addresses)
        return np.where((rows >= 0) & self.moved[rows], _key(rows), in_module(addresses))

    def _add_thunks(self) -> None:
        put = self.assembler.put
        put(self.cut, probe_code.CUT_THUNK, function=self._slot("cut"))
        put(self.system_call, probe_code.SYSTEM_CALL_THUNK, function=self._slot("system_call"))
        put(
            self.compare,
            probe_code.COMPARE_THUNK,
            function=self._slot("compare"),
            first_site=self._slot("first_site"),
        )

    def _count(self, keys: Indexes, counters: Indexes, flags_live: Mask) -> None:
        places = in_region(self.counters_at + 4 * counters)
        self.assembler.put(keys[~flags_live], probe_code.COUNT, counter=places[~flags_live])
        kept = places[flags_live]
        self.assembler.put(keys[flags_live], probe_code.COUNT_KEEPING_FLAGS, load=kept, counter=kept)

    def _mark(self, keys: Indexes, rows: Indexes) -> None:
        self.assembler.put(keys, probe_code.MARK, mark=in_region(_MARKS + self.counters.group_of[rows]))

    def _burn_fuel(self, keys: Indexes) -> None:
        self.assembler.put(keys, probe_code.BURN_FUEL, fuel=_FUEL, cut=self.cut)

    def _loops_back(self, rows: Indexes) -> Mask:
        targets, function_of = self.code.target_row[rows], self.map.function_of
        backward = (targets >= 0) & (targets <= rows) & (function_of[targets] == function_of[rows])
        return np.asarray(backward & ~self.code.flags_live[targets])

    def _add_stubs(self) -> Indexes:
        """Give each taken branch and each landing a stub that counts it. Return the branches' stubs."""
        code, counters = self.code, self.counters
        branches, landings = counters.branches, counters.landings
        owners = np.append(branches, landings)
        targets = np.append(code.target_row[branches], landings)
        is_landing = np.arange(len(owners)) >= len(branches)
        loops = np.append(self._loops_back(branches), np.zeros(len(landings), bool))

        # One stub can sit right before its target and save a jump. Loops have first call on that place.
        wanted = np.flatnonzero((targets >= 0) & self.moved[targets] & (loops | ~code.fallen_into[targets]))
        wanted = wanted[np.lexsort((~is_landing[wanted], ~loops[wanted]))]
        inline = np.zeros(len(owners), bool)
        inline[wanted[np.unique(targets[wanted], return_index=True)[1]]] = True
        function_last = self.map.function_ends[self.map.function_of[owners]] - 1
        stubs = np.where(inline, _key(targets, 0), _key(function_last, 0) | (np.arange(len(owners)) + 1) << 4)

        skipped = targets[inline & code.falls_through[targets - 1]]
        self.assembler.put(_key(skipped, Step.SKIP_STUB), probe_code.JUMP, to=_key(skipped))
        flags_live = ~is_landing & (targets >= 0) & code.flags_live[targets]
        self._count(
            stubs | Step.STUB_COUNT,
            np.append(counters.branch_counters, counters.landing_counters),
            flags_live,
        )
        self._burn_fuel(stubs[loops | is_landing] | Step.STUB_FUEL)
        self._mark(stubs[is_landing] | Step.STUB_MARK, landings)
        self.assembler.put(stubs[is_landing] | Step.STUB_LANDING, probe_code.LANDING)
        exits = self._place(np.append(code.target[branches], code.address[landings]))
        self.assembler.put(stubs[~inline] | Step.STUB_EXIT, probe_code.JUMP, to=exits[~inline])
        self.landing_stubs = stubs[is_landing] | Step.STUB_MARK
        return stubs[~is_landing] | Step.STUB_MARK

    def _add_counters(self) -> None:
        code, counters, function_of = self.code, self.counters, self.map.function_of
        entries, branches = counters.entries, counters.branches
        crossing = (code.target_row >= 0) & (function_of[code.target_row] != function_of)
        marked = np.flatnonzero(self.moved & code.mask(np.append(entries, code.target_row[crossing])))
        self._mark(_key(marked), marked)
        self._count(_key(entries, Step.COUNT_ENTRY), counters.entry_counters, code.flags_live[entries])
        live_after = np.append(code.flags_live, False)[branches + 1]
        self._count(_key(branches, Step.COUNT_NOT_TAKEN), counters.branch_counters + 1, live_after)
        jumps = np.flatnonzero(self.moved & code.flows(Flow.JUMP))
        self._burn_fuel(_key(jumps[self._loops_back(jumps)], Step.PRELUDE))

    def _add_instructions(self, taken_edges: Indexes) -> None:
        code, put = self.code, self.assembler.put
        firsts, lasts = system_call_windows(self.map, self.moved, self.code_at)
        pending = self.moved.copy()
        for first, last in zip(firsts, lasts, strict=True):
            pending[first : last + 1] = True
        ends = np.append(self.map.function_ends[self.moved[self.map.function_starts]] - 1, lasts)
        ends = ends[code.falls_through[ends]]
        put(_key(ends, Step.EXIT), probe_code.JUMP, to=self._place(code.end[ends]))

        def take(wanted: Mask) -> tuple[Indexes, Indexes]:
            rows = np.flatnonzero(pending & wanted)
            pending[rows] = False
            return rows, _key(rows, Step.INSTRUCTION)

        is_call = code.flows(Flow.CALL, Flow.INDIRECT_CALL)
        callbacks = {
            n for names in self.map.names.values() for n in names if n.startswith(_COVERAGE_CALLBACK)
        }
        take(is_call & code.mask(self.map.calls_to(callbacks)))
        in_place, keys = take(is_call & code.mask(self.map.calls_to(_CALLER_SENSITIVE)))
        put(keys, probe_code.JUMP, to=in_module(code.address[in_place]))
        self.patched = np.append(entry_patches(self.map, self.moved, in_place), firsts)

        self.calls = np.flatnonzero(pending & is_call)
        # Two return addresses must not share an entry in the table of original addresses.
        crowded = self.calls[(code.size[self.calls] < _ORIGIN_GRAIN) & is_call[self.calls - 1]]
        put(_key(crowded, Step.PRELUDE), probe_code.SHORT_PADDING)
        for flow, template in ((Flow.CALL, probe_code.CALL), (Flow.JUMP, probe_code.JUMP)):
            rows, keys = take(code.flows(flow))
            put(keys, template, to=self._place(code.target[rows]))

        rows, keys = take(code.flows(Flow.BRANCH))
        destinations = self._place(code.target[rows])
        destinations[self.moved[rows]] = taken_edges
        put(
            keys,
            [probe_code.branch(probe_code.branch_opcode(each)) for each in self.code_at(rows)],
            to=destinations,
        )

        has_landings = self.map.functions_with(np.append(self.counters.landings, self.map.table_jumps))
        rows, keys = take(
            code.flows(Flow.INDIRECT_JUMP) & (code.reference == 0) & has_landings[self.map.function_of]
        )
        slots = {name: self._slot(name) for name in ("code_start", "landings", "region")}
        put(
            keys,
            [probe_code.dispatch(each) for each in self.code_at(rows)],
            code_size=len(self.original),
            **slots,
        )

        rows, keys = take(code.flows(Flow.SYSTEM_CALL))
        put(keys, probe_code.SYSTEM_CALL, thunk=self.system_call)
        rows, keys = take(code.reference != 0)
        put(
            keys,
            [probe_code.pc_relative(each) for each in self.code_at(rows)],
            operand=in_module(code.reference[rows]),
        )
        rows, keys = take(pending)
        self.assembler.copy(keys, self.original, code.address[rows] - self.original_start, code.size[rows])

    def image(self, sites: Sites | None) -> bytes:
        """The file that the runtime loads; `struct plan` in its protocol header describes it."""
        assembler = copy.deepcopy(self.assembler)
        if sites:
            steps = np.where(
                [probe.reads_result for probe in sites.probes], Step.COMPARE_RESULT, Step.COMPARE
            )
            assembler.put(
                _key(sites.rows, 0) | steps.astype(np.int64),
                [probe.code for probe in sites.probes],
                site=np.arange(len(sites.rows)) | sites.table["kind"].astype(np.int64) << KIND_SHIFT,
                log=self.compare,
                operand=in_module(self.code.reference[sites.rows]),
            )
        layout = assembler.assemble(self.code_at_offset)
        code = layout.code.tobytes().ljust(_pages(len(layout.code)), b"\0")
        origins = self._origins(layout).astype("<u4").tobytes().ljust(len(code), b"\0")
        patches = np.stack([self.code.address[self.patched], layout.offset_of(_key(self.patched))], axis=1)
        landings = self.code.address[self.counters.landings] - self.original_start
        landing_entries = np.stack([landings, layout.offset_of(self.landing_stubs)], axis=1)
        header = np.zeros((), PLAN_HEADER)
        header[()] = (
            *(_MARKS, self.counters_at, self.slots_at, self.landings_at, self.code_at_offset, len(code)),
            *(self.code_at_offset + len(code), self.code_at_offset + 2 * len(code), self.original_start),
            *(len(self.counters.group_starts) - 1, len(sites.rows) if sites else 0),
            *(len(layout.module_references), len(patches), len(landing_entries)),
        )
        lists = (self.counters.group_starts, layout.module_references, patches, landing_entries)
        return b"".join(
            [
                header.tobytes().ljust(mmap.PAGESIZE, b"\0"),
                code,
                origins,
                *(each.astype("<u4").tobytes() for each in lists),
            ]
        )

    def _origins(self, layout: Assembled) -> Indexes:
        """The original address behind each grain of the copy, exact at the end of every call."""
        grains = np.arange(layout.offsets[0], layout.offsets[-1], _ORIGIN_GRAIN)
        rows = layout.keys[np.searchsorted(layout.offsets, grains, "right") - 1] >> 32
        call_ends = layout.offset_of(_key(self.calls, Step.INSTRUCTION + 1)) - layout.offsets[0]
        rows[(call_ends - 1) // _ORIGIN_GRAIN] = self.calls
        return np.append(self.code.address, 0)[rows.clip(max=len(self.code))]
