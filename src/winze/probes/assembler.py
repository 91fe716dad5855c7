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
_PIECES_AT_ONCE = 1 << 13  # so that the index of their bytes stays in the processor's cache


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
        self._holes: list[Indexes] = []  # columns: piece, offset, anchor, value

    def copy(self, keys: Indexes, source: NDArray[np.uint8], starts: Indexes, sizes: ArrayLike) -> None:
        self._pieces.append(np.array([keys, starts + len(self._pool), sizes], np.int64))
        self._pool += source.tobytes()

    def put(self, keys: Indexes, template: Template, **values: ArrayLike) -> None:
        self.put_chosen(keys, [template], np.zeros(len(keys), np.int64), **values)

    def put_chosen(
        self, keys: Indexes, distinct: Sequence[Template], choice: Indexes, **values: ArrayLike
    ) -> None:
        """Add the template that `choice` gives for each key. A template need not have every hole."""
        sizes = np.array([len(template.code) for template in distinct], np.int64)
        source = np.frombuffer(b"".join(template.code for template in distinct), np.uint8)
        pieces = np.arange(len(keys)) + sum(each.shape[1] for each in self._pieces)
        self.copy(keys, source, (np.cumsum(sizes) - sizes)[choice], sizes[choice])
        for name in {name for template in distinct for name in template.holes}:
            spots = np.array([t.holes[name][1:] if name in t.holes else (-1, 0) for t in distinct])[choice]
            holes = np.array([pieces, *spots.T, np.broadcast_to(values[name], len(keys))], np.int64)
            self._holes.append(holes[:, holes[1] >= 0])

    def assemble(self, start: int) -> Assembled:
        self._pieces = [np.concatenate(self._pieces, axis=1)]
        keys, sources, sizes = self._pieces[0]
        order = np.argsort(keys, kind="stable")
        offsets = np.append(0, np.cumsum(sizes[order]))
        code, pool = np.empty(offsets[-1], np.uint8), np.frombuffer(self._pool, np.uint8)
        for first in range(0, len(order), _PIECES_AT_ONCE):
            part, bounds = order[first:][:_PIECES_AT_ONCE], offsets[first:][: _PIECES_AT_ONCE + 1]
            picks = np.repeat(sources[part] - bounds[:-1], sizes[part]) + np.arange(bounds[0], bounds[-1])
            code[bounds[0] : bounds[-1]] = pool[picks]
        layout = Assembled(code, keys[order], offsets + start, np.zeros(0, np.int64))

        placed_at = np.empty_like(order)
        placed_at[order] = layout.offsets[:-1]
        word_at: NDArray[np.int32] = np.ndarray(len(code) - 3, "<i4", code, strides=(1,))
        module_references = []
        for pieces, within, anchors, values in self._holes:
            is_key = (anchors != 0) & (values < _IN_REGION)
            resolved = values & _VALUE
            resolved[is_key] = layout.offset_of(values[is_key])
            pieces_at = placed_at[pieces]
            word_at[pieces_at + within - start] = resolved - np.where(anchors != 0, pieces_at + anchors, 0)
            module_references.append((pieces_at + within)[values >= _IN_MODULE])
        return layout._replace(module_references=np.concatenate(module_references))
