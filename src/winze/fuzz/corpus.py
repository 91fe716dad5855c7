"""The inputs that one worker mutates."""

import numpy as np

from winze.fuzz.bargains import WORK_PER_BYTE
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.budget import Activity
from winze.fuzz.events import digest
from winze.fuzz.pool import Pool
from winze.fuzz.schedule import Schedule
from winze.run.runner import SEARCH


class Corpus:
    """Besides the campaign's queue it holds cheaper ways to known edges, which are not saved."""

    def __init__(self, batches: Batches, random: np.random.Generator) -> None:
        self._batches = batches
        self.pool = Pool()
        self.schedule = Schedule(batches.runner.modules.counters, random)
        self._fuel: list[int] = []
        self._saved_ancestor: list[int] = []

    def __len__(self) -> int:
        return len(self.pool)

    def __getitem__(self, entry: int) -> bytes:
        return self.pool[entry]

    def add(self, data: bytes, stands_for: int | None = None) -> bool:
        """True if it opens new ground. An entry that is not in the queue `stands_for` its parent."""
        entry = len(self.pool)
        # A fresh process does work that the runs of the search are spared, so its figures would not compare.
        outcome = self._batches.runner.run_one(SEARCH, data, self._batches.max_fuel)
        self.pool.add(data)
        self._fuel.append(self._batches.fuel_for(outcome.fuel_used))
        self._saved_ancestor.append(entry if stands_for is None else self._saved_ancestor[stands_for])
        price, prices = outcome.work + WORK_PER_BYTE * len(data), self._batches.prices
        known = prices[outcome.counters]
        prices[outcome.counters] = np.where((known > 0) & (known < price), known, price)
        return self.schedule.add(outcome.counters, price, outcome.work + self._batches.runner.run_work)

    def origin(self, entry: int, activity: Activity) -> Origin:
        return Origin(entry, activity, self._fuel[entry])

    def name_in_queue(self, entry: int) -> bytes:
        return digest(self.pool[self._saved_ancestor[entry]])
