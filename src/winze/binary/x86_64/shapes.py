"""Instructions that differ only in how far away their target or operand lies have the same shape.

A module has far fewer shapes than instructions, so each shape gets its template once.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Indexes

_WIDTH = 16  # the longest instruction, and its size
_IMMEDIATE_SIZES = (0, 1, 2, 4)  # what can follow a displacement


def shapes(found: CodeMap, rows: Indexes) -> tuple[list[bytes], Indexes]:
    """The distinct shapes, as instructions with zero for a distance, and each row's shape."""
    code = found.instructions
    sizes = code.size[rows].astype(np.int64)
    padded = np.append(found.content, np.zeros(_WIDTH, np.uint8))
    table = sliding_window_view(padded, _WIDTH)[code.address[rows] - code.address[0]]
    kept = np.where(code.target[rows] == 0, sizes, np.where(sizes > 5, sizes - 4, sizes - 1))
    table[np.arange(_WIDTH) >= kept[:, None]] = 0

    relative = np.flatnonzero(code.reference[rows])
    distances = (
        (code.reference[rows] - code.end[rows])[relative].astype("<i4").view(np.uint8).reshape(-1, 1, 4)
    )
    places = (sizes[relative, None] - 4 - _IMMEDIATE_SIZES).clip(min=0)[:, :, None] + np.arange(4)
    fits = (table[relative[:, None, None], places] == distances).all(axis=2)
    # Where other bytes happen to equal the distance, the instruction stays a shape of its own.
    sure = fits.sum(axis=1) == 1
    table[relative[sure, None], places[sure][fits[sure]]] = 0

    table[:, -1] = sizes
    halves = table.view(np.int64)
    order = np.lexsort(halves.T)
    is_new = np.append(True, np.diff(halves[order], axis=0).any(axis=1))[: len(rows)]
    choice = np.empty(len(rows), np.int64)
    choice[order] = np.cumsum(is_new) - 1
    return [each[: each[-1]].tobytes() for each in table[order[is_new]]], choice
