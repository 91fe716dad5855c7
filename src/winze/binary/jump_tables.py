"""Find where switches and computed gotos lead.

A wrong or missing target costs coverage but never correctness: the rewritten jump looks up the
address that the program really computed, and goes to the original code if it is unknown.
"""

import numpy as np

from winze.binary.elf import Elf
from winze.binary.instructions import Flow, Indexes, Instructions, Mask
from winze.binary.x86_64.decode import table_entries

_MAX_TABLE_BYTES, _LONGEST_ENTRY = 1 << 16, 8


def find_jump_tables(
    elf: Elf, code: Instructions, function_starts: Indexes
) -> tuple[Indexes, Indexes, dict[int, int]]:
    """Return pairs of jump and target, and each jump's number of entries."""
    function_of = np.cumsum(code.mask(function_starts)) - 1
    jumps = np.flatnonzero(code.flows(Flow.INDIRECT_JUMP) & (code.reference == 0))
    mentioned = code.reference | code.constant
    # A table has no length of its own: it ends, at the latest, where other data is mentioned.
    boundaries = np.append(np.unique(mentioned), np.iinfo(np.int64).max)
    candidates = np.flatnonzero((mentioned != 0) & np.isin(function_of, function_of[jumps]))
    candidates = candidates[_starts_like_table(elf, code, candidates)]
    sizes = boundaries[np.searchsorted(boundaries, mentioned[candidates], "right")] - mentioned[candidates]
    # Hoisting can put a table's address far ahead of its jump; the next jump is the best guess.
    guesses = jumps[np.searchsorted(jumps, candidates).clip(max=len(jumps) - 1)]
    earlier = jumps[np.searchsorted(jumps, candidates) - 1]
    guesses = np.where(function_of[guesses] == function_of[candidates], guesses, earlier)

    pairs = [np.zeros((2, 0), np.int64)]
    entry_counts = {}
    for row, jump, size in zip(candidates.tolist(), guesses.tolist(), sizes.tolist(), strict=True):
        relative = bool(code.reference[row])
        rows = code.at(table_entries(elf, int(mentioned[row]), min(size, _MAX_TABLE_BYTES), relative))
        rows = rows[: np.argmin(np.append(rows >= 0, False))]
        if (function_of[rows] == function_of[row]).any():
            targets = np.unique(rows)
            pairs.append(np.stack([np.full(len(targets), jump), targets]))
            entry_counts[jump] = len(rows)
    table_jumps, table_targets = np.concatenate(pairs, axis=1)
    return table_jumps, table_targets, entry_counts


def _starts_like_table(elf: Elf, code: Instructions, rows: Indexes) -> Mask:
    """Nearly all that code mentions is other data, and its first entry gives that away."""
    keys = 2 * (code.reference | code.constant)[rows] + (code.reference[rows] != 0)
    tables, which = np.unique(keys, return_inverse=True)
    entries = (table_entries(elf, table // 2, _LONGEST_ENTRY, bool(table % 2)) for table in tables.tolist())
    return np.asarray(code.at([each[0] if len(each) else -1 for each in entries])[which] >= 0)
