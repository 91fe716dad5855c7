"""Faults in SARIF 2.1.0, for code scanning."""

import os
import urllib.parse
from pathlib import Path
from typing import Any

from winze import __version__
from winze.fuzz.triage.fault import Frame
from winze.fuzz.triage.ledger import Entry
from winze.report.faults import describe_frame, headline


def sarif(entries: list[Entry], data: list[dict[str, Any]]) -> dict[str, Any]:
    """A fault that no longer fails is left out, which is what closes its alert."""
    live = [pair for pair in zip(entries, data, strict=True) if pair[0].status in ("failing", "stateful")]
    rules = [
        {"id": kind, "shortDescription": {"text": f"{kind}, found by fuzzing"}}
        for kind in sorted({entry.fault.kind for entry, _ in live})
    ]
    tool = {"driver": {"name": "winze", "version": __version__, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "results": [_result(*pair) for pair in live]}],
    }


def _result(entry: Entry, facts: dict[str, Any]) -> dict[str, Any]:
    fault = entry.fault
    return {
        "ruleId": fault.kind,
        "level": "error" if entry.status == "failing" else "warning",
        "message": _message(f"{headline(fault)}. Reproduce it with: {facts['command']}"),
        "locations": [_location(fault.place, entry.program)],
        "stacks": [{"frames": [{"location": _location(frame, frame.module)} for frame in fault.stack]}],
        "partialFingerprints": {"winzeFault/v1": entry.id},
        "occurrenceCount": facts["count"],
        "suppressions": [{"kind": "external"}] * facts["known"],
    }


def _message(text: str) -> dict[str, str]:
    """Brackets would make links, and braces placeholders."""
    escapes = {"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": os.fsencode(text).decode(errors="replace").translate(str.maketrans(escapes))}


def _location(frame: Frame | None, binary: str) -> dict[str, Any]:
    """Code scanning wants paths that start at the checkout, which is taken to be the working folder."""
    path = Path(os.path.abspath(frame.file if frame and frame.file else binary))
    is_near = path.is_relative_to(Path.cwd())
    uri = urllib.parse.quote(os.fsencode(path.relative_to(Path.cwd()))) if is_near else path.as_uri()
    physical: dict[str, Any] = {"artifactLocation": {"uri": uri}}
    if frame and frame.line:
        physical["region"] = {"startLine": frame.line}
    return {"physicalLocation": physical} | ({"message": _message(describe_frame(frame))} if frame else {})
