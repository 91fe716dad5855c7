"""Which entry to mutate next.

Each edge has a champion, the cheapest entry that takes it, and a sum of the work spent on entries that
take it. Edges with little work behind them, the rare and the recent, win the draw for their champion.
"""

import numpy as np

from winze.fuzz.pool import Column

SLICE_WORK = 2_000_000
_DRAWS = 24
_DRAWS_AMONG_ALL = 6  # for entries that only reach new counts, and so are champions of nothing
_WORK_PER_BYTE = 4


class Schedule:
    def __init__(self, counters: int, random: np.random.Generator) -> None:
        self._random = random
        self._edge_of_counter = np.full(counters, -1, np.int32)
        self._champion, self._edge_slices = Column(np.int32), Column(np.float32)
        self._price, self._slices, self._titles = Column(np.float32), Column(np.float32), Column(np.int32)
        self._run_work = Column(np.float32)
        self._edges: dict[int, np.ndarray] = {}  # of champions only, to save memory
        self._drawn: list[int] = []
        self.champions = np.zeros(0, np.int64)

    @property
    def favoured(self) -> int:
        return len(self._edges)

    @property
    def unvisited(self) -> int:
        return int(np.count_nonzero(self._slices.values == 0))

    def add(self, counters: np.ndarray, size: int, work: int) -> None:
        entry, price = len(self._price), work + _WORK_PER_BYTE * size
        for column, value in (
            (self._price, price),
            (self._run_work, work),
            (self._slices, 0),
            (self._titles, 0),
        ):
            column.extend(value)
        fresh = counters[self._edge_of_counter[counters] < 0]
        self._edge_of_counter[fresh] = len(self._champion) + np.arange(len(fresh))
        self._champion.extend(np.full(len(fresh), entry))
        self._edge_slices.extend(np.zeros(len(fresh)))

        edges, champion, titles = self._edge_of_counter[counters], self._champion.values, self._titles.values
        won = edges[self._price.values[champion[edges]] > self._price.values[entry]]
        losers = champion[won]
        champion[won] = entry
        np.subtract.at(titles, losers, 1)
        for loser in set(losers[titles[losers] == 0].tolist()):
            del self._edges[loser]
        titles[entry] = len(won) + len(fresh)
        if titles[entry]:
            self._edges[entry] = edges.astype(np.min_scalar_type(len(champion)))
            self.champions = np.flatnonzero(titles)
        if len(fresh):
            self._drawn.append(entry)

    def next(self) -> tuple[int, int]:
        """An entry, and about how many of its mutants fill a slice of work."""
        if not self._drawn:
            thrift = 1 / np.sqrt(self._run_work.values)
            champions = self._champion.values
            by_edge = champions[
                self._draw(self._edge_slices.values, thrift[champions], _DRAWS - _DRAWS_AMONG_ALL)
            ]
            self._drawn = [
                *by_edge.tolist(),
                *self._draw(self._slices.values, thrift, _DRAWS_AMONG_ALL).tolist(),
            ]
        entry = self._drawn.pop()
        return entry, int(SLICE_WORK / self._run_work.values[entry])

    def _draw(self, slices: np.ndarray, thrift: np.ndarray, count: int) -> np.ndarray:
        odds = np.square(thrift / (slices + 1)).cumsum(dtype=np.float64)
        return odds.searchsorted(self._random.random(count) * odds[-1])

    def charge(self, entry: int, work: int, runs: int) -> None:
        slices = work / SLICE_WORK
        self._slices.values[entry] += slices
        self._run_work.values[entry] = (self._run_work.values[entry] + work / runs) / 2
        if entry in self._edges:
            self._edge_slices.values[self._edges[entry]] += slices
