"""A set of many millions of strings, at twelve bytes each."""

import numpy as np
import polars as pl

# Merging needs room for a copy, so runs stop growing here.
_LARGEST_MERGE = 1 << 22


class Seen:
    """Sorted runs of 96-bit hashes. Among a billion strings, two collide with a chance of 1 in 10**11."""

    def __init__(self) -> None:
        self._runs: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, strings: pl.Series) -> pl.Series:
        """Tell which of these come for the first time."""
        firsts = strings.is_first_distinct().to_numpy(writable=True)
        rows = firsts.nonzero()[0]
        keys = strings.hash(1).to_numpy()[rows]
        order = keys.argsort()
        rows, keys = rows[order], keys[order]
        checks = strings.hash(2).to_numpy()[rows].astype(np.uint32)
        known = np.zeros(len(rows), bool)
        for run_keys, run_checks in self._runs:
            places = np.minimum(run_keys.searchsorted(keys), len(run_keys) - 1)
            known |= (run_keys[places] == keys) & (run_checks[places] == checks)
        firsts[rows[known]] = False
        if not known.all():
            self._add_run(keys[~known], checks[~known])
        return pl.Series(firsts)

    def _add_run(self, keys: np.ndarray, checks: np.ndarray) -> None:
        while self._runs and len(self._runs[-1][0]) <= min(2 * len(keys), _LARGEST_MERGE - len(keys)):
            run_keys, run_checks = self._runs.pop()
            keys = np.concatenate([run_keys, keys])
            order = keys.argsort(kind="stable")  # which merges sorted stretches in linear time
            keys, checks = keys[order], np.concatenate([run_checks, checks])[order]
        self._runs.append((keys, checks))
