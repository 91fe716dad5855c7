"""Dictionaries for `-x`, in the format that AFL++ and libFuzzer share.

A file has one `"value"`, `name="value"` or `name@LEVEL="value"` to a line.
In a folder, each file is one token.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from winze.errors import UsageError

MAX_TOKEN_BYTES = 128
MAX_TOKENS = 65536
MAX_FILE_BYTES = 16 << 20

_SPEC = re.compile(r"(.+)@([0-9]{1,9})", re.DOTALL)
_LEVEL = re.compile(rb"@([0-9]{1,9})\s*=?\s*$")
_ESCAPE = re.compile(rb'\\(?:x([0-9A-Fa-f]{2})|([\\"])|.?)')
_HEX_SPELLINGS = {b"\\n": r"\x0a", b"\\r": r"\x0d", b"\\t": r"\x09", b"\\0": r"\x00"}
_SHOWN_CHARACTERS = 80


class _BadLine(Exception):
    """The message says what is wrong and how to fix it."""


def load_dictionaries(specs: Sequence[str]) -> list[bytes]:
    """The distinct tokens of each `FILE`, `FILE@LEVEL` or `FOLDER`, in the order given."""
    tokens: dict[bytes, None] = {}
    for spec in specs:
        try:
            tokens.update(dict.fromkeys(_load(spec)))
        except OSError as error:
            raise UsageError(
                f"Cannot read the dictionary {error.filename or spec}: {error.strerror}.\n"
                "-x takes a file of quoted tokens, or a folder with one token in each file."
            ) from None
        if len(tokens) > MAX_TOKENS:
            raise UsageError(
                f"With {spec} the dictionaries hold {len(tokens)} tokens, and the limit is {MAX_TOKENS}.\n"
                "Keep those that belong to this target's format."
            )
    return list(tokens)


def _load(spec: str) -> list[bytes]:
    if not spec:
        raise UsageError("-x was given an empty name. Name a dictionary file or folder.")
    path, level = Path(spec), 0
    if (with_level := _SPEC.fullmatch(spec)) and not path.exists():
        path, level = Path(with_level[1]), int(with_level[2])
    entries = list(_read_folder(path) if path.is_dir() else _read_file(path))
    if not entries:
        raise UsageError(f"The dictionary {path} holds no tokens. Add some, or leave out -x {spec}.")
    lowest = min(needed for needed, _ in entries)
    if lowest > level:
        raise UsageError(f"Every token in {path} is above level {level}. Use -x {path}@{lowest} or higher.")
    return [token for needed, token in entries if needed <= level]


def _read_folder(folder: Path) -> Iterator[tuple[int, bytes]]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not path.is_file():
            continue
        token = _read_at_most(path, MAX_TOKEN_BYTES + 1)
        if len(token) > MAX_TOKEN_BYTES:
            raise UsageError(
                f"{path} is longer than {MAX_TOKEN_BYTES} bytes, the limit for a token.\n"
                "Each file in a -x folder is one token. If this one is a list of tokens, give it to -x "
                "itself; if it is a sample input, put it among the seeds (-i)."
            )
        if token:
            yield 0, token


def _read_file(path: Path) -> Iterator[tuple[int, bytes]]:
    text = _read_at_most(path, MAX_FILE_BYTES + 1)
    if len(text) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, the limit for a dictionary. Shorten it.")
    for number, line in enumerate(text.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        line = line.strip()
        if not line or line.startswith(b"#"):
            continue
        try:
            yield _parse(line)
        except _BadLine as problem:
            shown = line.decode(errors="replace")[:_SHOWN_CHARACTERS]
            shown = "".join(character if character.isprintable() else "?" for character in shown)
            raise UsageError(f"{path}, line {number}: {problem}\n  {shown}") from None


def _read_at_most(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _parse(line: bytes) -> tuple[int, bytes]:
    """The level and the token. The value runs from the first quote to the last."""
    if b"\0" in line:
        raise _BadLine(r"there is a zero byte. Save the file as UTF-8, and write a zero in a token as \x00.")
    name, _, rest = line.partition(b'"')
    value, closing_quote, after = rest.rpartition(b'"')
    if not closing_quote:
        raise _BadLine('a token needs a plain double quote at each end. Write "value" or name="value".')
    if after:
        raise _BadLine("there is text after the closing quote. Remove it, or give a comment its own line.")
    token = _ESCAPE.sub(_unescape, value)
    if not token:
        raise _BadLine("the token is empty. Remove the line.")
    if len(token) > MAX_TOKEN_BYTES:
        raise _BadLine(f"the token has {len(token)} bytes, and the limit is {MAX_TOKEN_BYTES}. Split it.")
    level = _LEVEL.search(name)
    return int(level[1]) if level else 0, token


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return bytes([int(escape[1], 16)])
    if escape[2]:
        return escape[2]
    if spelling := _HEX_SPELLINGS.get(escape[0]):
        raise _BadLine(f"{escape[0].decode()} is not an escape in a dictionary. Write {spelling}.")
    raise _BadLine(r"a backslash must begin \\, \" or \x with two hex digits. Write \\ for a backslash.")
