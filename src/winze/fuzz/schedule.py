"""Which entry to mutate next.

Each edge has a champion, the cheapest entry that takes it, and a sum of the work spent on entries that
take it. Edges with little work behind them, the rare and the recent, win the draw for their champion.
"""

import itertools

import numpy as np

from winze.fuzz.coverage import is_phrase
from winze.fuzz.pool import Column
from winze.run.protocol import FIRST_COUNTER

SLICE_WORK = 3_000_000
_DRAWS = 24
_DRAWS_AMONG_ALL = 4  # for entries that only reach new counts, and so are champions of nothing
_PHRASE_WEIGHT = 0.25
_RENEWAL = 3
# Rounds of draws take turns: one for the quickest entries, which give most runs, and one for the deep.
_THRIFTS = (2.0, 0.5)
_WALL_POWER = 0.3


class Schedule:
    def __init__(self, counters: int, random: np.random.Generator) -> None:
        self._random = random
        self._edge_of_counter = np.full(counters, -1, np.int32)
        self._champion = Column(np.int32)
        self._edge_slices, self._edge_weight = Column(np.float32), Column(np.float32)
        self._price, self._slices, self._titles = Column(np.float32), Column(np.float32), Column(np.int32)
        self._run_work = Column(np.float32)
        self._edges: dict[int, np.ndarray] = {}  # of champions only, to save memory
        self._thrifts = itertools.cycle(_THRIFTS)
        self._drawn: list[int] = []
        self.champions = np.zeros(0, np.int64)

    @property
    def favoured(self) -> int:
        return len(self._edges)

    @property
    def unvisited(self) -> int:
        return int(np.count_nonzero(self._slices.values == 0))

    def add(self, counters: np.ndarray, price: int, work: int) -> np.ndarray:
        """Return the counters that the entry takes first, or far more cheaply than any before it."""
        entry = len(self._price)
        self._price.append(price)
        self._run_work.append(work)
        self._slices.append(0)
        self._titles.append(0)
        fresh = counters[self._edge_of_counter[counters] < 0]
        if len(fresh):
            self._edge_of_counter[fresh] = len(self._champion) + np.arange(len(fresh))
            self._champion.extend(np.full(len(fresh), entry))
            self._edge_slices.extend(np.zeros(len(fresh)))
            self._edge_weight.extend(np.where(is_phrase(fresh), _PHRASE_WEIGHT, 1))
            if not is_phrase(fresh).all():
                self._drawn.append(entry)

        edges, champion, titles = self._edge_of_counter[counters], self._champion.values, self._titles.values
        best_prices = self._price.values[champion[edges]]
        won = edges[best_prices > self._price.values[entry]]
        losers = champion[won]
        champion[won] = entry
        # What was spent on a far dearer input has taught little.
        is_renewed = best_prices > _RENEWAL * price
        self._edge_slices.values[edges[is_renewed]] = 0
        np.subtract.at(titles, losers, 1)
        for loser in set(losers[titles[losers] == 0].tolist()):
            del self._edges[loser]
        titles[entry] = len(won) + len(fresh)
        if titles[entry]:
            self._edges[entry] = edges.astype(np.min_scalar_type(len(champion)))
            self.champions = np.flatnonzero(titles)
        return np.append(fresh, counters[is_renewed])

    def favour_walls(self, hidden_beside: np.ndarray) -> None:
        """Give more work to the edges that run along a wall, the more code that hides."""
        counters = FIRST_COUNTER + np.flatnonzero(self._edge_of_counter[FIRST_COUNTER:] >= 0)
        self._edge_weight.values[self._edge_of_counter[counters]] = (
            1 + hidden_beside[counters]
        ) ** _WALL_POWER

    def next(self) -> int:
        if not self._drawn:
            thrift = (self._run_work.values.min() / self._run_work.values) ** next(self._thrifts)
            champions = self._champion.values
            appeal = thrift[champions] * self._edge_weight.values
            edges = self._draw(self._edge_slices.values, appeal, _DRAWS - _DRAWS_AMONG_ALL)
            self._drawn = [
                *champions[edges].tolist(),
                *self._draw(self._slices.values, thrift, _DRAWS_AMONG_ALL).tolist(),
            ]
        return self._drawn.pop()

    def _draw(self, slices: np.ndarray, appeal: np.ndarray, count: int) -> np.ndarray:
        odds = np.square(appeal / (slices + 1)).cumsum(dtype=np.float64)
        return np.asarray(odds.searchsorted(self._random.random(count) * odds[-1]))

    def runs_per_slice(self, entry: int) -> int:
        return int(SLICE_WORK / self._run_work.values[entry])

    def run_work(self, entry: int) -> int:
        return int(self._run_work.values[entry])

    def charge(self, entry: int, work: int, runs: int) -> None:
        slices = work / SLICE_WORK
        self._slices.values[entry] += slices
        self._run_work.values[entry] = (self._run_work.values[entry] + work / runs) / 2
        if entry in self._edges:
            self._edge_slices.values[self._edges[entry]] += slices
