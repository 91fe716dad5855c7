"""The compares that get a probe: instructions that set a condition's flags, and calls that compare."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import FlagUse, Flow, Indexes, Mask, following, previous
from winze.binary.template import Compare, CompareProbe
from winze.binary.x86_64 import probe_code
from winze.binary.x86_64.shapes import shapes
from winze.probes.counters import Counters
from winze.probes.plan import SITE

_TWO_BUFFERS = (0, 1, 2)
_FOLDED_ROWS = 16
_COMPARING_CALLS = [
    (Compare.STRINGS, _TWO_BUFFERS, "strcmp strcasecmp strcoll strstr strcasestr strverscmp"),
    (Compare.BOUNDED_STRINGS, _TWO_BUFFERS, "strncmp strncasecmp"),
    (Compare.MEMORY, _TWO_BUFFERS, "memcmp bcmp __memcmpeq"),
    (Compare.MEMORY, (0, 2, 3), "memmem"),
]


@dataclass(frozen=True)
class Sites:
    rows: Indexes
    probes: list[CompareProbe]  # the distinct ones
    choice: Indexes  # each site's probe
    table: np.ndarray  # of SITE
    site_of_counter: Indexes  # the compare that decides each counter's edge, or -1


def _folded_differences(code_map: CodeMap, setters: Indexes) -> Indexes:
    """Compilers test several words at once by ORing their differences, which hides each from the branch."""
    code = code_map.instructions

    def those(rows: Indexes, test: Callable[[bytes], bool]) -> Indexes:
        distinct, shape = shapes(code_map, rows)
        return np.asarray(rows[np.array([test(each) for each in distinct], bool)[shape]])

    joins = those(setters, probe_code.joins_bits)
    block_starts = previous(~code.flows(Flow.NEXT))[joins]
    rows = joins[:, None] - np.arange(1, _FOLDED_ROWS)
    return those(np.unique(rows[rows > block_starts[:, None]]), probe_code.takes_difference)


def find_sites(code_map: CodeMap, moved: Mask, counters: Counters) -> Sites:
    code = code_map.instructions
    readers, setters = code_map.conditions
    candidates = np.unique(setters[moved[setters]])
    candidates = np.union1d(candidates, _folded_differences(code_map, candidates))
    distinct, shape = shapes(code_map, candidates)
    by_shape = [probe_code.compare_probe(each) for each in distinct]
    probes = [probe for probe in by_shape if probe]
    has_probe = np.array([probe is not None for probe in by_shape], bool)
    rows, choice = candidates[has_probe[shape]], (np.cumsum(has_probe) - 1)[shape[has_probe[shape]]]
    instruction_sites = len(rows)
    for kind, arguments, names in _COMPARING_CALLS:
        calls = code_map.calls_to(set(names.split()))
        calls = calls[moved[calls]]
        rows, choice = np.append(rows, calls), np.append(choice, np.full(len(calls), len(probes)))
        probes.append(probe_code.arguments_probe(kind, arguments))

    site_at = np.full(len(code) + 1, -1)
    site_at[rows] = np.arange(len(rows))
    table = np.zeros(len(rows), SITE)
    table["address"] = code.address[rows]
    table["kind"] = np.array([probe.kind for probe in probes])[choice]
    table["width"] = np.array([probe.width for probe in probes])[choice]
    table["ordered"] = code.mask(setters[code.uses(FlagUse.READS_ORDER)[readers]])[rows]

    decided_by = np.full(len(code) + 1, -1)
    decided_by[readers] = site_at[setters]
    # A comparing call decides the first branch after it.
    decided_by[following(code.flows(Flow.BRANCH))[rows[instruction_sites:]]] = site_at[
        rows[instruction_sites:]
    ]
    site_of_counter = np.full(counters.group_starts[-1], -1)
    for side in (0, 1):
        site_of_counter[counters.branch_counters + side] = decided_by[counters.branches]

    # A switch's bounds check is the last branch before its jump, and decides every case.
    guards = decided_by[previous(code.flows(Flow.BRANCH))[code_map.table_jumps]]
    is_guard = guards >= 0
    is_guard[is_guard] = (table["kind"] == Compare.INTEGERS)[guards[is_guard]] & table["ordered"][
        guards[is_guard]
    ]
    table["kind"][guards[is_guard]] = Compare.SWITCH
    guard_of = np.full(len(code), -1)
    guard_of[code_map.table_targets[is_guard]] = guards[is_guard]
    site_of_counter[counters.landing_counters] = guard_of[counters.landings]
    return Sites(rows, probes, choice, table, site_of_counter)
