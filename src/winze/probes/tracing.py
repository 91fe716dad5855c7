"""The copy that `winze trace` runs: it records visits, and changes nothing else that a program can see."""

from itertools import product

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.x86_64 import probe_code
from winze.binary.x86_64.registers import SCRATCH, spare_registers
from winze.probes.assembler import in_region
from winze.probes.copier import Copier, Step, key, keys_after, whole_pages
from winze.probes.patches import calls_with_room
from winze.probes.selection import uses_sanitizer
from winze.probes.visits import FIRST_VISIT, VISITS, Visits, Way

_STEPS = {
    Way.ENTRY: Step.COUNT_ENTRY,
    Way.TAKEN: Step.STUB_COUNT,
    Way.NOT_TAKEN: Step.COUNT_ONWARD,
    Way.JUMP: Step.PRELUDE,
    Way.NEXT: Step.COUNT_ONWARD,
    Way.INDIRECT: Step.STUB_COUNT,
}
_FIRST_RANK = 64  # in the clock's page, but not in its cache line


def traced_image(found: CodeMap, watched: Mask, visits: Visits) -> bytes:
    clock_at = whole_pages(visits.record_bytes)
    copier = Copier(found, watched, clock_at + 1)
    code, put = found.instructions, copier.assembler.put

    keys = key(np.where(visits.way == Way.ENTRY, visits.target, visits.source), 0)
    indirect = visits.way == Way.INDIRECT
    keys[visits.way == Way.TAKEN], keys[indirect] = copier.add_stubs(visits.target[indirect])
    keys |= np.array([_STEPS[way] for way in Way])[visits.way]

    numbers = np.arange(len(visits))
    records = in_region(numbers * VISITS.itemsize)
    first_records = in_region(len(visits) * VISITS.itemsize + numbers * FIRST_VISIT.itemsize)
    thunk = copier.thunk(0)
    detours = keys_after(len(code), numbers)
    keeps_flags = (visits.target >= 0) & found.flags_live[visits.target]
    clock = in_region(clock_at)
    spares = np.append(spare_registers(found, copier.moved), -1)[visits.target]
    copier.assembler.put_chosen(
        keys,
        [
            probe_code.visit(ticks, keeps, spare)
            for spare, ticks, keeps in product((None, *SCRATCH), (False, True), (False, True))
        ],
        4 * (spares + 1) + 2 * visits.ticks + keeps_flags,
        tick=clock,
        clock=clock,
        count=records,
        stamp=records + VISITS["count"].itemsize,
        detour=detours,
        record=first_records,
        thunk=thunk,
    )
    plain = ~keeps_flags
    put(
        detours[plain], probe_code.FIRST_VISIT, record=first_records[plain], thunk=thunk, back=keys[plain] + 1
    )
    put(thunk, probe_code.FIRST_VISIT_THUNK, rank=clock + _FIRST_RANK)

    copier.add_instructions(in_place=_calls_in_place(found, copier.moved))
    return copier.image(clock=clock_at)


def _calls_in_place(found: CodeMap, moved: Mask) -> Indexes:
    """A sanitizer reads return addresses off the stack for its reports, so they must be the original ones."""
    calls = moved & found.instructions.flows(Flow.CALL, Flow.INDIRECT_CALL) & uses_sanitizer(found)
    return calls_with_room(found, moved, np.flatnonzero(calls))
