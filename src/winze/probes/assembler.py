"""Lay out pieces of code and link them, a whole column of pieces at a time.

Each piece has a key, and pieces are laid out in the order of their keys, so they can be added in any
order. A *place* is a key (the first piece at or after it), an offset in the region that will hold the
code, or an address in the original module.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from winze.binary.instructions import Indexes
from winze.binary.template import Template

_IN_REGION, _IN_MODULE = 1 << 61, 1 << 62
_VALUE = _IN_REGION - 1


def in_region(offsets: ArrayLike) -> Indexes:
    return np.asarray(offsets, np.int64) | _IN_REGION


def in_module(addresses: ArrayLike) -> Indexes:
    return np.asarray(addresses, np.int64) & _VALUE | _IN_MODULE


class Assembled(NamedTuple):
    code: NDArray[np.uint8]
    keys: Indexes
    offsets: Indexes  # of each piece in the region, and of the end
    module_references: Indexes  # region offsets of distances that assume the module starts with the region

    def offset_of(self, keys: Indexes) -> Indexes:
        return self.offsets[np.searchsorted(self.keys, keys)]


class Assembler:
    def __init__(self) -> None:
        self._pool = bytearray()
        self._pieces: list[Indexes] = []  # columns: key, start in the pool, size
        self._holes: list[Indexes] = []  # columns: key, offset, anchor, value

    def copy(self, keys: Indexes, source: NDArray[np.uint8], starts: Indexes, sizes: ArrayLike) -> None:
        self._pieces.append(np.array([keys, starts + len(self._pool), sizes], np.int64))
        self._pool += source.tobytes()

    def put(self, keys: Indexes, code: Template | Sequence[Template], **values: ArrayLike) -> None:
        """Add one template at every key, or one for each key. A template need not have every hole."""
        if isinstance(code, Template):
            distinct, choice = {code: 0}, np.zeros(len(keys), np.int64)
        else:
            distinct = {}
            choice = np.array([distinct.setdefault(each, len(distinct)) for each in code], np.int64)
        sizes = np.array([len(template.code) for template in distinct], np.int64)
        source = np.frombuffer(b"".join(template.code for template in distinct), np.uint8)
        self.copy(keys, source, (np.cumsum(sizes) - sizes)[choice], sizes[choice])
        for name in {name for template in distinct for name in template.holes}:
            spots = np.array([t.holes[name][1:] if name in t.holes else (-1, 0) for t in distinct])[choice]
            holes = np.array([keys, *spots.T, np.broadcast_to(values[name], len(keys))], np.int64)
            self._holes.append(holes[:, holes[1] >= 0])

    def assemble(self, start: int) -> Assembled:
        pieces = np.concatenate(self._pieces, axis=1)
        keys, sources, sizes = pieces[:, np.argsort(pieces[0], kind="stable")]
        offsets = np.append(0, np.cumsum(sizes))
        picks = np.repeat((sources - offsets[:-1]).astype(np.int32), sizes)
        picks += np.arange(len(picks), dtype=np.int32)
        code = np.frombuffer(self._pool, np.uint8)[picks]
        layout = Assembled(code, keys, offsets + start, np.zeros(0, np.int64))

        owners, within, anchors, values = np.concatenate(self._holes, axis=1)
        pieces_at = layout.offset_of(owners)
        is_key = (anchors != 0) & (values < _IN_REGION)
        resolved = values & _VALUE
        resolved[is_key] = layout.offset_of(values[is_key])
        resolved -= np.where(anchors != 0, pieces_at + anchors, 0)
        spots = pieces_at + within
        code[(spots - start)[:, None] + np.arange(4)] = resolved.astype("<i4").view(np.uint8).reshape(-1, 4)
        return layout._replace(module_references=spots[values >= _IN_MODULE])
