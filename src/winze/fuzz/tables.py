"""Walk a program's tables: compares that one run visits hundreds of times, each time with another constant.

Such a compare has gone both ways long before the table is known, so no edge leads to its other rows.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from winze.fuzz.batches import Batches, Origin
from winze.fuzz.copying import copy_wanted_values, operand_pairs
from winze.fuzz.coverage import Coverage
from winze.fuzz.experiments import Experiments
from winze.run.protocol import HITS_PER_SITE
from winze.run.runner import SEARCH
from winze.run.target import MAX_INPUT_BYTES

_NOISE_BYTES = 1100
_MAX_VISITS = 16384
_MIN_ROWS = 8  # distinct operands on each side, in one window of visits
_MAX_TRIALS = 512
_WINDOW_WORK = 500_000  # for sorting its compares


class TableWalker:
    def __init__(self, batches: Batches, coverage: Coverage, random: np.random.Generator) -> None:
        self._batches, self._coverage, self._random = batches, coverage, random
        self._experiments = Experiments(batches)

    def walk(self, data: bytes, origin: Origin) -> Iterator[bool]:
        """Yield after each window of visits. New inputs are left among the batches' candidates."""
        # In random bytes, each value shows where it was read from.
        data = (data + self._random.bytes(_NOISE_BYTES))[:MAX_INPUT_BYTES]
        batch = self._batches.runner.memory.batch
        for skipped in range(0, _MAX_VISITS, HITS_PER_SITE):
            batch["skipped_hits"] = skipped
            log = self._experiments.log(data, origin)
            batch["skipped_hits"] = 0
            rows = log.records[_is_table_row(log.records) & ~log.sites["ordered"][log.records["site"]]]
            self._batches.runner.work += _WINDOW_WORK
            if not len(rows):
                return
            trials = copy_wanted_values(data, operand_pairs(rows, log.texts, log.sites))
            asks = self._coverage.phrase_asks()
            list(self._batches.run_inputs(SEARCH, list(itertools.islice(trials, _MAX_TRIALS)), origin, asks))
            yield True


def _is_table_row(records: np.ndarray) -> np.ndarray:
    sites, site_of_record = np.unique(records["site"], return_inverse=True)
    is_table = np.ones(len(sites), bool)
    for side in ("left", "right"):
        order = np.lexsort((records[side], site_of_record))
        is_new = np.append(True, np.diff(records[side][order]) != 0)[: len(order)]
        is_table &= np.bincount(site_of_record[order], is_new, len(sites)) >= _MIN_ROWS
    return np.asarray(is_table[site_of_record])
