"""The graphs of a target's modules as one, and the code that lies behind each of its edges."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from winze import cache
from winze.binary.instructions import Indexes
from winze.probes.choice import Choice
from winze.probes.graph import module_graph


class Part(NamedTuple):
    """A module that has counters."""

    path: Path
    plan_name: str
    choice: Choice


class ProgramGraph:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.graphs = [module_graph(*part) for part in parts]
        *self.first_nodes, _ = np.cumsum([0, *(len(graph.weights) for graph in self.graphs)]).tolist()
        placed = list(zip(self.graphs, self.first_nodes, strict=True))
        self.weights = np.concatenate([graph.weights for graph in self.graphs])
        self.counter_nodes = np.concatenate([first + np.arange(graph.first_block) for graph, first in placed])
        # As for the loader, the first module to define a name has it.
        exports = {
            name: first + node for graph, first in placed[::-1] for name, node in graph.exports.items()
        }
        calls = [
            (first + node, exports[name])
            for graph, first in placed
            for node, name in graph.imports.items()
            if name in exports
        ]
        own = [np.stack([graph.sources, graph.targets]) + first for graph, first in placed]
        self.sources, self.targets = np.hstack([*own, np.array(calls, np.int64).reshape(-1, 2).T])
        self.starts = [exports[name] for name in ("LLVMFuzzerTestOneInput", "main") if name in exports]
        if self.graphs[0].entry >= 0:
            self.starts.append(int(self.graphs[0].node_of(np.array(self.graphs[0].entry))))

    def hidden_by_counter(self) -> Indexes:
        """With nothing covered. Code that no known path reaches counts from wherever it may be entered."""
        from winze.binary.dominators import dominance  # Numba is slow to import

        nodes = np.arange(len(self.weights))
        unentered = np.bincount(self.targets, minlength=len(nodes)) == 0
        roots = np.concatenate([np.array(self.starts, np.int64), nodes[unentered], nodes])
        behind = dominance(self.sources, self.targets, roots, self.weights).weight
        for graph, first in zip(self.graphs, self.first_nodes, strict=True):
            # A function's own counter is on none of the edges into it.
            entries = np.flatnonzero((graph.counter_source < 0) & (graph.counter_target >= 0))
            behind[first + entries] = behind[first + graph.node_of(graph.counter_target[entries])]
        return np.asarray(behind[self.counter_nodes])


def hidden_name(parts: Sequence[Part]) -> str:
    return hashlib.sha256(" ".join(part.plan_name for part in parts).encode()).hexdigest()[:32] + "-hidden"


def hidden_by_counter(parts: Sequence[Part]) -> Indexes:
    def fill(folder: Path) -> None:
        np.save(folder / "hidden.npy", ProgramGraph(parts).hidden_by_counter())

    return np.asarray(np.load(cache.entry(hidden_name(parts), fill) / "hidden.npy"))
