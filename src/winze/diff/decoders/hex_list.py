"""A list of candidates: one instruction's bytes on each line, as hex."""

import re

import numpy as np

from winze.diff.answers import MAX_CODE, pack_codes
from winze.errors import UsageError

_DECORATION = re.compile(r"0x|\\x|[\"',;]", re.IGNORECASE)
_MAX_LINE = 1 << 16


def read_codes(name: str) -> np.ndarray:
    """`-` is standard input."""
    origin, inputs = "standard input" if name == "-" else name, []
    try:
        with open(
            0 if name == "-" else name, encoding="utf-8-sig", errors="replace", closefd=name != "-"
        ) as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                if digits := _DECORATION.sub(" ", line.partition("#")[0]).strip():
                    inputs.append(_code(digits, f"{origin}, line {number}"))
    except OSError as error:
        raise UsageError(
            f"Cannot read {origin}: {error.strerror}.\nCheck the path and its permissions."
        ) from None
    if not inputs:
        raise UsageError(f"{origin} lists no candidates.\nPut one on each line, as hex: 4889e5")
    return pack_codes(inputs)


def _code(digits: str, place: str) -> bytes:
    try:
        code = bytes.fromhex(" ".join(digits.split()))
    except ValueError:
        advice = (
            "Save the file as UTF-8."
            if "\0" in digits
            else "Write a candidate as 4889e5, and a comment after #."
        )
        raise UsageError(f"{place}: {digits[:60]!r} is not pairs of hex digits.\n{advice}") from None
    if len(code) > MAX_CODE:
        raise UsageError(
            f"{place}: {len(code)} bytes are more than an instruction can have.\nGive {MAX_CODE} at most."
        )
    return code
