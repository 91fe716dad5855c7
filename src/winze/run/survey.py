"""Run a list of inputs in batches, and say of each how it ended and what it covered."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from winze.run.protocol import FLAG_NEW, LIST_EDGES, MAX_BATCH, REJECTED, TOP_BUCKET
from winze.run.runner import FRESH, SEARCH, Runner

# Counts of 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and more, as AFL++ and libFuzzer tell them apart.
CLASSES = 8
_CLASS_OF = np.searchsorted([2, 3, 4, 8, 16, 32, 128], np.arange(TOP_BUCKET + 1), "right").astype(np.uint32)
_SAMPLES = 4
_SAMPLE_FUEL = 5_000_000


class Stretch(NamedTuple):
    """Consecutive inputs."""

    endings: np.ndarray
    rejected: np.ndarray
    novel: np.ndarray
    features: np.ndarray
    bounds: np.ndarray  # each input's features lie from its bound to the next


def features_of(counters: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(counters * CLASSES + _CLASS_OF.take(counts, mode="clip"))


def survey(
    runner: Runner, inputs: Sequence[bytes], fuel: int, *, list_edges: bool, asks: int = 0
) -> Iterator[Stretch]:
    """Without `list_edges`, runs are only flagged as novel, which is faster."""
    memory, done = runner.memory, 0
    asks |= LIST_EDGES if list_edges else FLAG_NEW
    while done < len(inputs):
        count = memory.load(inputs[done : done + MAX_BATCH])
        for first, stop in runner.run(SEARCH, count, asks, fuel):
            runs = memory.runs[first:stop].copy()
            bounds = np.maximum.accumulate(np.append(0, runs["edges_end"].clip(max=len(memory.edges))))
            edges = memory.edges[: bounds[-1]]
            features = features_of(edges["counter"].clip(max=runner.modules.counters - 1), edges["count"])
            yield Stretch(runs["ending"], runs["returned"] == REJECTED, runs["novel"] != 0, features, bounds)
            done += stop - first


def check_rewinding(runner: Runner, inputs: Sequence[bytes]) -> None:
    """Fall back to forking if a few of the inputs end differently when the process is reused."""
    for data in inputs[:: len(inputs) // _SAMPLES + 1]:
        fresh = runner.run_one(FRESH, data, _SAMPLE_FUEL)
        while runner.mode == "rewind" and fresh.exited:
            _, again = (runner.run_one(SEARCH, data, _SAMPLE_FUEL) for _ in range(2))
            if again.exited and again.status == fresh.status:
                break
            runner.fall_back("it ends differently in a fresh process")
