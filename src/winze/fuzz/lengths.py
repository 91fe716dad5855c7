"""Keep length and offset fields true when a mutation inserts or removes bytes.

Which numbers are such fields is a guess from their values. A wrong guess costs only one run.
"""

import numpy as np

from winze.fuzz.kernels import below, step, whole

_SHAPES = np.array([1, 2, -2, -2, 4, 4, -4, -4])  # a width, negative for big-endian
_REACH = 4096
_SLACK = 8  # a length may leave out this many bytes after itself


@step
def read_number(data: np.ndarray, at: int, shape: int) -> int:
    value = 0
    for index in range(abs(shape)):
        value |= whole(data[at + (index if shape > 0 else -shape - 1 - index)]) << 8 * index
    return value


@step
def write_number(data: np.ndarray, at: int, shape: int, value: int) -> None:
    for index in range(abs(shape)):
        data[at + (index if shape > 0 else -shape - 1 - index)] = value >> 8 * index


@step
def keep_lengths_true(state: np.ndarray, data: np.ndarray, size: int, place: int, growth: int) -> None:
    """The input has grown at `place` to `size` bytes."""
    shape, manner = _SHAPES[below(state, len(_SHAPES))], below(state, 4)
    width, old_size = abs(shape), size - growth
    if manner == 0 and width > 1:
        for at in range(0, min(size, _REACH) - width + 1, width):
            offset = read_number(data, at, shape)
            if place <= offset <= old_size:
                write_number(data, at, shape, max(offset + growth, place))
        return
    # Either every length that spans the place, as where they nest, or one of them.
    chosen, found = -1, 0
    at = max(place - _REACH, 0)
    while at + width <= place:
        length = read_number(data, at, shape)
        spans = place - width - _SLACK <= at + length <= old_size + 1 and length + growth >= 0
        if spans and manner == 1 and length:
            write_number(data, at, shape, length + growth)
            at += width - 1
        elif spans and (length or at + width + _SLACK // 2 == place or at + width == place):
            found += 1
            chosen = at if below(state, found) == 0 else chosen
        at += 1
    if chosen >= 0 and manner != 1:
        write_number(data, chosen, shape, read_number(data, chosen, shape) + growth)
