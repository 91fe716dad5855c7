"""Alarms, for people and for scripts."""

import functools
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from winze.guard.monitor.supervisor import Alarm
from winze.report.terminal import PROGRESS, printable

if TYPE_CHECKING:
    from winze.binary.functions import Functions

MAX_ALARMS = 1000
_MAX_CALLERS = 8


@functools.cache
def _functions(path: str) -> "Functions":
    from winze.binary.functions import Functions  # slow to import

    return Functions(Path(path))


def function_at(path: str, address: int) -> str:
    return _functions(path).name_at(address)


def wrapped(words: list[str] | tuple[str, ...], indent: str) -> str:
    return textwrap.fill(" ".join(words), 100, initial_indent=indent, subsequent_indent=" " * len(indent))


class AlarmLog:
    """The same call from the same place is told once, and counted."""

    def __init__(self, kind: str, goes_on: bool) -> None:
        self._kind, self._goes_on = kind, goes_on
        self._distinct: dict[tuple[object, ...], dict[str, Any]] = {}
        self._total = 0

    @property
    def alarms(self) -> list[dict[str, Any]]:
        return list(self._distinct.values())

    def add(self, alarm: Alarm) -> None:
        self._total += 1
        key = alarm.call, tuple(alarm.places) or alarm.address
        if key in self._distinct:
            self._distinct[key]["count"] += 1
        elif len(self._distinct) < MAX_ALARMS:
            self._distinct[key] = self._tell(alarm)

    def finish(self, program: Path) -> None:
        if self._total and self._goes_on:
            PROGRESS.say(f"winze: alarms: {self._total:,}, of which {len(self._distinct):,} are shown above")
        if self._total:
            PROGRESS.say(f"Next: winze guard show {shlex.quote(str(program))}")

    def _tell(self, alarm: Alarm) -> dict[str, Any]:
        facts = described(alarm)
        first, *callers = map(printable, facts["stack"] or [hex(alarm.address)])
        fate = "let through" if self._goes_on else "stopped"
        lines = [
            f"winze: alarm: {fate} {alarm.call} in process {alarm.process}, under the {self._kind} model",
            f"  because: {printable(alarm.reason)}",
            f"  from:    {first}",
            *(f"           {frame}" for frame in callers),
        ]
        PROGRESS.say("\n".join([*lines, wrapped(alarm.allowed, "  allowed: ")] if alarm.allowed else lines))
        return facts | {"count": 1}


def described(alarm: Alarm) -> dict[str, Any]:
    places = alarm.places[: 1 + _MAX_CALLERS]
    names = [function_at(path, address - 1) for path, address in places]
    return {
        "call": alarm.call,
        "function": names[0] if names else None,
        "reason": alarm.reason,
        "allowed": alarm.allowed,
        "stack": [
            f"{name} ({Path(path).name}+{at:#x})" for name, (path, at) in zip(names, places, strict=True)
        ],
    }
