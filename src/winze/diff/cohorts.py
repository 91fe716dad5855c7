"""Cohorts in memory: a table with a row for each input, and flat columns for each target's answer."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import polars as pl

NONE, SUCCESS, FAILURE, CRASH, PARTIAL, UNKNOWN = range(6)
STATUS_NAMES = ("none", "success", "failure", "crash", "partial", "unknown")
MAX_TARGETS = 31  # as in Mishegos

COMMAND_MARK = "command:"  # starts the `worker_so` of a program

# `original` is null, or the JSON of a cohort that holds more or less than the columns do.
COHORT_FIELDS = {"input": pl.String(), "original": pl.String()}
# A null `len` is the length of `result`, and a null `workerno` is the target's position.
ANSWER_FIELDS = {
    "status": pl.UInt8(),
    "ndecoded": pl.UInt16(),
    "result": pl.String(),
    "len": pl.Int64(),
    "workerno": pl.Int64(),
}

Comparison = Literal["decodings", "status", "output"]


class Member(NamedTuple):
    """One of the targets that answer."""

    name: str
    worker_so: str  # what JSONL calls it
    version: str | None = None


def stock_path(name: str) -> str:
    """Where Mishegos keeps a decoder's worker, which is how its filters know the decoder."""
    name = "bfd" if name == "libopcodes" else name
    return f"./src/worker/{name}/{name}.so"


def input_bytes(digits: str) -> bytes:
    """Empty if it is not hex, which JSONL does not have to be."""
    try:
        return bytes.fromhex(digits)
    except ValueError:
        return b""


def file_version(path: Path) -> str:
    """For a file that has no version but its content."""
    with path.open("rb") as file:
        return f"sha256-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"


def name_of_worker(worker_so: str) -> str:
    if not worker_so.endswith(".so") or worker_so.startswith(COMMAND_MARK):
        return worker_so.removeprefix(COMMAND_MARK)
    return "libopcodes" if worker_so == stock_path("libopcodes") else Path(worker_so).stem


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats, since a name is the key of an answer."""
    chosen: list[str] = []
    for name in names:
        spellings = (name, *(f"{name}#{number}" for number in range(2, len(names) + 2)))
        chosen.append(next(each for each in spellings if each not in chosen))
    return chosen


@dataclass(frozen=True)
class Panel:
    """The targets of some cohorts, in order, and what they are compared by."""

    members: tuple[Member, ...]
    comparison: Comparison = "decodings"

    def __len__(self) -> int:
        return len(self.members)

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def schema(self) -> dict[str, pl.DataType]:
        return COHORT_FIELDS | {
            f"{field}_{position}": kind
            for position in range(len(self))
            for field, kind in ANSWER_FIELDS.items()
        }

    def columns(self, field: str) -> list[pl.Expr]:
        return [pl.col(f"{field}_{position}") for position in range(len(self))]


@dataclass(frozen=True)
class Cohorts:
    panel: Panel
    table: pl.DataFrame

    @classmethod
    def from_columns(cls, panel: Panel, columns: Mapping[str, object]) -> Self:
        """The columns that are left out are null."""
        schema = panel.schema
        given = pl.DataFrame(columns, schema={name: schema[name] for name in columns})
        filled = (pl.col(name) if name in columns else pl.lit(None, schema[name]) for name in schema)
        return cls(panel, given.select(map(pl.Expr.alias, filled, schema)))

    def __len__(self) -> int:
        return self.table.height

    def with_table(self, table: pl.DataFrame) -> Self:
        return replace(self, table=table)


# Cohorts travel in pieces, so that memory does not grow with their number.
Stream = Iterator[Cohorts]
