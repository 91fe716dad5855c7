"""Growing columns, in the form that Numba reads."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


class Column:
    def __init__(self, dtype: DTypeLike) -> None:
        self._room = np.zeros(64, dtype)
        self.values = self._room[:0]

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, values: ArrayLike) -> None:
        added = np.atleast_1d(values)
        size = len(self.values) + len(added)
        if size > len(self._room):
            self._room = np.zeros(2 * size, self._room.dtype)
            self._room[: len(self.values)] = self.values
        self._room[len(self.values) : size] = added
        self.values = self._room[:size]


class Pool:
    """Byte strings end to end. String `i` lies between `bounds[i]` and `bounds[i + 1]`."""

    def __init__(self) -> None:
        self.content, self.bounds = Column(np.uint8), Column(np.int64)
        self.bounds.extend(0)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.content.values[self.bounds.values[index] : self.bounds.values[index + 1]].tobytes()

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.content.values, self.bounds.values

    def add(self, data: bytes) -> None:
        self.content.extend(np.frombuffer(data, np.uint8))
        self.bounds.extend(len(self.content))
