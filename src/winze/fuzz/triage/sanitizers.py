"""Read a sanitizer's report: what went wrong, and the first stack in it."""

import re
from typing import NamedTuple

from winze.fuzz.triage.fault import LEAK, OUT_OF_MEMORY, UNDEFINED

_START = re.compile(rb"(?:ERROR|WARNING): \w+Sanitizer: |: runtime error: ")
_SUMMARY = re.compile(rb"^SUMMARY: \w+Sanitizer: (data race|[\w-]+)", re.MULTILINE)
_STACK = re.compile(rb"(?:^ +#\d+ 0x[0-9a-f]+ .*\n)+", re.MULTILINE)
_ADDRESS = re.compile(rb"#\d+ 0x([0-9a-f]+)")
_KINDS = {
    **{name: f"SIG{name}" for name in ("SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP")},
    **dict.fromkeys(("allocation-size-too-big", "rss-limit-exceeded"), OUT_OF_MEMORY),
}


class Report(NamedTuple):
    kind: str
    addresses: list[int]


def read_report(errors: bytes) -> Report | None:
    if not (starts := list(_START.finditer(errors))):
        return None
    report = errors[starts[-1].start() :]
    if report.startswith(b": runtime"):
        kind = UNDEFINED
    elif report.startswith(b"ERROR: Leak"):
        kind = LEAK
    elif summary := _SUMMARY.search(report):
        kind = summary[1].decode().replace(" ", "-")
    else:
        return None
    stack = _STACK.search(report)
    return Report(
        _KINDS.get(kind, kind), [int(each, 16) for each in _ADDRESS.findall(stack[0] if stack else b"")]
    )
