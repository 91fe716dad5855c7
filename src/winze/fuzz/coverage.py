"""What fresh processes have confirmed: the features of saved inputs, apart for each folder.

A feature is a counter with its count's bucket: 1, 2-3, 4-7 and so on, up to 128 and more.
"""

from collections.abc import Collection

import numpy as np

from winze.fuzz.events import Folder
from winze.run.protocol import (
    CUT,
    EXITED,
    FIRST_COUNTER,
    FLAG_PHRASES,
    KEPT_MEMORY,
    PHRASE_COUNTERS,
    PHRASES,
    TOP_BUCKET,
)
from winze.run.runner import Outcome, Runner

BUCKETS = 8
ANY_COUNT = np.uint32(0xFFFFFFFF)
# As the runtime keeps them: the top bucket has every high bit.
BUCKET_BITS = np.array([*(1 << bucket for bucket in range(BUCKETS - 1)), 2**32 - TOP_BUCKET], np.uint32)
_BUCKET_OF = np.array([max(count.bit_length() - 1, 0) for count in range(TOP_BUCKET + 1)])
_MAX_PHRASES = 16384
_FIRST_FORGETTING = 1_000_000_000


def is_phrase(counters: np.ndarray) -> np.ndarray:
    return np.asarray((counters >= PHRASE_COUNTERS) & (counters < FIRST_COUNTER))


class Coverage:
    def __init__(self, runner: Runner) -> None:
        modules = runner.modules
        self._seen_by_runtime = runner.memory.seen[:, : modules.counters]
        self._confirmed = {
            folder: np.zeros(modules.counters, np.uint32) for folder in ("queue", "crashes", "hangs")
        }
        self._site_of_counter = modules.site_of_counter
        ways = np.bincount(self._site_of_counter + 1, minlength=len(modules.sites) + 1)[1:]
        # For each compare, the edges that it decides and no input has taken; -1 if it decides none.
        self.open_ways = np.where(ways, ways, -1).astype(np.int32)
        self._phrases = 0
        self.has_unconfirmed, self._forget_at = False, _FIRST_FORGETTING

    def new_features(self, folder: Folder, outcome: Outcome) -> np.ndarray:
        """Crashes and hangs differ only by their edges, since their counts are accidents."""
        buckets = _BUCKET_OF[np.minimum(outcome.counts, TOP_BUCKET)] * (folder == "queue")
        is_new = self._confirmed[folder][outcome.counters] & BUCKET_BITS[buckets] == 0
        return np.asarray(outcome.counters[is_new] * BUCKETS + buckets[is_new])

    def new_edges(self, folder: Folder, features: np.ndarray) -> np.ndarray:
        counters = features // BUCKETS
        return np.asarray(counters[(self._confirmed[folder][counters] == 0) & (counters >= FIRST_COUNTER)])

    def has_new_counter(self, features: np.ndarray) -> bool:
        """An edge, an exit status or a phrase that the queue lacks."""
        return not self._confirmed["queue"][features // BUCKETS].all()

    def hidden_beside(self, hidden: np.ndarray) -> np.ndarray:
        """By counter: the blocks behind the other ways of its branch that no input has taken."""
        behind = np.bincount(self._site_of_counter + 1, hidden * (self._confirmed["queue"] == 0))
        behind[0] = 0
        return np.asarray(behind[self._site_of_counter + 1])

    def phrase_asks(self, limit: int = _MAX_PHRASES) -> int:
        """Ask for new phrases, up to a limit: a program that prints back its input has no end of them."""
        return (PHRASES | FLAG_PHRASES) * (self._phrases < limit)

    def add(self, folder: Folder, features: np.ndarray | Collection[int]) -> None:
        features = features if isinstance(features, np.ndarray) else np.fromiter(features, np.int64)
        counters, bits = features // BUCKETS, BUCKET_BITS[features % BUCKETS]
        if folder == "queue":
            self._phrases += int(
                np.count_nonzero(is_phrase(counters) & (self._confirmed[folder][counters] == 0))
            )
            sites = self._site_of_counter[self.new_edges(folder, features)]
            np.subtract.at(self.open_ways, sites[sites >= 0], 1)
            self._seen_by_runtime[EXITED, counters] |= bits
            self._seen_by_runtime[CUT, counters] = ANY_COUNT
        self._confirmed[folder][counters] |= bits

    def forget_unconfirmed(self, work: int) -> None:
        """Ever more rarely, let the runtime flag again what it saw once but no fresh process did."""
        if self.has_unconfirmed and work > self._forget_at:
            self._seen_by_runtime[EXITED] = self._confirmed["queue"]
            self._seen_by_runtime[KEPT_MEMORY] = 0
            self.has_unconfirmed, self._forget_at = False, work * 5 // 4
