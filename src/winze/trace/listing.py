"""The text of a block: its source lines, or its instructions where the source is not at hand."""

import functools
import os
from pathlib import Path

from winze.binary.functions import Functions
from winze.binary.instructions import Flow, Indexes
from winze.binary.source import Line
from winze.binary.x86_64.decode import disassembly

_MAX_SOURCE_BYTES = 64 << 20
_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/", "/rustc/")


def listing(functions: Functions, block_starts: Indexes, address: int) -> list[str]:
    found, code = functions.map, functions.map.instructions
    first = int(code.address.searchsorted(address))
    later = block_starts[block_starts.searchsorted(first, "right") :][:1].tolist()
    end = min([int(found.function_ends[found.function_of[first]]), *later])
    while end > first + 1 and int(code.flow[end - 1]) == Flow.PADDING:
        end -= 1

    lines = _lines(functions, code.address[first:end]) if functions.source.has_lines else []
    texts = [_text(file, number) for file, number in lines]
    shown = [
        f"{os.path.basename(file)}:{number}  {text}"
        for (file, number), text in zip(lines, texts, strict=True)
    ]
    return shown if any(texts) else shown + _instructions(functions, first, end)


def _lines(functions: Functions, addresses: Indexes) -> list[tuple[str, int]]:
    """Each instruction's line in the function itself, and in the user's own code that is inlined there."""
    chains: list[list[Line]] = [chain for chain in map(functions.source.lines, addresses.tolist()) if chain]
    own = (
        [line for line in chain if not os.path.normpath(line.file).startswith(_SYSTEM_HEADERS)]
        for chain in chains
    )
    pairs = ((chain[-1], *mine[:1]) for chain, mine in zip(chains, own, strict=True))
    return list(dict.fromkeys((line.file, line.number) for pair in pairs for line in pair))


def _text(file: str, number: int) -> str:
    source = _source(file)
    return " ".join(source[number - 1].decode(errors="replace").split()) if number <= len(source) else ""


@functools.lru_cache(maxsize=256)
def _source(file: str) -> list[bytes]:
    try:
        readable = os.path.isfile(file) and 0 < os.path.getsize(file) <= _MAX_SOURCE_BYTES
        return Path(file).read_bytes().splitlines() if readable else []
    except OSError:
        return []


def _instructions(functions: Functions, first: int, end: int) -> list[str]:
    code = functions.map.instructions
    start, stop = int(code.address[first]), int(code.end[end - 1])
    texts = disassembly(
        functions.map.content[start - code.address[0] : stop - code.address[0]].tobytes(), start
    )
    if int(code.flow[end - 1]) in (Flow.CALL, Flow.INDIRECT_CALL, Flow.JUMP):
        callee = int(code.target[end - 1] or code.reference[end - 1])
        if callee in functions.map.names or callee in functions.source.symbols:
            texts[-1] += f"  ; {functions.name_at(callee)}"
    return texts
