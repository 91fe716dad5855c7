"""The list of functions to watch, as people and spreadsheets save it."""

import csv
import json
import re
from collections.abc import Callable
from pathlib import Path

from winze.errors import UsageError

_HEADING = re.compile(
    r"((de|un)?mangled[ _-]?)?((functions?|func|fn|symbols?|routines?)[ _-]?)?(names?|filter)?", re.IGNORECASE
)
_BRACKETLESS = re.compile(r"operator\s*(<=>|<<?=?|>>?=?)|->")
_TITLE_ROWS = 8


def read_rows(path: Path) -> list[list[str]]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the function filter {path}: {error.strerror}.") from error
    text = content.decode(json.detect_encoding(content), errors="replace")
    lines = [line for line in text.splitlines() if not line.lstrip().startswith(("#", "sep=", "```"))]
    try:
        if "\0" in text:
            raise csv.Error("it holds binary data")
        return [cells for cells in map(_cells, lines) if any(cells)]
    except csv.Error as error:
        raise UsageError(
            f"{path} is not a list of functions: {error}.\nSave it as text or CSV, one name on each line."
        ) from error


def names_in(rows: list[list[str]], is_function: Callable[[str], bool]) -> list[str]:
    """Every cell or, under a header of several columns, those of the columns that hold names."""
    for number, row in enumerate(rows[:_TITLE_ROWS]):
        if any(map(is_function, filter(None, row))):
            break
        if columns := [column for column, cell in enumerate(row) if cell and _HEADING.fullmatch(cell)]:
            rows = rows[number + 1 :]
            if len(row) > 1:
                rows = [[each[column] for column in columns if column < len(each)] for each in rows]
            break
    return list(dict.fromkeys(cell for row in rows for cell in row if cell))


def _cells(line: str) -> list[str]:
    """Split a line, but not inside the brackets of a signature that nobody quoted."""
    delimiter = next((each for each in "\t;" if each in line), ",")
    cells: list[str] = []
    for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)):
        if cells and (_is_open(cells[-1]) or (cells[-1].endswith("operator") and cell.startswith("("))):
            cells[-1] += f"{delimiter} {cell.strip()}"
        else:
            cells.append(cell.strip())
    return [cell.strip("'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}") for cell in cells]


def _is_open(name: str) -> bool:
    name = _BRACKETLESS.sub("", name)
    return sum(map(name.count, "(<[")) > sum(map(name.count, ")>]"))
