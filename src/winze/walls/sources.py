"""The text of the source files that a binary's debug information names."""

import functools
import os
import re

from winze.binary.source import Line

_MAX_FILE_BYTES = 32 << 20
_MEMBER = re.compile(r"(?:->|\.)\s*([A-Za-z_]\w*)")
_ASSIGNED_MEMBER = re.compile(r"(?:->|\.)\s*([A-Za-z_]\w*)\s*(?:[-+|&^]?=(?!=)|\+\+|--)")
_BITWISE_AND = re.compile(rb"[\w)\]]\s*&(?!&)")
_ORDER = re.compile(rb"(?<![-<>])[<>](?![<>])")
_CHARACTER = re.compile(rb"'([^'\\]|\\[\\'nrt]|\\x[0-9a-fA-F]{2})'")
_LITERAL = re.compile(rb'"((?:[^"\\]|\\[\\"nrt0-7]|\\x[0-9a-fA-F]{2})+)"')


@functools.cache
def source_lines(file: str) -> list[bytes]:
    """Empty if the file is not there. Compilers end lines at LF, CRLF and CR alike."""
    try:
        if os.path.isfile(file) and os.path.getsize(file) <= _MAX_FILE_BYTES:
            with open(file, "rb") as source:
                return source.read(_MAX_FILE_BYTES).splitlines()
    except OSError:
        pass
    return []


def _content(lines: list[Line]) -> bytes:
    return b"".join(source_lines(lines[0].file)[lines[0].number - 1 : lines[0].number]) if lines else b""


@functools.cache
def _members(pattern: re.Pattern[str], line: Line) -> frozenset[str]:
    return frozenset(pattern.findall(_content([line]).decode(errors="replace")))


def members_read(lines: list[Line]) -> frozenset[str]:
    """The names after `.` and `->`. Machine code has only offsets, which many structures share."""
    return _members(_MEMBER, lines[0]) if lines else frozenset()


def members_written(lines: list[Line]) -> frozenset[str]:
    return _members(_ASSIGNED_MEMBER, lines[0]) if lines else frozenset()


def is_plain_variable(load: list[Line]) -> bool:
    """Whether a load's line is known, and names no member of a structure."""
    return bool(_content(load)) and not members_read(load)


def line_text(lines: list[Line]) -> str:
    return _content(lines).decode(errors="replace").strip()


def tests_bits(lines: list[Line]) -> bool:
    return bool(_BITWISE_AND.search(_content(lines))) and not _ORDER.search(_content(lines))


def string_literals(lines: list[Line]) -> list[bytes]:
    """Characters in a row count as one: hand-written code often spells a keyword out so."""
    content = _content(lines)
    found = _LITERAL.findall(content)
    if len(characters := _CHARACTER.findall(content)) > 1 and b"||" not in content:
        found.append(b"".join(characters))
    return [each.decode("unicode_escape").encode("latin-1", "replace") for each in found]
