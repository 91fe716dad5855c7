"""Checksums that the corpus gets right. While they are checked, no changed byte gets past them."""

import numpy as np

from winze.fuzz.batches import Batches, Origin
from winze.fuzz.budget import Activity
from winze.fuzz.checksums import Checksums
from winze.fuzz.influence import INFLUENCE, find_influences, link_records
from winze.run.runner import COMPARE, Runner
from winze.walls.survey import logged_compares, run_inputs

_MAX_PLACES, _MAX_INFLUENCES = 256, 1 << 15


class Seals:
    def __init__(self, runner: Runner, fuel: int) -> None:
        self._runner, self._origin = runner, Origin(0, Activity.SOLVE_AGAIN, fuel)
        self._checksums = Checksums(Batches(runner))

    def lift(self, data: bytes) -> None:
        """From now on, the checksums that this input passes are passed by force."""
        while self._lift_outermost(data):
            pass

    def restore(self, data: bytes) -> bytes:
        return self._checksums.repair(data, self._origin)

    def _lift_outermost(self, data: bytes) -> bool:
        memory, sites, fuel = self._runner.memory, self._runner.modules.sites, self._origin.fuel
        records, texts = logged_compares(self._runner, data, fuel)
        following, cursors = np.zeros(len(records), np.int32), np.full(len(sites), -1, np.int32)
        link_records(records, cursors, following)
        places = range(min(len(data), _MAX_PLACES))
        nudges = np.array([(at, (data[at] ^ 1) - data[at], data[at]) for at in places], np.int64)
        inputs = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places]
        found, filled = np.zeros(_MAX_INFLUENCES, INFLUENCE), 0
        for first, runs in run_inputs(self._runner, COMPARE, inputs, 0, fuel):
            base = (records, texts, following, cursors, sites)
            filled += find_influences(
                *base, nudges[first:], runs, memory.compares, memory.texts, found[filled:]
            )
        return self._checksums.detect(data, records, texts, found[:filled])
