"""A traced function's control-flow graph, in Graphviz's language and as SVG."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from winze.report.terminal import printable
from winze.trace.result import Block, Edge, Function

# The best layout takes minutes for a graph much larger than this.
_CAREFUL_LAYOUT_BLOCKS = 300
_QUICK_LAYOUT = "nslimit=0.2, nslimit1=0.2, mclimit=0.1, searchsize=5, splines=line"
_MAX_LINES, _MAX_COLUMNS = 40, 110

_RAN = 'fillcolor="#e3f1e0"'
_LAST = 'fillcolor="#ffe3a3", penwidth=2.5'
_NEVER_RAN = 'style=dashed, color="#808080", fontcolor="#707070"'
_NEVER_TAKEN = 'style=dashed, color="#c62828", fontcolor="#c62828"'
_OUT_OF_REACH = 'style=dashed, color="#a0a0a0", fontcolor="#808080"'


def dot(function: Function) -> str:
    last = max(function.blocks, key=lambda block: block.last or 0)
    ran = {block.address for block in function.blocks if block.count}
    title = _label(
        [f"{function.name}  ({function.module})", f"{len(ran)} of {len(function.blocks)} blocks ran"]
    )
    quick = f", {_QUICK_LAYOUT}" if len(function.blocks) > _CAREFUL_LAYOUT_BLOCKS else ""
    outside = {edge.target: edge.leaves_to for edge in function.edges if edge.leaves_to}
    statements = [
        f'graph [label={title}, labelloc=t, labeljust=l, fontname="monospace"{quick}]',
        'node [shape=box, style=filled, fontname="monospace", fontsize=10]',
        'edge [fontname="monospace", fontsize=9]',
        *(_node(block, function.listing(block.address), block is last) for block in function.blocks),
        *(f"b{at:x} [label={_label([name])}, shape=oval, style=solid]" for at, name in outside.items()),
        *(_edge(edge, edge.source is None or edge.source in ran) for edge in function.edges),
    ]
    if any(edge.source is None for edge in function.edges):
        statements.append('indirect [label="indirect jumps", shape=diamond, style=solid]')
    return "digraph cfg {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def svg(dot_text: str) -> bytes:
    import pygraphviz

    with _no_standard_error():
        drawing: bytes = pygraphviz.AGraph(string=dot_text).draw(format="svg", prog="dot")
    return drawing


@contextmanager
def _no_standard_error() -> Iterator[None]:
    """Graphviz's wheel has its own Fontconfig, which complains of settings that the system's one knows."""
    with open(os.dup(2), "wb") as kept, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


def _node(block: Block, listing: list[str], is_last: bool) -> str:
    visits = f"{block.count:,} visit{'s' * (block.count != 1)}" if block.count else "never ran"
    lines = [f"{block.address:#x}  {visits}{', the last one here' * is_last}", *listing[:_MAX_LINES]]
    if len(listing) > _MAX_LINES:
        lines.append(f"and {len(listing) - _MAX_LINES} more lines")
    look = _LAST if is_last else _RAN if block.count else _NEVER_RAN
    return f"b{block.address:x} [label={_label(lines)}, {look}]"


def _edge(edge: Edge, source_ran: bool) -> str:
    ends = f"{'indirect' if edge.source is None else f'b{edge.source:x}'} -> b{edge.target:x}"
    if edge.count:
        return f'{ends} [label=" {edge.count:,}"]'
    if source_ran:
        return f'{ends} [label=" never taken", {_NEVER_TAKEN}]'
    return f"{ends} [{_OUT_OF_REACH}]"


def _label(lines: list[str]) -> str:
    """Left-aligned lines. Graphviz reads backslashes and HTML entities even in a quoted label."""
    shown = [printable(line if len(line) <= _MAX_COLUMNS else line[:_MAX_COLUMNS] + "...") for line in lines]
    escaped = "\n".join(shown).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\l") + '\\l"'
