"""The dictionary: the user's tokens, and constants that the target was seen to compare its input with."""

from collections.abc import Iterable

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.pool import Pool

_MAX_LEARNED = 2048
_LEARNED_PER_SITE = 64


class Tokens:
    def __init__(self, given: Iterable[bytes]) -> None:
        self.pool = Pool()
        self.unshared: list[bytes] = []
        self._known: set[bytes] = set()
        self._learned_at: dict[int, int] = {}
        self.add(given)
        self._limit = len(self.pool) + _MAX_LEARNED

    def add(self, tokens: Iterable[bytes]) -> None:
        for token in tokens:
            if token not in self._known:
                self._known.add(token)
                self.pool.add(token)

    def learn(self, base: np.ndarray, texts: np.ndarray, influences: np.ndarray, sites: np.ndarray) -> None:
        """Take the side of each equality that stayed still while the input moved the other."""
        _, firsts = np.unique(influences["record"], return_index=True)
        rows = influences[firsts]
        records = base[rows["record"]]
        kinds = sites[records["site"]]
        is_text = kinds["kind"] >= Compare.STRINGS
        for (site, text, *lengths), moved in zip(
            records[is_text].tolist(), rows["right"][is_text].tolist(), strict=True
        ):
            self._learn(site, texts[text, 1 - moved, : lengths[1 - moved]].tobytes())
        # A number that differs from visit to visit is data, so only a site's first is taken.
        is_number = (
            (kinds["kind"] == Compare.INTEGERS)
            & ~kinds["ordered"]
            & (rows["right"].view(np.uint64) == records["right"])
        )
        columns = (records["site"], kinds["width"], records["right"])
        for site, width, value in zip(*(column[is_number].tolist() for column in columns), strict=True):
            if site not in self._learned_at:
                token = (value % 256**width).to_bytes(width, "little").rstrip(b"\0")
                self._learned_at[site] = 0
                self._learn(site, token)
                self._learn(site, token[::-1])

    def _learn(self, site: int, token: bytes) -> None:
        learned = self._learned_at.get(site, 0)
        if (
            token
            and token not in self._known
            and learned < _LEARNED_PER_SITE
            and len(self.pool) < self._limit
        ):
            self._learned_at[site] = learned + 1
            self.add([token])
            self.unshared.append(token)
