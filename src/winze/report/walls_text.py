"""Walls for a terminal and as JSON."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from winze.report.phrases import counted
from winze.report.terminal import printable
from winze.walls.advice import byte_ranges
from winze.walls.result import Cause, Location, Unreached, Wall

_WIDTH = 110
_APART = {
    Cause.OPTION: "Options: these need another argument, environment or harness",
    Cause.RESOURCE: "Resources: these need an allocation or a system call to fail",
}
_MAX_APART = {Cause.OPTION: 1.0, Cause.RESOURCE: 0.3}  # as shares of the number that is shown in full


def wall_record(wall: Wall, program: str) -> dict[str, Any]:
    values = wall.values
    return asdict(wall.location) | {
        "cause": wall.cause.value,
        "seen": values.seen or None,
        "wanted": values.wanted,
        "bytes": values.offsets,
        "behind": wall.behind,
        "fix": {"advice": wall.advice, "input": wall.fix and str(wall.fix), "crashes": wall.fix_crashes},
        "inputs": wall.inputs,
        "example": wall.example,
        "condition": values.demand or None,
        "token": values.token.hex() or None,
        "hides": wall.hides,
        "inlined_into": list(map(asdict, wall.inlined_into)),
        "program": program,
    }


def unreached_record(function: Unreached) -> dict[str, Any]:
    return asdict(function.location) | {"blocks": function.blocks}


def walls_text(walls: Sequence[Wall], programs: Sequence[str], shown: int) -> str:
    passable = [wall for wall in walls if wall.cause.is_passable]
    lines = [_tally(walls)]
    for rank, wall in enumerate(passable[:shown], 1):
        lines += ["", *_in_full(rank, wall, programs[wall.target] if len(programs) > 1 else "")]
    lines += _rest(len(passable) - shown, "")
    for cause, heading in _APART.items():
        if apart := [wall for wall in walls if wall.cause == cause]:
            count = max(int(shown * _MAX_APART[cause]), 1)
            lines += ["", heading, *(line for wall in apart[:count] for line in _in_brief(wall))]
            lines += _rest(len(apart) - count, "  ")[1:]
    return "\n".join(lines)


def unreached_text(functions: Sequence[Unreached], shown: int) -> str:
    lines = [f"{counted(len(functions), 'function is', 'functions are')} never reached"]
    lines += [f"  {each.blocks:>6,} blocks  {_place(each.location)}" for each in functions[:shown]]
    if len(functions) > shown:
        lines.append(f"  and {len(functions) - shown:,} smaller ones; --unreached lists them all")
    return "\n".join(lines)


def _tally(walls: Sequence[Wall]) -> str:
    if not walls:
        return "No walls: every branch that the corpus reaches has gone both ways, or hides nothing new."
    causes = Counter(wall.cause for wall in walls)
    return f"{counted(len(walls), 'wall', 'walls')}: " + ", ".join(
        f"{causes[each]:,} {each}" for each in Cause if causes[each]
    )


def _rest(count: int, indent: str) -> list[str]:
    return ["", f"{indent}and {count:,} more; -n shows more, and --json all"] if count > 0 else []


def _place(location: Location) -> str:
    if location.file is None:
        return printable(f"{location} in {location.function}")
    nearby = os.path.relpath(location.file)
    file = os.path.basename(location.file) if nearby.startswith("..") else nearby
    return printable(f"{file}:{location.line} in {location.function}")


def _in_full(rank: int, wall: Wall, program: str) -> Iterator[str]:
    values, at = wall.values, wall.location
    yield f"{rank}. {_place(at)}: {wall.cause}, hides {counted(wall.behind, 'block', 'blocks')}"
    texts = textwrap.dedent("\n".join(text.expandtabs() for text in wall.context.values())).split("\n")
    for number, text in zip(wall.context, texts, strict=False):
        label, is_it = (str(number), number == at.line) if at.file else (f"{number:x}", number == at.address)
        yield f"   {'>' if is_it else ' '} {label:>5} | {printable(text)[: _WIDTH - 13]}".rstrip()
    rows = {
        "inlined": " < ".join(f"{each.function} ({each})" for each in wall.inlined_into),
        "reached": f"by {counted(wall.inputs, 'input', 'inputs')}" + (program and f" of {program}"),
        "seen": values.seen_in_words,
        "wanted": values.demand,
        "from": values.offsets and f"{byte_ranges(values.offsets)} of {wall.example}",
        "hides": ", ".join([*wall.hides, *([repr(wall.says)] if wall.says else [])]),
        "advice": wall.advice,
        "passed": wall.fix and f"by {wall.fix}" + (", which then crashes" if wall.fix_crashes else ""),
    }
    yield from (
        f"   {label:<8}{printable(text)}" for label, text in rows.items() if isinstance(text, str) and text
    )


def _in_brief(wall: Wall) -> Iterator[str]:
    yield f"  {_place(wall.location)}, hides {counted(wall.behind, 'block', 'blocks')}" + printable(
        f" ({', '.join(wall.hides[:2])})" if wall.hides else ""
    )
    if wall.location.line in wall.context:
        yield f"    | {printable(wall.context[wall.location.line].expandtabs().strip())[: _WIDTH - 6]}"
    yield f"    {printable(wall.advice)}"
