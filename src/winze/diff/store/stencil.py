"""Read JSONL many times faster than a JSON parser can, by laying one line over the others as a stencil.

A program writes all its lines alike but for their values. Whatever does not fit is left to the parser.
"""

import re

import numpy as np

from winze.diff.cohorts import STATUS_NAMES, UNKNOWN, Cohorts, Panel
from winze.diff.strings import to_strings
from winze.fuzz.kernels import kernel, step, whole

_VALUE = re.compile(rb'"(\w+)"\s*:\s*(?:"((?:[^"\\]|\\.)*)"|(-?\d+))')
_FIELDS = (b"value", b"ndecoded", b"workerno", b"len", b"name", b"result", b"input")
_NAME, _RESULT = _FIELDS.index(b"name"), _FIELDS.index(b"result")
_NAMES_AS_NUMBERS = np.array([int.from_bytes(name.encode()) for name in STATUS_NAMES])
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_QUOTE, _BACKSLASH, _MINUS, _ZERO, _SPACE = b'"\\-0 '
_WORD = 8
_NO_FIT = -1


class Stencil:
    def __init__(self, line: bytes, panel: Panel) -> None:
        """`line` has its line break, and holds a cohort of the panel with exactly the usual fields."""
        self._panel, self._line = panel, line
        holes, start, seen = [], 0, [0] * len(_FIELDS)
        for found in _VALUE.finditer(line):
            if found[1] in _FIELDS:
                field, (begin, end) = _FIELDS.index(found[1]), found.span(found.lastindex or 0)
                holes.append((start, begin, field, seen[field]))
                start, seen[field] = end, seen[field] + 1
        # Each row is a stretch of the line that must match, and the field and position of the hole after it.
        self._holes = np.array([*holes, (start, len(line), _NO_FIT, 0)])
        self._is_whole = seen == [len(panel)] * (len(_FIELDS) - 1) + [1]
        self._shortest = int((self._holes[:, 1] - self._holes[:, 0]).sum())
        self._text = np.empty((len(panel) + 1, 0), np.uint8)

    def read(self, piece: bytes) -> tuple[Cohorts | None, int]:
        """The cohorts of the first lines that fit, and their size in bytes."""
        if not self._is_whole:
            return None, 0
        width, most = len(self._panel), len(piece) // self._shortest + 1
        numbers = np.empty((_RESULT, width, most), np.int64)
        bounds = np.zeros((width + 1, most + 1), np.int64)
        if self._text.shape[1] < len(piece):
            self._text = np.empty((width + 1, 2 * len(piece)), np.uint8)
        rows, size = _scan(*_views(piece), *_views(self._line), self._holes, numbers, bounds, self._text)
        statuses, lengths, workers, sizes, names = numbers[:, :, :rows]
        is_sound = (statuses >= 0) & (statuses <= UNKNOWN) & (lengths >= 0) & (lengths < 1 << 16)
        if not rows or not is_sound.all() or (_NAMES_AS_NUMBERS[statuses] != names).any():
            return None, 0
        try:
            *results, inputs = map(to_strings, bounds[:, : rows + 1], self._text)
        except UnicodeDecodeError:
            return None, 0
        columns: dict[str, object] = {"input": inputs}
        for at, result in enumerate(results):
            columns[f"status_{at}"] = statuses[at].astype(np.uint8)
            columns[f"ndecoded_{at}"] = lengths[at].astype(np.uint16)
            columns |= {f"result_{at}": result, f"len_{at}": sizes[at], f"workerno_{at}": workers[at]}
        return Cohorts.from_columns(self._panel, columns), size


def _views(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Its bytes, and the eight bytes from each of them on."""
    count = max(len(data) - _WORD + 1, 0)
    return np.frombuffer(data, np.uint8), np.ndarray((count,), np.int64, data, strides=(1,))


@kernel
def _scan(
    data: np.ndarray,
    data_words: np.ndarray,
    line: np.ndarray,
    line_words: np.ndarray,
    holes: np.ndarray,
    numbers: np.ndarray,
    bounds: np.ndarray,
    text: np.ndarray,
) -> tuple[int, int]:
    row = done = at = 0
    while True:
        for hole in range(len(holes)):
            start, end, field, position = holes[hole, 0], holes[hole, 1], holes[hole, 2], holes[hole, 3]
            shift, differs = at - start, 0
            at += end - start
            if at > len(data):
                return row, done
            if end - start >= _WORD:
                for place in range(start, end, _WORD):
                    place = min(place, end - _WORD)
                    differs |= line_words[place] ^ data_words[place + shift]
            else:
                for place in range(start, end):
                    differs |= line[place] != data[place + shift]
            if field >= _RESULT:
                column = position if field == _RESULT else len(text) - 1
                at, bounds[column, row + 1] = _string(data, at, text[column], bounds[column, row])
            elif field != _NO_FIT:
                at, numbers[field, position, row] = _name(data, at) if field == _NAME else _number(data, at)
            if differs or at == _NO_FIT:
                return row, done
        row, done = row + 1, at


@step
def _number(data: np.ndarray, at: int) -> tuple[int, int]:
    is_negative = at < len(data) and data[at] == _MINUS
    start = at = at + is_negative
    value = 0
    while at < len(data) and _ZERO <= data[at] < _ZERO + 10:
        value, at = value * 10 + whole(data[at]) - _ZERO, at + 1
    fits = 0 < at - start < 19 and (at - start == 1 or data[start] != _ZERO)
    return at if fits else _NO_FIT, -value if is_negative else value


@step
def _name(data: np.ndarray, at: int) -> tuple[int, int]:
    value, end = 0, min(at + 8, len(data))
    while at < end and data[at] > _QUOTE:
        value, at = value << 8 | whole(data[at]), at + 1
    return at, value


@step
def _string(data: np.ndarray, at: int, text: np.ndarray, size: int) -> tuple[int, int]:
    while at + 1 < len(data) and data[at] != _QUOTE:
        byte = data[at]
        if byte == _BACKSLASH:
            byte, at = _ESCAPED[data[at + 1]], at + 1
            if not byte:
                return _NO_FIT, size
        elif byte < _SPACE:
            return _NO_FIT, size
        text[size] = byte
        at, size = at + 1, size + 1
    return at, size
