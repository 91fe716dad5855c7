"""Cohorts of decoders as plain arrays, which is how the compiled loops read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from winze.diff.cohorts import Cohorts, Panel
from winze.fuzz.kernels import kernel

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
        everyones.append(Said(statuses, lengths, *_end_to_end(table[f"result_{position}"].fill_null(""))))
    codes = np.zeros((len(table), CODE_BYTES), np.uint8)
    _read_hex(*_end_to_end(table["input"]), codes)
    return combine(codes, everyones)


def _end_to_end(strings: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(strings.str.len_bytes().to_numpy(), out=bounds[1:])
    return bounds, np.frombuffer(strings.str.join("").cast(pl.Binary).item(), np.uint8)


@kernel
def _read_hex(bounds: np.ndarray, digits: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(codes)):
        size = min((bounds[row + 1] - bounds[row]) // 2, MAX_CODE)
        for at in range(2 * size):
            digit = digits[bounds[row] + at]
            codes[row, at // 2] = codes[row, at // 2] << 4 | (digit & 15) + 9 * (digit >> 6)
        codes[row, SIZE_AT] = size


def to_table(panel: Panel, answers: Answers, rows: np.ndarray) -> Cohorts:
    codes = answers.codes[rows]
    digits = _split(codes.tobytes().hex("\0", CODE_BYTES), len(rows))
    columns: dict[str, object] = {"input": digits.str.slice(0, pl.Series(codes[:, SIZE_AT] * 2))}
    for position, bounds in enumerate(answers.bounds):
        room = np.empty(bounds[-1] - bounds[0] + len(rows), np.uint8)
        size = _join_texts(answers.text, bounds, rows, room)
        columns[f"status_{position}"] = answers.statuses[position, rows]
        columns[f"ndecoded_{position}"] = answers.lengths[position, rows]
        columns[f"result_{position}"] = _split(str(room[:size].data, errors="replace"), len(rows))
    return Cohorts.from_columns(panel, columns)


def _split(joined: str, count: int) -> pl.Series:
    return pl.Series(joined.split("\0")[:count], dtype=pl.String)


@kernel
def _join_texts(text: np.ndarray, bounds: np.ndarray, rows: np.ndarray, joined: np.ndarray) -> int:
    size = 0
    for row in rows:
        for byte in text[bounds[row] : bounds[row + 1]]:
            joined[size] = byte
            size += byte != 0
        joined[size] = 0
        size += 1
    return size
