"""The inputs that one worker mutates."""

import numpy as np

from winze.fuzz.bargains import WORK_PER_BYTE
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.budget import Activity
from winze.fuzz.pool import Pool
from winze.fuzz.schedule import Schedule
from winze.run.runner import SEARCH


class Corpus:
    def __init__(self, batches: Batches, random: np.random.Generator) -> None:
        self._batches = batches
        self.pool = Pool()
        self.schedule = Schedule(batches.runner.modules.counters, random)
        self._fuel: list[int] = []

    def __len__(self) -> int:
        return len(self.pool)

    def __getitem__(self, entry: int) -> bytes:
        return self.pool[entry]

    def add(self, data: bytes) -> np.ndarray:
        """Return the new ground: counters that it takes first, or far more cheaply than any other."""
        batches = self._batches
        # A fresh process does work that the runs of the search are spared, so its figures would not compare.
        outcome = batches.runner.run_one(SEARCH, data, batches.max_fuel)
        self.pool.add(data)
        self._fuel.append(batches.fuel_for(outcome.fuel_used))
        price, known = outcome.work + WORK_PER_BYTE * len(data), batches.prices[outcome.counters]
        batches.prices[outcome.counters] = np.where((known > 0) & (known < price), known, price)
        batches.lowest_price = min(batches.lowest_price, price)
        return self.schedule.add(outcome.counters, price, outcome.work + batches.runner.run_work)

    def origin(self, entry: int, activity: Activity) -> Origin:
        return Origin(entry, activity, self._fuel[entry])
