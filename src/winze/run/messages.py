"""Pick the line of a program's output that tells best what it made of an input."""

import os
import re

_TAIL_BYTES = 16384
_MAX_LENGTH = 300
_SANITIZER_VERDICT = re.compile(rb"^SUMMARY: \w+Sanitizer: .*|runtime error: .*", re.MULTILINE)
_BUILD_ID = re.compile(rb" \(BuildId: \w+\)")
_TWO_WORDS = re.compile(rb"[A-Za-z]{2}\W+[A-Za-z]{2}")


def tail(fd: int, size: int = _TAIL_BYTES) -> bytes:
    return os.pread(fd, size, max(os.fstat(fd).st_size - size, 0))


def message(errors: bytes, output_size: int, data: bytes) -> str:
    """The last sentence on standard error that is not an echo of the input."""
    lines = [line.strip() for line in reversed(errors.splitlines()) if line.strip()]
    own = [line for line in lines[:20] if line not in data]
    candidates = [*_SANITIZER_VERDICT.findall(errors), *filter(_TWO_WORDS.search, own), *own]
    if candidates:
        return _BUILD_ID.sub(b"", candidates[0])[:_MAX_LENGTH].decode(errors="backslashreplace")
    return f"wrote {output_size:,} bytes" if output_size else ""
