"""Cohorts as Parquet: the columns as they are in memory, with the format and the targets as metadata."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl
from polars.io.plugins import register_io_source

from winze.diff.cohorts import Cohorts, Comparison, Member, Panel, Stream
from winze.errors import UsageError

FORMAT = 1
MAGIC = b"PAR1"
_KEY = "winze.cohorts"
_ROWS = 1 << 16
_OPTIONS: dict[str, Any] = {
    "compression": "zstd",
    "compression_level": 1,
    "statistics": False,
    "row_group_size": _ROWS,
}


@dataclass(frozen=True)
class _Target:
    name: str
    worker_so: str
    version: str | None


@dataclass(frozen=True)
class _Version:
    format: int


@dataclass(frozen=True)
class _Header(_Version):
    comparison: Comparison
    targets: list[_Target]


def describe(panel: Panel) -> str:
    header = _Header(FORMAT, panel.comparison, [_Target(*member) for member in panel.members])
    return msgspec.json.encode(header).decode()


def panel_from(description: str | bytes, path: Path) -> Panel:
    try:
        if (found := msgspec.json.decode(description, type=_Version).format) > FORMAT:
            raise UsageError(f"{path} has format {found}, from a newer winze.\nUpgrade winze to read it.")
        header = msgspec.json.decode(description, type=_Header)
    except (msgspec.DecodeError, ValueError):
        raise _not_cohorts(path, "it does not say which targets answered") from None
    return Panel(tuple(Member(t.name, t.worker_so, t.version) for t in header.targets), header.comparison)


def _not_cohorts(path: Path, reason: object) -> UsageError:
    return UsageError(
        f"Cannot read {path} as cohorts: {str(reason).splitlines()[0]}.\n"
        "Give a whole file that `winze diff` wrote, or JSONL."
    )


def read(path: Path) -> Stream:
    try:
        # By descriptor, or Polars would take a name with [ or * for a pattern.
        with path.open("rb") as file:
            name = f"/proc/self/fd/{file.fileno()}"
            panel = panel_from(pl.read_parquet_metadata(name).get(_KEY, ""), path)
            scan = pl.scan_parquet(name)
            if not panel.schema.items() <= scan.collect_schema().items():
                raise _not_cohorts(path, "its columns are not those of cohorts")
            # Slices, unlike a running scan, read nothing ahead of a slow consumer.
            for start in range(0, max(scan.select(pl.len()).collect().item(), 1), 2 * _ROWS):
                yield Cohorts(panel, scan.slice(start, 2 * _ROWS).collect())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _not_cohorts(path, error) from None


def write_whole(cohorts: Cohorts, file: IO[bytes]) -> None:
    encoded = io.BytesIO()  # Polars would report a full disk as an error of its own
    cohorts.table.write_parquet(encoded, metadata={_KEY: describe(cohorts.panel)}, **_OPTIONS)
    file.write(encoded.getbuffer())


def write(stream: Stream, file: IO[bytes]) -> None:
    first = next(stream, None)
    if first is None:
        first = Cohorts.from_columns(Panel(()), {"input": []})
    failures: list[BaseException] = []

    def tables(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for cohorts in chain([first], stream):
                if cohorts.panel != first.panel and len(cohorts):
                    raise UsageError(
                        "A Parquet file holds the answers of one list of targets, and these cohorts have "
                        f"{', '.join(first.panel.names)} and then {', '.join(cohorts.panel.names)}.\n"
                        "Write JSONL instead."
                    )
                if len(cohorts):
                    yield cohorts.table
        except BaseException as error:  # Polars would turn it into an error of its own
            failures.append(error)

    query = register_io_source(tables, schema=first.table.schema)
    try:
        query.sink_parquet(file, metadata={_KEY: describe(first.panel)}, **_OPTIONS)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error)) from None
    if failures:
        raise failures[0]
