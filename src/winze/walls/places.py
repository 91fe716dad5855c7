"""Name a place in the code, and show what stands around it."""

from winze.binary import names
from winze.binary.source import Line
from winze.binary.x86_64.decode import disassembly
from winze.walls.code import Module
from winze.walls.frontier import Gate
from winze.walls.noise import own_lines
from winze.walls.result import Location
from winze.walls.sources import source_lines

_LINES_AROUND, _INSTRUCTIONS_BEFORE, _MAX_LINE = 2, 4, 400


def function_name(module: Module, function: int) -> str:
    return names.plain(module.functions.symbols(function)[0])


def locations(module: Module, row: int, lines: list[Line] | None = None) -> list[Location]:
    """The innermost line outside the standard library, and then each call that it was inlined into."""
    lines = module.nearest_lines(row) if lines is None else lines
    where = (module.path.name, module.address(row))
    found = [
        Location(names.plain(line.symbol), line.file, line.number, *where)
        for line in [*own_lines(lines)] or lines
    ]
    return found or [Location(function_name(module, module.function_of(row)), None, None, *where)]


def gate_locations(gate: Gate) -> list[Location]:
    return locations(gate.module, gate.row, gate.lines)


def context(gate: Gate, location: Location) -> dict[int, str]:
    module = gate.module
    if location.file and location.line:
        lines = source_lines(location.file)
        numbers = range(
            max(location.line - _LINES_AROUND, 1), min(location.line + _LINES_AROUND, len(lines)) + 1
        )
        return {number: lines[number - 1][:_MAX_LINE].decode(errors="replace") for number in numbers}
    first = max(gate.row - _INSTRUCTIONS_BEFORE, module.blocks[module.block_of(gate.row)])
    texts = disassembly(module.content(first, gate.row + 1), module.address(first))
    return {
        module.address(row): f"{text}  {module.callee_name(row)}".rstrip()
        for row, text in enumerate(texts, first)
    }
