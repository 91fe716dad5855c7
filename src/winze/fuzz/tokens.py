"""What mutation can insert: words that the target compares its input with, and pieces that start with one."""

from collections.abc import Iterable

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.pool import Pool

_MAX_LEARNED = 4096
_WORDS_PER_SITE = 64
_MAX_WORD = 32
_KEYWORDS_PER_INPUT = 2


class Vocabulary:
    def __init__(self, given: Iterable[bytes] = ()) -> None:
        self.pool = Pool()
        self._known = dict.fromkeys(given)
        for token in self._known:
            self.pool.add(token)
        self._limit = len(self.pool) + _MAX_LEARNED
        self._unshared: list[bytes] = []

    def add(self, token: bytes, share: bool = True) -> bool:
        is_new = bool(token) and token not in self._known and len(self.pool) < self._limit
        if is_new:
            self._known[token] = None
            self.pool.add(token)
            self._unshared += [token] * share
        return is_new

    def take_unshared(self) -> list[bytes]:
        unshared, self._unshared = self._unshared, []
        return unshared


class Tokens:
    def __init__(self, given: Iterable[bytes], sites: np.ndarray) -> None:
        self.words, self.pieces = Vocabulary(given), Vocabulary()
        self._sites = sites
        self._words_from = np.zeros(len(sites), np.int32)

    def learn_words(self, base: np.ndarray, texts: np.ndarray, influences: np.ndarray) -> None:
        """Take the side of each equality that stayed still while the input moved the other."""
        records = base[influences["record"]]
        sites = self._sites[records["site"]]
        is_text = (sites["kind"] >= Compare.STRINGS) & (self._words_from[records["site"]] < _WORDS_PER_SITE)
        for (site, text, *lengths), moved in dict.fromkeys(
            zip(records[is_text].tolist(), influences["right"][is_text].tolist(), strict=True)
        ):
            self._words_from[site] += self.words.add(texts[text, 1 - moved, : lengths[1 - moved]].tobytes())
        # A number that differs from visit to visit is data, so only a site's first is taken.
        is_number = (
            (sites["kind"] == Compare.INTEGERS) & ~sites["ordered"] & (self._words_from[records["site"]] == 0)
        )
        is_number &= influences["right"].view(np.uint64) == records["right"]
        is_number &= (records["right"] >> 40) - 1 >= 1 << 7  # not an address
        columns = (records["site"], sites["width"], records["right"])
        for site, width, value in zip(*(column[is_number].tolist() for column in columns), strict=True):
            if not self._words_from[site]:
                self._words_from[site] = 1
                word = (value % 256**width).to_bytes(width, "little").rstrip(b"\0")
                self.words.add(word)
                self.words.add(word[::-1])

    def learn_keywords(
        self, data: bytes, changed_at: int, base: np.ndarray, influences: np.ndarray
    ) -> list[int]:
        """Learn the keywords that lead up to a new input's change, and return where all of them start."""
        matched = self._matched_bytes(data, base, influences)
        keywords: list[list[int]] = []
        for at in matched:
            if keywords and at == keywords[-1][1] and data[at] != data[keywords[-1][0]]:
                keywords[-1][1] += 1
            else:
                keywords.append([at, at + 1])
        leading = [keyword for keyword in keywords if keyword[0] <= changed_at + 1][-_KEYWORDS_PER_INPUT:]
        for start, end in leading:
            if end - start <= _MAX_WORD:
                self.words.add(data[start:end])
        return [start for start, _ in keywords]

    def _matched_bytes(self, data: bytes, base: np.ndarray, influences: np.ndarray) -> list[int]:
        """Bytes that the target takes as they are and finds to be what it was looking for."""
        rows = influences[influences["at"] < len(data)]
        records, seen = base[rows["record"]], np.frombuffer(data, np.uint8)[rows["at"]]
        sites = self._sites[records["site"]]
        unused_bits = 64 - 8 * sites["width"].astype(np.uint64)
        equal = (records["left"] ^ records["right"]) << unused_bits == 0
        holds_byte = (records["left"].copy().view(np.uint8).reshape(-1, 8) == seen[:, None]).any(axis=1)
        is_switch = (sites["kind"] == Compare.SWITCH) & (
            records["left"] << unused_bits <= records["right"] << unused_bits
        )
        matched = (equal & holds_byte & (sites["kind"] == Compare.INTEGERS)) | is_switch
        matched |= (
            (sites["kind"] >= Compare.STRINGS) & (records["left"] == records["right"]) & (rows["left"] == 0)
        )
        return sorted(set(rows["at"][matched & (seen != 0)].tolist()))
