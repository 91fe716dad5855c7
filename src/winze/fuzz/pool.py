"""Growing columns, in the form that Numba reads."""

import numpy as np
from numpy.typing import DTypeLike


class Column:
    def __init__(self, dtype: DTypeLike) -> None:
        self._room = np.zeros(64, dtype)
        self.values = self._room[:0]

    def __len__(self) -> int:
        return len(self.values)

    def append(self, value: float) -> None:
        self._grow(1)[0] = value

    def extend(self, values: np.ndarray) -> None:
        self._grow(len(values))[:] = values

    def _grow(self, count: int) -> np.ndarray:
        size = len(self.values)
        if size + count > len(self._room):
            self._room = np.zeros(2 * (size + count), self._room.dtype)
            self._room[:size] = self.values
        self.values = self._room[: size + count]
        return self.values[size:]


class Pool:
    """Byte strings end to end. String `i` lies between `bounds[i]` and `bounds[i + 1]`."""

    def __init__(self) -> None:
        self.content, self.bounds = Column(np.uint8), Column(np.int64)
        self.bounds.append(0)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.content.values[self.bounds.values[index] : self.bounds.values[index + 1]].tobytes()

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.content.values, self.bounds.values

    def add(self, data: bytes) -> None:
        self.content.extend(np.frombuffer(data, np.uint8))
        self.bounds.append(len(self.content))
