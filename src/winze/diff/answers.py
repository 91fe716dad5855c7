"""Cohorts of decoders as plain arrays, which is how the compiled loops read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from winze.diff.cohorts import Cohorts, Panel
from winze.diff.strings import end_to_end, to_strings
from winze.fuzz.kernels import kernel, move

# A code is a row of bytes: a candidate instruction, zeros, and last its size.
MAX_CODE = SIZE_AT = 15
CODE_BYTES = 16


class Said(NamedTuple):
    """One decoder's answers. Its text for code `i` lies between `bounds[i]` and `bounds[i + 1]`."""

    statuses: np.ndarray
    lengths: np.ndarray
    bounds: np.ndarray
    text: np.ndarray


class Answers(NamedTuple):
    """The same for all decoders, with one row of each array for a decoder."""

    codes: np.ndarray
    statuses: np.ndarray
    lengths: np.ndarray
    bounds: np.ndarray
    text: np.ndarray


def pack_codes(inputs: Sequence[bytes]) -> np.ndarray:
    rows = (code.ljust(MAX_CODE, b"\0") + bytes([len(code)]) for code in inputs)
    return np.frombuffer(bytearray().join(rows), np.uint8).reshape(-1, CODE_BYTES)


def combine(codes: np.ndarray, everyones: Sequence[Said]) -> Answers:
    """Only the codes that all have answered."""
    count = min((len(said.statuses) for said in everyones), default=len(codes))
    shape = (len(everyones), count)
    statuses, lengths = np.empty(shape, np.uint8), np.empty(shape, np.uint16)
    bounds, start = np.empty((len(everyones), count + 1), np.int64), 0
    for row, said in enumerate(everyones):
        statuses[row], lengths[row] = said.statuses[:count], said.lengths[:count]
        np.add(said.bounds[: count + 1], start, bounds[row], dtype=np.int64)
        start += len(said.text)
    text = np.concatenate([*(said.text for said in everyones), np.zeros(1, np.uint8)])
    return Answers(codes[:count], statuses, lengths, bounds, text)


def from_table(cohorts: Cohorts) -> Answers:
    table, everyones = cohorts.table, []
    for position in range(len(cohorts.panel)):
        statuses, lengths = (
            table[f"{field}_{position}"].fill_null(0).to_numpy() for field in ("status", "ndecoded")
        )
        everyones.append(Said(statuses, lengths, *end_to_end(table[f"result_{position}"].fill_null(""))))
    codes = np.zeros((len(table), CODE_BYTES), np.uint8)
    _read_hex(*end_to_end(table["input"]), codes)
    return combine(codes, everyones)


@kernel
def _read_hex(bounds: np.ndarray, digits: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(codes)):
        size = min((bounds[row + 1] - bounds[row]) // 2, MAX_CODE)
        for at in range(2 * size):
            digit = digits[bounds[row] + at]
            codes[row, at // 2] = codes[row, at // 2] << 4 | (digit & 15) + 9 * (digit >> 6)
        codes[row, SIZE_AT] = size


def to_table(panel: Panel, answers: Answers, rows: np.ndarray) -> Cohorts:
    codes, bounds = answers.codes[rows], np.zeros(len(rows) + 1, np.int64)
    digits = np.frombuffer(
        codes[np.arange(CODE_BYTES) < codes[:, SIZE_AT:]].tobytes().hex().encode(), np.uint8
    )
    np.cumsum(2 * codes[:, SIZE_AT], out=bounds[1:])
    columns: dict[str, object] = {"input": to_strings(bounds, digits)}
    text = np.empty(len(answers.text), np.uint8)
    for position, theirs in enumerate(answers.bounds):
        _gather(answers.text, theirs, rows, text, bounds)
        columns[f"status_{position}"] = answers.statuses[position, rows]
        columns[f"ndecoded_{position}"] = answers.lengths[position, rows]
        columns[f"result_{position}"] = to_strings(bounds, text, errors="replace")
    return Cohorts.from_columns(panel, columns)


@kernel
def _gather(
    source: np.ndarray, ends: np.ndarray, rows: np.ndarray, text: np.ndarray, bounds: np.ndarray
) -> None:
    for index, row in enumerate(rows):
        move(text, bounds[index], source, ends[row], ends[row + 1] - ends[row])
        bounds[index + 1] = bounds[index] + ends[row + 1] - ends[row]
