"""Several targets that share code: what one passes is no wall for another."""

from collections.abc import Iterator, Sequence

import numpy as np

from winze.binary import names
from winze.binary.instructions import Mask
from winze.walls import places
from winze.walls.code import Module, Program
from winze.walls.frontier import Frontier
from winze.walls.noise import is_standard, is_standard_library, is_start_up
from winze.walls.relevance import Covered
from winze.walls.result import Unreached, Wall

_OWN_TO_EACH = {"main", "_start", "_fini", "frame_dummy", "LLVMFuzzerTestOneInput", "LLVMFuzzerInitialize"}


def _identity(module: Module, function: int) -> tuple[object, ...]:
    """A function is the same in two binaries if it has the same name and comes from the same file."""
    symbol, row = module.functions.symbols(function)[0], int(module.map.function_starts[function])
    if lines := module.lines(row):
        return names.without_clone_suffix(symbol), lines[-1].file
    return (symbol, module.key) if symbol.startswith("sub_") or symbol in _OWN_TO_EACH else (symbol,)


def _counters_by_function(program: Program, wanted: Mask) -> Iterator[tuple[object, np.ndarray]]:
    """For each function that has run: a key that an equally compiled copy shares, and its counters' nodes."""
    for module in program.modules:
        graph = module.graph
        rows = np.where(graph.counter_source >= 0, graph.counter_source, graph.counter_target)
        counters = np.flatnonzero(rows >= 0)
        functions = module.map.function_of[rows[counters]]
        for function in np.unique(functions[wanted[module.first_node + counters]]).tolist():
            own, start = counters[functions == function], module.map.function_starts[function]
            yield (_identity(module, function), (rows[own] - start).tobytes()), module.first_node + own


def passed_elsewhere(targets: Sequence[tuple[Program, Mask]]) -> list[Mask]:
    """For each target, the counters that any of them takes. Differently compiled code is matched by line."""
    passed = [np.zeros_like(taken) for _, taken in targets]
    if len(targets) > 1:
        functions = [list(_counters_by_function(*target)) for target in targets]
        union: dict[object, Mask] = {}
        for (_, taken), own in zip(targets, functions, strict=True):
            for key, nodes in own:
                union[key] = union.get(key, False) | taken[nodes]
        for mask, own in zip(passed, functions, strict=True):
            for key, nodes in own:
                mask[nodes] = union[key]
    return passed


def distinct(walls: list[Wall]) -> list[Wall]:
    """A wall that several targets share is reported for the one where it ranks highest."""
    owners: dict[object, int] = {}

    def is_first(wall: Wall) -> bool:
        at = wall.location
        key = (at.file, at.line) if at.file else (at.function, at.module, at.address)
        return owners.setdefault(key, wall.target) == wall.target

    return list(filter(is_first, walls))


def unreached(frontiers: Sequence[Frontier], covered: Sequence[Covered], with_std: bool) -> list[Unreached]:
    """The functions that no target has entered, even inlined. The largest come first."""
    inlined = set[str]().union(*(each.symbols for each in covered))
    entered, found = set[object](), dict[object, Unreached]()
    for frontier in frontiers:
        for module in frontier.program.modules:
            if is_standard_library(module) and not with_std:
                continue
            nodes = module.first_block_node + np.arange(len(module.blocks))
            owners = np.array(module.functions.owners)[module.map.function_of[module.graph.blocks]]
            sizes = np.bincount(owners, frontier.program.graph.weights[nodes])
            ran = np.bincount(owners, frontier.own[nodes]) > 0
            for function in np.flatnonzero(sizes).tolist():
                row, symbol = int(module.map.function_starts[function]), module.functions.symbols(function)[0]
                lines = module.lines(row)[-1:]
                if ran[function] or any(line.symbol in inlined for line in lines):
                    entered.add(_identity(module, function))
                elif not (symbol in _OWN_TO_EACH or is_start_up(module, row)) and (
                    with_std or not is_standard(symbol)
                ):
                    location = places.locations(module, row, lines)[0]
                    found.setdefault(_identity(module, function), Unreached(location, int(sizes[function])))
    return sorted((each for key, each in found.items() if key not in entered), key=lambda each: -each.blocks)
