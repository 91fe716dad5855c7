"""Mishegos's JSONL, in and out. Whatever a cohort holds beyond the known fields comes out as it went in."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
import polars as pl

from winze.diff.cohorts import (
    COMMAND_MARK,
    MAX_TARGETS,
    STATUS_NAMES,
    UNKNOWN,
    Cohorts,
    Comparison,
    Member,
    Panel,
    Stream,
    distinct_names,
    name_of_worker,
)
from winze.errors import UsageError

if TYPE_CHECKING:
    from winze.diff.store.stencil import Stencil

MAX_LINE_BYTES = 64 << 20
_PIECE_BYTES = 16 << 20
_Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]
_Length = Annotated[int, msgspec.Meta(ge=0, le=65535)]
_Number = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Status(msgspec.Struct, frozen=True, gc=False):
    value: _Byte
    name: str


class _Output(msgspec.Struct, gc=False):
    """All that the filters need."""

    status: _Status
    ndecoded: _Length
    worker_so: str
    result: str | None = None
    len: _Number | None = None
    workerno: _Number | None = None


class _Cohort(msgspec.Struct, gc=False):
    input: str
    outputs: Annotated[list[_Output], msgspec.Meta(max_length=MAX_TARGETS)]


class _PlainStatus(_Status, frozen=True, forbid_unknown_fields=True):
    pass


class _PlainOutput(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """Exactly what Mishegos writes, which the columns hold in full."""

    status: _PlainStatus
    ndecoded: _Length
    workerno: _Number
    worker_so: str
    len: _Number
    result: str


class _PlainCohort(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    nworkers: int
    input: str
    outputs: Annotated[list[_PlainOutput], msgspec.Meta(max_length=MAX_TARGETS)]


class _Line(NamedTuple):
    cohort: _Cohort | _PlainCohort
    original: str | None


_decode = msgspec.json.Decoder(_Cohort).decode
_decode_plain = msgspec.json.Decoder(_PlainCohort).decode


def read(file: IO[bytes], origin: str) -> Stream:
    """`origin` names the file in messages."""
    number, stencil = 1, None
    for piece in _pieces(file, origin):
        if stencil is None and len(piece) >= _PIECE_BYTES:  # less is parsed sooner than Numba is loaded
            stencil = _stencil_of(piece)
        cohorts, size = stencil.read(piece) if stencil else (None, 0)
        if cohorts:
            yield cohorts
            number += len(cohorts)
        if lines := piece[size:].splitlines():
            yield from _parse(lines, number, origin)
            number += len(lines)
            stencil = None


def _stencil_of(piece: bytes) -> "Stencil | None":
    line = piece[: piece.find(b"\n") + 1]
    try:
        cohort = _decode_plain(line)
        panel = _to_columns([cohort]).panel
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if cohort.nworkers != len(panel):
        return None
    from winze.diff.store.stencil import Stencil

    return Stencil(line, panel)


def _pieces(file: IO[bytes], origin: str) -> Iterator[bytes]:
    """Whole lines, several megabytes at a time."""
    while piece := file.read(_PIECE_BYTES):
        if piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UsageError(f"{origin} is UTF-16 text, and JSON is UTF-8.\nSave it as UTF-8.")
        if len(rest := file.readline(MAX_LINE_BYTES)) == MAX_LINE_BYTES:
            raise UsageError(
                f"{origin} has a line of over {MAX_LINE_BYTES >> 20} MB.\nGive JSONL, with one cohort a line."
            )
        yield piece + rest


def _parse(lines: list[bytes], first_number: int, origin: str) -> Stream:
    try:
        cohorts = list(map(_decode_plain, lines))
        if set(map(attrgetter("nworkers"), cohorts)) == {len(cohorts[0].outputs)}:
            return iter([_to_columns(cohorts)])
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    # Line by line is slower, but it copes with irregular cohorts and can say where a fault is.
    parsed = (
        _parse_line(line, f"{origin}, line {number}")
        for number, raw in enumerate(lines, first_number)
        if (line := raw.removeprefix(codecs.BOM_UTF8).strip())
    )
    runs = (list(run) for _, run in groupby(parsed, lambda line: [o.worker_so for o in line.cohort.outputs]))
    return (_to_columns([line.cohort for line in run], [line.original for line in run]) for run in runs)


def _parse_line(line: bytes, place: str) -> _Line:
    try:
        try:
            plain = _decode_plain(line)
            parsed = _Line(plain, None if plain.nworkers == len(plain.outputs) else line.decode())
        except msgspec.ValidationError:
            parsed = _Line(_decode(line), line.decode())
        _check_statuses(output.status for output in parsed.cohort.outputs)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f"{place}: not a cohort: {error}.\n"
            "Each line must be one JSON object with `input` and `outputs`. Mend or delete that line."
        ) from None
    return parsed


def _check_statuses(statuses: Iterable[_Status]) -> None:
    for status in statuses:
        if status.name != STATUS_NAMES[min(status.value, UNKNOWN)]:
            raise ValueError(f"status {status.value} is not called {status.name!r}")


def _to_columns(cohorts: list[Any], originals: list[str | None] | None = None) -> Cohorts:
    """Raises ValueError unless all have the same targets."""
    columns: dict[str, object] = {"input": list(map(attrgetter("input"), cohorts))}
    if originals:
        columns["original"] = originals
    by_cohort = list(map(attrgetter("outputs"), cohorts))
    (width,) = set(map(len, by_cohort))
    everyones = list(chain.from_iterable(by_cohort))
    paths = []
    for position in range(width):
        outputs = everyones[position::width]
        (path,) = {output.worker_so for output in outputs}
        paths.append(path)
        statuses = [output.status for output in outputs]
        _check_statuses(set(statuses))
        columns[f"status_{position}"] = [status.value for status in statuses]
        columns[f"ndecoded_{position}"] = [output.ndecoded for output in outputs]
        columns[f"result_{position}"] = [output.result for output in outputs]
        columns[f"len_{position}"] = [output.len for output in outputs]
        columns[f"workerno_{position}"] = [output.workerno for output in outputs]
    # JSONL has no place for the comparison, but the names of programs show it.
    comparison: Comparison = "output" if any(path.startswith(COMMAND_MARK) for path in paths) else "decodings"
    members = map(Member, distinct_names(list(map(name_of_worker, paths))), paths)
    return Cohorts.from_columns(Panel(tuple(members), comparison), columns)


def encode(cohorts: Cohorts) -> bytes:
    table, outputs = cohorts.table, []
    names = pl.lit(pl.Series([*STATUS_NAMES, *[STATUS_NAMES[UNKNOWN]] * 250]))
    for position, member in enumerate(cohorts.panel.members):
        status, result = pl.col(f"status_{position}"), pl.col(f"result_{position}")
        outputs.append(
            pl.struct(
                status=pl.struct(value=status, name=names.gather(status)),
                ndecoded=f"ndecoded_{position}",
                workerno=pl.col(f"workerno_{position}").fill_null(position),
                worker_so=pl.lit(member.worker_so),
                len=pl.col(f"len_{position}").fill_null(result.str.len_chars()),
                result=result,
            ).struct.json_encode()
        )
    head = pl.struct(nworkers=len(outputs), input="input").struct.json_encode().str.strip_suffix("}")
    listed = [part for output in outputs for part in (pl.lit(","), output)][1:]
    lines = table.select(pl.concat_str(head, pl.lit(',"outputs":['), *listed, pl.lit("]}"))).to_series()
    if (irregular := table["original"].is_not_null()).any():
        rows = table.filter(irregular).iter_rows(named=True)
        lines = lines.scatter(irregular.arg_true(), list(map(_update_original, rows)))
    text = io.BytesIO()
    lines.to_frame().write_csv(text, include_header=False, quote_style="never")
    return text.getvalue()


def _update_original(row: dict[str, Any]) -> str:
    cohort = msgspec.json.decode(row["original"]) | {"input": row["input"]}
    for position, output in enumerate(cohort["outputs"]):
        if (result := row[f"result_{position}"]) is not None:
            output["result"] = result
            if (length := row[f"len_{position}"]) is not None:
                output["len"] = length
            elif isinstance(output.get("len"), int):
                output["len"] = len(result)
    return msgspec.json.encode(cohort).decode()
