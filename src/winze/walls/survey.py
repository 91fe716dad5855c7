"""Run a whole corpus: which edges it takes, and the inputs that stand for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from winze.fuzz.arrays import Bytes, Edges, NumberRows, Runs
from winze.fuzz.kernels import kernel, whole
from winze.run.protocol import ENDLESS_FUEL, EXITED, KEPT_MEMORY, LIST_EDGES, TOP_BUCKET
from winze.run.runner import COMPARE, SEARCH, Runner
from winze.run.server import Role

_INPUTS, _CHEAPEST, _PRICE, _RICHEST, _RICHNESS, _COLUMNS = range(6)
_BATCH = 256  # small enough for a progress bar to move
_RICH_SIZE, _RICH_COUNT = 256, 64
_HANG_FUEL = 20_000_000


@dataclass(frozen=True)
class Survey:
    """By counter. An input is named by its index in the corpus."""

    inputs: np.ndarray  # how many take the edge
    cheapest: np.ndarray
    richest: np.ndarray  # takes it most often, and has enough bytes to show what the edge depends on
    buckets: np.ndarray  # a bit for each bucket of counts that was seen
    fuel: np.ndarray  # by input: what it used
    survived: np.ndarray  # by input


def run_inputs(
    runner: Runner, role: Role, inputs: Sequence[bytes], asks: int, fuel: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the runs of each stretch with the index of its first input. None is dropped after a time-out."""
    done = 0
    while done < len(inputs):
        start = done
        for first, stop in runner.run(role, runner.memory.load(inputs[done : done + _BATCH]), asks, fuel):
            yield start + first, runner.memory.runs[first:stop]
            done = start + stop


def logged_compares(runner: Runner, data: bytes, fuel: int) -> tuple[np.ndarray, np.ndarray]:
    list(run_inputs(runner, COMPARE, [data], 0, fuel))
    return runner.memory.first_compares(runner.modules.sites)


def survey(
    runner: Runner, corpus: Sequence[bytes], hangs: Sequence[bytes], advance: Callable[[int], None]
) -> Survey:
    """`hangs` are numbered after the corpus. They are cut short, since only their edges matter."""
    counters, count = runner.modules.counters, len(corpus) + len(hangs)
    table, buckets = np.zeros((counters, _COLUMNS), np.int64), np.zeros(counters, np.uint8)
    fuel, survived = np.zeros(count, np.int64), np.zeros(count, bool)
    for inputs, base, limit in ((corpus, 0, ENDLESS_FUEL), (hangs, len(corpus), _HANG_FUEL)):
        for first, runs in run_inputs(runner, SEARCH, inputs, LIST_EDGES, limit):
            _tally(runs, runner.memory.edges, base + first, runner.run_work, table, buckets)
            fuel[base + first :][: len(runs)] = runs["fuel_used"] % ENDLESS_FUEL
            survived[base + first :][: len(runs)] = np.isin(runs["ending"], (EXITED, KEPT_MEMORY))
            advance(base + first + len(runs))
    return Survey(table[:, _INPUTS], table[:, _CHEAPEST], table[:, _RICHEST], buckets, fuel, survived)


@kernel
def _tally(runs: Runs, edges: Edges, first: int, run_work: int, table: NumberRows, buckets: Bytes) -> None:
    start = 0
    for run in range(len(runs)):
        end, size = min(whole(runs[run]["edges_end"]), len(edges)), whole(runs[run]["size"])
        price = (min(size, 1 << 20) + 16) * ((whole(runs[run]["work"]) & (1 << 36) - 1) + run_work)
        ended_badly = runs[run]["ending"] > KEPT_MEMORY
        price += ended_badly << 60
        for index in range(start, end):
            counter, count = whole(edges[index]["counter"]), whole(edges[index]["count"])
            if counter >= len(table) or not count:
                continue
            row = table[counter]
            richness = min(count, _RICH_COUNT) << 32 | min(size, _RICH_SIZE) << 22 | (1 << 22) - 1 - size
            richness = 0 if ended_badly or size > 16 * _RICH_SIZE else richness
            if not row[_INPUTS] or price < row[_PRICE]:
                row[_CHEAPEST], row[_PRICE] = first + run, price
            if not row[_INPUTS] or richness > row[_RICHNESS]:
                row[_RICHEST], row[_RICHNESS] = first + run, richness
            row[_INPUTS] += 1
            bucket = 1
            while 2 * bucket <= min(count, TOP_BUCKET):
                bucket *= 2
            buckets[counter] |= bucket
        start = end
