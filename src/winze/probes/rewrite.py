"""The two copies that fuzzing runs: one with counters, and one with compare probes as well."""

from pathlib import Path

import numpy as np

from winze.binary.codemap import CodeMap, code_map
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.x86_64 import probe_code
from winze.probes.assembler import in_module, in_region
from winze.probes.choice import Choice
from winze.probes.copier import Copier, Step, key
from winze.probes.counters import place_counters
from winze.probes.loops import closes_loop_indirectly, flow_order
from winze.probes.patches import system_call_windows
from winze.probes.plan import KIND_SHIFT, Facts, Probes
from winze.probes.selection import coverage_callbacks, is_system_library, movable, own_functions
from winze.probes.sites import Sites, find_sites

_ENTRY_POINTS = {
    *("LLVMFuzzerTestOneInput", "LLVMFuzzerInitialize"),
    *("LLVMFuzzerCustomMutator", "LLVMFuzzerCustomCrossOver", "LLVMFuzzerMutate"),
    *("__asan_init", "__hwasan_init", "__lsan_init", "__msan_init", "__tsan_init"),
}
_FUEL = in_region(0)
_MARKS = 64


def rewrite(path: Path, key: str, choice: Choice) -> tuple[Facts, dict[Probes, bytes]]:
    found = code_map(path)
    if not len(found.instructions):
        return Facts(key), {}
    wanted, matched = own_functions(path, found, choice)
    rewriter = _Rewriter(found, movable(found, wanted))
    sites = find_sites(found, rewriter.moved, rewriter.counters)
    images, site_offsets = {}, {}
    for probes in Probes:
        if probes == Probes.COMPARES:
            rewriter.add_compares(sites)
        images[probes] = rewriter.image()
        site_offsets[probes] = rewriter.offsets_of(sites.rows).astype(np.uint32)
    addresses = found.instructions.address[found.function_starts]
    facts = Facts(
        key,
        has_image=True,
        counters=int(rewriter.counters.group_starts[-1]),
        edges=rewriter.counters.edges,
        sites=sites.table,
        site_of_counter=sites.site_of_counter,
        site_offsets=site_offsets,
        strings=() if is_system_library(path) else found.strings,
        entry_points={
            name: address
            for address in addresses[~found.linker_stubs].tolist()
            for name in _ENTRY_POINTS.intersection(found.names.get(address, ()))
        },
        left=[
            (found.function_names(function) or [f"{addresses[function]:#x}"])[0]
            for function in sorted(found.unsafe)
            if wanted[function]
        ],
        matched=frozenset(matched),
        opens_libraries=not is_system_library(path) and len(found.calls_to({"dlopen"})) > 0,
    )
    return facts, images


class _Rewriter:
    def __init__(self, found: CodeMap, probed: Mask) -> None:
        self.map, self.code = found, found.instructions
        self.counters = place_counters(found, probed)
        groups = len(self.counters.group_starts) - 1
        self._counters_at = _MARKS + -(-groups // 64) * 64
        self._sites = 0
        self._copier = Copier(found, probed, self._counters_at + 4 * self.counters.group_starts[-1])
        self.moved, self._put = self._copier.moved, self._copier.assembler.put
        self.offsets_of = self._copier.offsets_of
        self._cut, system_call, self._compare = map(self._copier.thunk, range(3))

        slot = self._copier.slot
        self._put(self._cut, probe_code.CUT_THUNK, function=slot("cut"))
        self._put(system_call, probe_code.SYSTEM_CALL_THUNK, function=slot("system_call"))
        self._put(
            self._compare, probe_code.COMPARE_THUNK, function=slot("compare"), first_site=slot("first_site")
        )
        stubs = self._copier.add_stubs(self.counters.landings)
        self._fill_stubs(*stubs)
        self._add_counters()
        self._burn_fuel_in_loops(*stubs)
        self._copier.add_instructions(
            dropped=coverage_callbacks(found),
            windows=system_call_windows(found, self.moved),
            system_call_thunk=system_call,
        )

    def add_compares(self, sites: Sites) -> None:
        steps = np.where([probe.reads_result for probe in sites.probes], Step.COMPARE_RESULT, Step.COMPARE)
        self._copier.assembler.put_chosen(
            key(sites.rows, 0) | steps[sites.choice].astype(np.int64),
            [probe.code for probe in sites.probes],
            sites.choice,
            site=np.arange(len(sites.rows)) | sites.table["kind"].astype(np.int64) << KIND_SHIFT,
            log=self._compare,
            operand=in_module(self.code.reference[sites.rows]),
        )
        self._sites = len(sites.rows)

    def image(self) -> bytes:
        starts = self.counters.group_starts
        return self._copier.image(starts, marks=_MARKS, counters=self._counters_at, sites=self._sites)

    def _count(self, keys: Indexes, counters: Indexes, flags_live: Mask) -> None:
        places = in_region(self._counters_at + 4 * counters)
        self._put(keys[~flags_live], probe_code.COUNT, counter=places[~flags_live])
        kept = places[flags_live]
        self._put(keys[flags_live], probe_code.COUNT_KEEPING_FLAGS, load=kept, counter=kept)

    def _mark(self, keys: Indexes, rows: Indexes) -> None:
        self._put(keys, probe_code.MARK, mark=in_region(_MARKS + self.counters.group_of[rows]))

    def _burn_fuel_in_loops(self, taken_stubs: Indexes, landing_stubs: Indexes) -> None:
        """Where the flags are in use, a loop is left to the time-out."""
        code, landings, branches = self.code, self.counters.landings, self.counters.branches
        order = flow_order(self.map, self.moved)

        def burns(sources: Indexes, targets: Indexes) -> Mask:
            backwards = (targets >= 0) & self.moved[targets] & (order[targets] <= order[sources])
            return np.asarray(backwards & ~self.map.flags_live[targets])

        jumps = np.flatnonzero(self.moved & code.flows(Flow.JUMP))
        starts = np.setdiff1d(self.map.block_starts, self.map.function_starts, assume_unique=True)
        steps = starts[code.falls_through[starts - 1]] - 1
        indirect = closes_loop_indirectly(self.map, order, landings) & ~self.map.flags_live[landings]
        keys = [
            taken_stubs[burns(branches, code.target_row[branches])] | Step.STUB_FUEL,
            landing_stubs[indirect] | Step.STUB_FUEL,
            key(jumps[burns(jumps, code.target_row[jumps])], Step.PRELUDE),
            key(steps[burns(steps, steps + 1)], Step.COUNT_ONWARD),
        ]
        self._put(np.concatenate(keys), probe_code.BURN_FUEL, fuel=_FUEL, cut=self._cut)

    def _fill_stubs(self, taken: Indexes, landings: Indexes) -> None:
        counters = self.counters
        targets = self.code.target_row[counters.branches]
        flags_live = (targets >= 0) & self.map.flags_live[targets]
        self._count(taken | Step.STUB_COUNT, counters.branch_counters, flags_live)
        self._count(
            landings | Step.STUB_COUNT, counters.landing_counters, self.map.flags_live[counters.landings]
        )
        self._mark(landings | Step.STUB_MARK, counters.landings)

    def _add_counters(self) -> None:
        code, counters, function_of = self.code, self.counters, self.map.function_of
        entries, branches = counters.entries, counters.branches
        crossing = (code.target_row >= 0) & (function_of[code.target_row] != function_of)
        marked = np.flatnonzero(self.moved & code.mask(np.append(entries, code.target_row[crossing])))
        self._mark(key(marked), marked)
        self._count(key(entries, Step.COUNT_ENTRY), counters.entry_counters, self.map.flags_live[entries])
        live_after = np.append(self.map.flags_live, False)[branches + 1]
        self._count(key(branches, Step.COUNT_ONWARD), counters.branch_counters + 1, live_after)
