"""bblockReport.txt and trace.json."""

import json
import os
import shlex
import signal
from collections.abc import Iterable, Iterator, Sequence

from winze.report.terminal import printable
from winze.trace.result import Block, Function, Trace


def summary(trace: Trace) -> list[str]:
    blocks = trace.blocks
    ran = [block for block in blocks if block.count]
    functions = sum(function.ran for function in trace.functions)
    lines = [
        f"The program {_ending(trace.status)} after {trace.seconds:.3f} s.",
        f"{len(ran):,} of {len(blocks):,} watched blocks ran, "
        f"in {functions:,} of {len(trace.functions):,} functions.",
    ]
    if ran:
        newest, last = (
            max(ran, key=lambda block: block.first or 0),
            max(ran, key=lambda block: block.last or 0),
        )
        quiet = max(trace.seconds - (newest.first_seconds or 0), 0)
        lines += [
            f"The last new block appeared at {newest.first_seconds:.6f} s, {quiet:.3f} s before the end: "
            + _described(newest),
            f"The last block visited: {_described(last)}",
        ]
    return [printable(line) for line in lines]


def text(trace: Trace) -> str:
    lines = [f"Trace of {shlex.join(trace.command)}", "", *summary(trace)]
    ran = [function for function in trace.functions if function.ran]
    ran.sort(key=lambda function: min(block.first for block in function.blocks if block.first))

    lines += _heading(
        "Seen Order", "For each function, its blocks in the order in which they were first reached."
    )
    for function in ran:
        lines += _seen(function)

    lines += _heading(
        "Last Visited Order", "Blocks by their last visit. The final row is the high-water mark."
    )
    visited = sorted((block for block in trace.blocks if block.last), key=lambda block: block.last or 0)
    lines += _table(
        ("last", "about s", "count", "address", "function and source"),
        ((str(b.last), f"{b.last_seconds:.3f}", f"{b.count:,}", hex(b.address), _origin(b)) for b in visited),
    )

    if idle := [function for function in trace.functions if not function.ran]:
        lines += _heading("Never Ran", "Watched functions that the run did not reach.")
        lines += [f"  {function.name}  ({function.module} {function.address:#x})" for function in idle]
    if trace.unwatched:
        lines += _heading(
            "Left As They Are", "These cannot be rewritten safely, so their visits are unknown."
        )
        lines += [f"  {each.function}  ({each.module}): {each.reason}" for each in trace.unwatched]
    return "".join(f"{printable(line)}\n" for line in lines)


def as_json(trace: Trace, graphs: Sequence[str]) -> str:
    edges = [
        {
            "module": each.module,
            "source": edge.source,
            "target": edge.target,
            "kind": edge.kind,
            "count": edge.count,
        }
        for each in trace.functions
        for edge in each.edges
    ]
    blocks = trace.blocks
    return json.dumps(
        {
            "graphs": graphs,
            "command": trace.command,
            "status": trace.status,
            "seconds": trace.seconds,
            "last_new_block_seconds": max((b.first_seconds or 0 for b in blocks if b.count), default=None),
            "unwatched": [each._asdict() for each in trace.unwatched],
            "blocks": [_block_json(block) for block in blocks],
            "edges": edges,
        },
        check_circular=False,
    )


def _block_json(block: Block) -> dict[str, object]:
    place = block.places[0] if block.places else None
    return {
        "module": block.module,
        "function": block.function,
        "address": block.address,
        "file": place and place.file,
        "line": place and place.line,
        "count": block.count,
        "first": block.first,
        "last": block.last,
        "first_seconds": block.first_seconds,
        "last_seconds": block.last_seconds,
        "inlined": [each._asdict() for each in block.places] if len(block.places) > 1 else [],
    }


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _heading(title: str, meaning: str) -> list[str]:
    return ["", "", title, "=" * len(title), meaning, ""]


def _seen(function: Function) -> Iterator[str]:
    ran = sorted((block for block in function.blocks if block.count), key=lambda block: block.first or 0)
    yield f"{function.name}  ({function.module}, {len(ran)} of {len(function.blocks)} blocks ran)"
    rows = [(str(b.first), f"{b.first_seconds:.6f}", f"{b.count:,}", hex(b.address), _source(b)) for b in ran]
    rows += [("never", "-", "0", hex(b.address), _source(b)) for b in function.blocks if not b.count]
    yield from _table(("first", "at s", "count", "address", "source"), rows)
    yield ""


def _table(heading: tuple[str, ...], body: Iterable[tuple[str, ...]]) -> list[str]:
    """Figures aligned right, and the last column as it comes."""
    rows = [heading, *body]
    form = (
        "".join(f"  {{:>{max(map(len, column))}}}" for column in list(zip(*rows, strict=True))[:-1]) + "  {}"
    )
    return [form.format(*row).rstrip() for row in rows]


def _source(block: Block) -> str:
    return ", inlined at ".join(f"{os.path.basename(place.file)}:{place.line}" for place in block.places)


def _origin(block: Block) -> str:
    return f"{block.function}  {_source(block) or f'({block.module})'}"


def _described(block: Block) -> str:
    return f"{block.address:#x} in {_origin(block)}"
