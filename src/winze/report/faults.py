"""Faults for a reader: one by one with their stacks, and as plain data."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from winze.fuzz.triage.fault import UNDEFINED, Fault, Frame
from winze.fuzz.triage.ledger import Entry, Status
from winze.report import phrases
from winze.report.terminal import printable
from winze.run.target import INPUT_MARK, OUTPUT_MARK, Target

_SHOWN_FRAMES = 12
_HEADINGS: dict[Status, str] = {
    "stateful": "These need the state that earlier runs leave behind, so one input does not reproduce them:",
    "unrepeatable": "These do not fail now, and were not examined while they did:",
    "fixed": "Fixed:",
}


def headline(fault: Fault) -> str:
    return f"{fault.kind} in {describe_frame(fault.place)}" if fault.place else fault.kind


def describe_frame(frame: Frame) -> str:
    spot = f"{_nearby(frame.file)}:{frame.line}" if frame.file else frame.spot
    return f"{frame.function} ({spot})" if frame.function else spot


def details(fault: Fault) -> Iterator[str]:
    """The stack starts at the last frame before the program's own, and a recursion is shown once."""
    if fault.message:
        yield f"  {fault.message}"
    first = next((index for index, frame in enumerate(fault.stack) if frame.is_own), 0)
    frames = list(dict.fromkeys(fault.stack[max(first - 1, 0) :]))
    while frames and not frames[-1].is_own and fault.place and fault.place.is_own:
        frames.pop()
    yield from (f"    {describe_frame(frame)}" for frame in frames[:_SHOWN_FRAMES])


def reproduction(target: Target, is_harness: bool, fault: Fault, path: Path) -> str:
    """A shell command that needs nothing of winze."""
    steps, file = [], _quoted(path)
    has_output = any(OUTPUT_MARK in argument for argument in target.command[1:])
    if needs_copy := target.extension and not target.reads_stdin:
        file = f'"$d"/input{target.extension}'
    if needs_copy or has_output:
        steps.append("d=$(mktemp -d)")
    if needs_copy or target.input_file:
        file = _quoted(target.input_file) if target.input_file else file
        steps.append(f"cp {_quoted(path)} {file}")
    words = [_quoted(target.program)]
    for argument in target.command[1:]:
        parts = [
            [part and _quoted(part) for part in each.split(INPUT_MARK)]
            for each in argument.split(OUTPUT_MARK)
        ]
        words.append('"$d"/output'.join(map(file.join, parts)) or "''")
    if target.reads_stdin:
        words += [file] if is_harness else ["<", file]
    if fault.kind == UNDEFINED:  # or it would report and carry on
        words.insert(0, "UBSAN_OPTIONS=halt_on_error=1:abort_on_error=1:print_stacktrace=1")
    return " && ".join([*steps, " ".join(words)])


def as_data(entry: Entry, folder: Path, command: str, known: bool) -> dict[str, Any]:
    fault = entry.fault
    return {
        "id": entry.id,
        "kind": fault.kind,
        **{key: getattr(fault.place, key, None) for key in ("function", "file", "line")},
        "input": str(folder / entry.smallest),
        "count": len(entry.sizes),
        "reproduces": entry.status == "failing",
        "status": entry.status,
        "known": known,
        "command": command,
        "message": fault.message or None,
        "ids": sorted(entry.ids),
        "stack": [
            {key: getattr(frame, key) for key in ("function", "file", "line", "module", "address")}
            for frame in fault.stack
        ],
    }


def listing(entries: list[Entry], data: list[dict[str, Any]], rechecked: bool) -> str:
    lines, status = [], "failing"
    for entry, facts in zip(entries, data, strict=True):
        if entry.status != status:
            status = entry.status
            lines += [_HEADINGS[status], ""]
        notes = ["still failing"] * (rechecked and status == "failing") + ["known"] * facts["known"]
        notes += [status] * (status != "failing")
        lines.append(f"{entry.id}  {headline(entry.fault)}{''.join(f'  [{note}]' for note in notes)}")
        if status != "fixed":
            lines += details(entry.fault)
        size = phrases.counted(entry.sizes[entry.smallest], "byte", "bytes")
        lines.append(f"  {phrases.counted(len(entry.sizes), 'input', 'inputs')}; the smallest has {size}:")
        lines += [f"  {facts['command']}", ""]
    failing = sum(entry.status == "failing" for entry in entries)
    others = [f"{count} {each}" for each in _HEADINGS if (count := [e.status for e in entries].count(each))]
    lines.append(", ".join([phrases.counted(failing, "distinct fault", "distinct faults"), *others]))
    return "\n".join(map(printable, lines))


def _quoted(word: str | Path) -> str:
    return shlex.quote(os.fspath(word))


def _nearby(file: str) -> str:
    return os.path.normpath(file).removeprefix(os.path.join(os.getcwd(), ""))
